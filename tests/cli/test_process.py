"""The command as a process of its own: interrupted, killed, short of disk or memory, or on an old CPU."""

import os
import platform
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastmf

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and resource limits")

PATIENCE = 60  # seconds, after which a process counts as hung


def start(line, setup="", stdin=None):
    # A job in the background of a shell is born ignoring Ctrl-C.
    code = (
        "import resource, signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"{setup}\nfrom fastmf.cli import main; main()"
    )
    # Threads' stacks and buffers count against a limit on memory.
    settings = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", code, *line.split()]
    return subprocess.Popen(
        command, stdin=stdin, stderr=subprocess.PIPE, text=True, env=os.environ | settings
    )


def last_words(child):
    try:
        said = child.communicate(timeout=PATIENCE)[1]
    finally:
        child.kill()
    assert "Traceback" not in said
    assert child.returncode != 0
    return said.splitlines()[-1] if said else ""


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("method", ["bayesian", "als", "sgd", "implicit"])
def test_ctrl_c_stops_an_endless_fit_and_leaves_the_earlier_model(model, method):
    before, child = contents(), start(f"train train.csv -o m --method {method} --rank 2 --epochs 1000000000")
    while child.stderr.readline().startswith("data:"):
        pass
    time.sleep(0.1)
    child.send_signal(signal.SIGINT)
    assert last_words(child) == "Aborted!"
    assert contents() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_batch_and_clears_the_half_written_file(run, number):
    ids = np.arange(100_000)
    fastmf.ALS(2, regularization=1, epochs=1).fit({"user": ids, "item": ids, "rating": ids % 5}).save("m")
    Path("top.csv").write_text("earlier")
    before, child = contents(), start("recommend m -n 100000 -o top.csv")
    while child.poll() is None and not any(path.stat().st_size for path in Path().glob(".*")):
        time.sleep(0.01)
    child.send_signal(number)
    last_words(child)
    assert contents() == before


def test_a_pipe_is_read_and_the_file_behind_standard_input_is_not_overwritten(run):
    with start("train /dev/stdin -o m --rank 2", stdin=subprocess.PIPE) as child:
        assert "2 entries" in child.communicate("1,7,4\n2,8,5\n", PATIENCE)[1]
    with open("test.csv") as file:
        assert "would change the input" in last_words(start("train - -o test.csv", stdin=file))


FULL_DISK = "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
WRITERS = {
    "train train.csv --rank 2 --epochs 1 --holdout 0 -o out": "train test.csv --rank 2 -o out",
    "fold-in m test.csv -o out": "train test.csv --rank 2 -o out",
    "predict m test.csv -o out": "recommend m 1 -o out",
    "recommend m -o out.parquet": "recommend m 1 -o out.parquet",
    "export m -o out": "export m -o out",
    "prepare train.csv -o out": "prepare test.csv -o out",
}


@pytest.mark.parametrize("line", WRITERS)
def test_a_full_disk_is_one_line_and_leaves_the_earlier_output(run, model, line):
    run(WRITERS[line])
    before = contents()
    assert "File too large" in last_words(start(line, FULL_DISK))
    assert contents() == before


def test_a_kill_in_the_middle_of_saving_leaves_the_earlier_model(model):
    kill = "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"
    before, child = contents(), start("train train.csv --rank 2 -o m", f"{FULL_DISK}; {kill}")
    last_words(child)
    assert child.returncode == -signal.SIGXFSZ
    assert contents().items() >= before.items()


CAPS = """
resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
"""


@pytest.mark.parametrize(
    ("n_users", "options", "cause"),
    [
        (2**31, "", "at most 2,147,483,647"),
        (2**31 - 1, "", "GB of memory, but this process may use 4.0 GB"),
        (9, "--rank 2049", "--rank must be between 1 and 2048"),
        (2 * 10**6, "--rank 2048 --method implicit", "rank 2048 for 2,000,000 users and 2 items needs"),
    ],
)
def test_a_size_past_a_limit_is_refused_under_a_cap_on_memory_and_time(run, n_users, options, cause):
    Path("in.mtx").write_text(f"%%MatrixMarket matrix coordinate real general\n{n_users} 2 2\n1 1 4\n2 2 3\n")
    assert cause in last_words(start(f"train in.mtx -o m {options}", CAPS))


def test_too_many_entries_are_refused_under_a_cap_on_memory_and_time(run):
    pq.write_table(pa.table(dict.fromkeys(["user", "item"], np.zeros(2**22, np.int8))), "in.parquet")
    assert "fastmf prepare" in last_words(start("train -o m" + " in.parquet" * 2**10, CAPS))


ALL_METHODS = """
from fastmf.cli import main
main.main(["info"], standalone_mode=False)
for method in ("bayesian", "als", "sgd", "implicit"):
    main.main(f"train few.csv -o m --rank 3 --epochs 1 --method {method}".split(), standalone_mode=False)
    main.main("recommend m -o top.csv".split(), standalone_mode=False)
"""


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs QEMU to emulate a CPU"
)
def test_a_cpu_without_avx_trains_and_recommends(run):
    Path("few.csv").write_text("1,7,4\n1,8,2\n2,8,5\n")
    command = ["qemu-x86_64", "-cpu", "Nehalem", sys.executable, "-c", ALL_METHODS]
    # These would force instructions on a CPU that lacks them.
    settings = {
        name: one for name, one in os.environ.items() if name not in ("FASTMF_ISA", "OPENBLAS_CORETYPE")
    }
    settings["ARROW_USER_SIMD_LEVEL"] = "SSE4_2"  # Under QEMU, Arrow before 25 takes the host's level.
    assert "this CPU runs baseline)" in subprocess.check_output(command, env=settings, text=True)
    assert Path("top.csv").read_text().splitlines()[1].startswith("2,7,")
