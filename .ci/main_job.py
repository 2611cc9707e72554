"""Checks an installed fastmf as a user meets it: train by command, load, predict, and run the README."""

import subprocess
import sys
import sysconfig
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

import fastmf

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.append(str(CHECKOUT))
from bench import datasets  # noqa: E402
from tests.pages import run_samples  # noqa: E402

assert not Path(fastmf.__file__).is_relative_to(CHECKOUT / "src"), "fastmf comes from the checkout"
command = Path(sysconfig.get_path("scripts")) / "fastmf"
subprocess.run([command, "info"], check=True)

source = datasets.MOVIETWEETINGS
if not source.exists():
    source = datasets.as_text("tiny.csv", datasets.load("tiny"), ",")
users, items, ratings = zip(
    *(line.replace("::", ",").split(",")[:3] for line in source.read_text().splitlines()), strict=True
)
ratings = np.array(ratings, float)

for method in ("als", "sgd"):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder) / "model.safetensors"
        subprocess.run([command, "train", source, "-o", path, "--method", method], check=True, cwd=folder)
        model = fastmf.load(path)
        # MovieTweetings pads its movie ids with zeros, which makes them text.
        item_ids = list(items) if source == datasets.MOVIETWEETINGS else list(map(int, items))
        error = np.sqrt(np.mean((model.predict(list(map(int, users)), item_ids) - ratings) ** 2))
    print(f"{method} on {source.name}: training RMSE {error:.3f}, the ratings' spread {ratings.std():.3f}")
    assert error < 0.9 * ratings.std()

with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
    names = ["ann", "bo", *(f"user {number}" for number in range(78))]
    pairs = [(user, item) for user in range(80) for item in range(50) if (user * 7 + item) % 3]
    rows = [f"{names[user]},{item},{1 + user * item % 5}\n" for user, item in pairs]
    Path("ratings.csv").write_text("".join(["user,item,rating\n", *rows]))
    rows = [f"{user},S{item},2024-{1 + user * item % 12:02}-15\n" for user, item in pairs]
    Path("orders.csv").write_text("".join(["customer,sku,date\n", *rows]))
    run_samples(CHECKOUT / "README.md")
print("the README's examples ran")
