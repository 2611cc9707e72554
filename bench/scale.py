"""100 M entries in memory and from a store, and a store past 2³¹ entries: python -m bench.scale --help

It needs Linux.
"""

import ctypes
import json
import mmap
import os
import resource
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click
import numpy as np
import xxhash

import fastmf
from bench import datasets, scores
from bench.harness import process_counter, run_command, show

EPOCHS = 4


def parquet(name):
    """The path of the "10m" or the "100m" matrix. Making the latter takes minutes."""

    def write(path):
        import pyarrow as pa
        import pyarrow.parquet as pq

        pq.write_table(pa.table(list(datasets.load(name)), ["user", "item", "rating"]), path)

    return datasets.cached(f"{name}.parquet", write)


def store():
    path = datasets.CACHE / "100m.store"
    return fastmf.read(path) if path.exists() else fastmf.prepare(parquet("100m"), path)


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def fit_and_save(source, threads, model=None):
    model = model or fastmf.ALS(64, epochs=EPOCHS, **scores.PENALTIES)
    began = time.perf_counter()
    model.set_params(n_threads=threads, verbose=False).fit(source)
    with tempfile.TemporaryDirectory(dir=datasets.CACHE) as folder:
        model.save(Path(folder) / "model.safetensors")
    epoch = float(np.median(np.diff([record["seconds"] for record in model.history_])))
    return {
        "seconds": time.perf_counter() - began,
        "per epoch": epoch,
        "ns per entry": 1e9 * epoch / len(model._fitted.catalog.seen.items),
        "peak MB": process_counter("VmHWM") * 1024 / 1e6,
        "factors' hash": xxhash.xxh3_64_hexdigest(np.ascontiguousarray(model.user_factors_).data)[:8],
    }


def evict_over(limit, folder):
    """Whenever the process nears `limit`, take the store's pages from it and from the page cache."""
    files, libc = [os.open(file, os.O_RDONLY) for file in folder.iterdir()], ctypes.CDLL(None)
    while True:
        time.sleep(0.001)
        if process_counter("VmRSS") * 1024 > 0.8 * limit:
            for line in Path("/proc/self/maps").read_text().splitlines():
                if f" {folder}/" in line:
                    start, stop = (int(address, 16) for address in line.split()[0].split("-"))
                    libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(stop - start), mmap.MADV_DONTNEED)
            for file in files:
                os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)


def fit_within(limit, path, threads):
    """The kernel enforces the limit on what is allocated; a thread plays its part for the mapped pages."""
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    threading.Thread(target=evict_over, args=(limit, path.resolve()), daemon=True).start()
    return fit_and_save(path, threads) | {"GB read from disk": process_counter("read_bytes", "io") / 1e9}


@click.group(context_settings={"show_default": True})
def main():
    """Each fit is in a fresh process, and its peak is that of the whole process."""


threads_option = click.option("--threads", default=2)


@main.command()
@threads_option
@click.option("--limit", default=500, help="MB, for the last fit.")
def epochs(threads, limit):
    """ALS at rank 64, to a saved model: from Parquet, from a cached store and under a memory limit."""
    path = store().path
    rows = {
        f"{name} Parquet": in_new_process(fit_and_save, parquet(name), threads) for name in ("10m", "100m")
    }
    rows["100m store, cached"] = in_new_process(fit_and_save, path, threads)
    rows[f"100m store, in {limit} MB"] = in_new_process(fit_within, limit * 10**6, path, threads)
    size = sum(file.stat().st_size for file in path.iterdir())
    show(f"{EPOCHS} epochs; the store has {size / 1e6:,.0f} MB", rows)


@main.command()
@threads_option
def command(threads):
    """`fastmf train` with its defaults, from the 100 M Parquet file to a saved model."""
    with tempfile.TemporaryDirectory(dir=datasets.CACHE) as folder:
        words = ["train", parquet("100m"), "-o", Path(folder) / "model", "--threads", threads]
        show("fastmf train", {"100m Parquet": run_command([sys.executable, "-m", "fastmf", *words])})


def write_full_store(folder, users, items):
    """A store of every pair, whose value is users[i] · items[j]."""
    small = fastmf.prepare({"user": [0], "item": [0], "rating": [1.0]}, folder).path / "store.json"
    small.write_text(json.dumps(json.loads(small.read_text()) | {"entries": len(users) * len(items)}))
    for role, own, other in (("user", users, items), ("item", items, users)):
        np.arange(len(own)).tofile(folder / f"{role}_ids.integers")
        (np.arange(len(own) + 1) * len(other)).tofile(folder / f"by_{role}.offsets")
        indices = np.arange(len(other), dtype=np.int32)
        with (
            open(folder / f"by_{role}.indices", "wb") as first,
            open(folder / f"by_{role}.values", "wb") as second,
        ):
            for vector in own:
                first.write(indices.data)
                second.write((other @ vector).data)


@main.command()
@threads_option
def offsets(threads):
    """Fit a store of 2.2 billion entries (35 GB of disk), and check the rows that lie past 2³¹."""
    rng = np.random.default_rng(0)
    users, items = (rng.standard_normal((n, 2), np.float32) for n in (100_000, 22_000))
    datasets.CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=datasets.CACHE) as folder:
        write_full_store(Path(folder), users, items)
        began = time.perf_counter()
        model = fastmf.ALS(8, epochs=2, regularization=1.0, n_threads=threads, verbose=False).fit(folder)
        result = {
            "seconds": time.perf_counter() - began,
            "entries": f"{len(model._fitted.catalog.seen.items):,}",
        }
        # The last 1% of either side's rows start past 2³¹.
        user, item = (rng.integers(0.99 * n, n, 10_000) for n in (len(users), len(items)))
        errors = model.predict(user, item) - (users[user] * items[item]).sum(axis=1)
        result |= {
            "error in the last rows": float(errors.std()),
            "left to recommend": len(model.recommend(user)),
        }
        result["anonymous MB"] = process_counter("RssAnon") * 1024 / 1e6
    show("past 2³¹ entries; the values' spread is 1.4", {"ALS, rank 8, 2 epochs": result})


if __name__ == "__main__":
    main()
