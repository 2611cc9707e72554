"""Least squares beside NumPy and SciPy: `python bench/least_squares.py [NAME ...]`.

Names choose the cases: `nist`, `well`, `ill`, `singular`, `many`, `wide`, `tiny`.
"""

import re
import sys
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import scipy.linalg

import fastmf

NIST = Path(__file__).resolve().parents[2] / "shared" / "data" / "nist-strd"
# SciPy's third driver, gelss, is gelsd with a slower SVD.
PEERS = {
    "numpy": lambda A, b: np.linalg.lstsq(A, b, rcond=None)[0],
    "gelsd": lambda A, b: scipy.linalg.lstsq(A, b, lapack_driver="gelsd", check_finite=False)[0],
    "gelsy": lambda A, b: scipy.linalg.lstsq(A, b, lapack_driver="gelsy", check_finite=False)[0],
}
# Name, rows, columns, condition number (infinity: a repeated column), right-hand sides.
CASES = [
    ("well", 1_000_000, 50, 1, 1),
    ("well", 100_000, 500, 1, 1),
    ("well", 5_000, 2_000, 1, 1),
    ("ill", 1_000_000, 50, 1e10, 1),
    ("ill", 100_000, 500, 1e10, 1),
    ("ill", 5_000, 2_000, 1e10, 1),
    ("singular", 200_000, 50, np.inf, 1),
    ("singular", 4_000, 1_000, np.inf, 1),
    ("many", 100_000, 100, 1, 100),
    ("many", 100_000, 100, 1e8, 100),
    ("wide", 1_000, 10_000, 1, 1),
    *[
        ("tiny", m, n, 1, 1)
        for m, n in [(10, 2), (20, 3), (100, 5), (100, 10), (50, 30), (1000, 10), (1000, 30)]
    ],
    ("tiny", 100, 10, 1e10, 1),
    ("tiny", 100, 10, np.inf, 1),
    ("tiny", 5, 10, 1, 1),
]


def read_nist(path):
    """The design (with its column of ones, if any), y, and the certified estimates and standard errors."""
    lines = path.read_text().splitlines()
    certified = [line.split() for line in lines[30:60] if re.match(r"\s*B\d+\s", line)]
    powers = [int(row[0][1:]) for row in certified]
    data = np.loadtxt(lines[60:])
    design = np.c_[np.ones(len(data)), data[:, 1:]]
    if data.shape[1] == 2:  # Python's power is correctly rounded here; some NumPy versions' is not.
        design = np.array([[x**power for power in powers] for x in data[:, 1].tolist()])
    return design, data[:, 0], *np.array([row[1:] for row in certified], dtype=float).T


def digits(values, certified):
    """NIST's log relative error of the worst entry; the absolute error where zero is certified."""
    error = np.abs(values - certified) / np.where(certified == 0, 1, np.abs(certified))
    return float(np.clip(-np.log10(max(error.max(), 1e-15)), 0, 15)) + 0.0


def generate(m, n, condition, k):
    rng = np.random.default_rng(0)
    A = rng.standard_normal((m, n))
    if condition == np.inf:
        A[:, -1] = A[:, 0]
    elif condition > 1:
        A = A @ (np.geomspace(1, 1 / condition, n)[:, None] * np.linalg.qr(rng.standard_normal((n, n)))[0])
    b = A @ rng.standard_normal((n, k)) + rng.standard_normal((m, k))
    return A, b[:, 0] if k == 1 else b


def seconds(call):
    """The best of at least two runs, and of as many as fit in a tenth of a second."""
    time.sleep(0.15)  # Lets the threads of the library timed last go to sleep.
    times = []
    while len(times) < 2 or sum(times) < 0.1:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_megabytes(call):
    """Counts what NumPy and SciPy allocate as arrays; `numpy.linalg`'s own copy of A is not among that."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def compare_speed(cases):
    print(f"{'case':<38}{'method':>9}{'fastmf ms':>11}", *(f"{name + ' ms':>10}" for name in PEERS), end="")
    print(f"{'speed-up':>10}{'A MB':>7}{'peak MB':>9}")
    for name, m, n, condition, k in cases:
        A, b = generate(m, n, condition, k)
        call = partial(fastmf.lstsq, A, b)
        method, ours = call().method, seconds(call)
        theirs = [seconds(partial(peer, A, b)) for peer in PEERS.values()]
        label = f"{name} {m:,} x {n:,}, cond {condition:.0e}" + (f", {k} b" if k > 1 else "")
        print(f"{label:<38}{method:>9}{ours * 1e3:>11.3f}", *(f"{t * 1e3:>10.3f}" for t in theirs), end="")
        print(f"{min(theirs) / ours:>10.2f}{A.nbytes / 1e6:>7.0f}{peak_megabytes(call):>9.1f}", flush=True)


def compare_digits():
    print(f"{'correct digits':<15}{'fastmf':>8}{'its s.e.':>9}", *(f"{name:>7}" for name in PEERS))
    for path in sorted(NIST.glob("*.dat")):
        A, b, estimates, errors = read_nist(path)
        model = fastmf.LinearRegression(fit_intercept=False).fit(A, b)
        ours = f"{digits(model.coef_, estimates):>8.1f}{digits(model.standard_errors_, errors):>9.1f}"
        print(
            f"{path.stem:<15}{ours}", *(f"{digits(peer(A, b), estimates):>7.1f}" for peer in PEERS.values())
        )


if __name__ == "__main__":
    chosen = sys.argv[1:]
    if not chosen or "nist" in chosen:
        compare_digits() if NIST.is_dir() else print(f"NIST's problems are not in {NIST}")
    if cases := [case for case in CASES if not chosen or case[0] in chosen]:
        compare_speed(cases)
