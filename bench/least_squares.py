"""Least squares beside NumPy, SciPy and scikit-learn: `python -m bench.least_squares [NAME ...]`.

Names choose the parts: `nist`, `tenfold`, and the keys of `CASES`.
"""

import re
import sys
import time
import tracemalloc
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import scipy.linalg
import scipy.sparse.linalg

import fastmf

NIST = Path(__file__).resolve().parents[2] / "shared" / "data" / "nist-strd"
# SciPy's third driver, gelss, is gelsd with a slower SVD.
PEERS = {
    "numpy": lambda A, b: np.linalg.lstsq(A, b, rcond=None)[0],
    "gelsd": lambda A, b: scipy.linalg.lstsq(A, b, lapack_driver="gelsd", check_finite=False)[0],
    "gelsy": lambda A, b: scipy.linalg.lstsq(A, b, lapack_driver="gelsy", check_finite=False)[0],
}
SPARSE_PEERS = {"lsqr": scipy.sparse.linalg.lsqr, "lsmr": scipy.sparse.linalg.lsmr}


@dataclass(frozen=True)
class Case:
    rows: int
    columns: int
    condition: float = 1  # Infinity repeats a column or, in a wide matrix, a row.
    targets: int = 1
    form: str = ""  # "float32", "Fortran", "mixed units", "sparse", "pandas" or "polars"
    call: str = "lstsq"  # or `LinearRegression`'s "fit" or "predict"

    def __str__(self):
        notes = [f"cond {self.condition:.0e}"] * (self.condition > 1)
        notes += [f"{self.targets} b"] * (self.targets > 1) + [self.form] * bool(self.form)
        return ", ".join([f"{self.call} {self.rows:,} x {self.columns:,}", *notes])


TINY = [(10, 2), (20, 3), (100, 10), (50, 30), (1000, 10), (5, 10), (30, 50)]
MEDIUM = [(100, 100), (1000, 30), (1000, 100), (10_000, 20), (300, 300), (100, 1000)]
LARGE = [(1_000_000, 50), (100_000, 500), (5000, 2000)]
CASES = {
    "tiny": [*(Case(*shape) for shape in TINY), Case(100, 10, 1e10), Case(100, 10, np.inf)],
    "medium": [*(Case(*shape) for shape in MEDIUM), Case(1000, 100, 1e10), Case(1000, 100, np.inf)],
    "well": [Case(*shape) for shape in LARGE],
    "ill": [Case(*shape, 1e10) for shape in LARGE],
    "odd": [Case(2_000_000, 3), Case(1500, 1500), Case(200_000, 50, 1e10), Case(20_000, 300, 1e10)],
    "forms": [
        Case(m, n, form=form) for m, n in [(200_000, 50), (20_000, 300)] for form in ("float32", "Fortran")
    ],
    "singular": [Case(200_000, 50, np.inf), Case(4000, 1000, np.inf)],
    "many": [Case(50_000, 100, 1, 100), Case(50_000, 100, 1e8, 100), Case(1000, 20, 1, 1000)],
    "wide": [Case(500, 5000, condition) for condition in (1, 1e10, np.inf)]
    + [Case(500, 5000, np.inf, form="mixed units")],
    "sparse": [
        Case(m, n, form="sparse")
        for m, n in [(100_000, 200), (100_000, 2000), (200_000, 20_000), (5000, 50_000)]
    ],
    "regression": [
        Case(m, n, form=form, call=call)
        for call in ("fit", "predict")
        for m, n, form in [
            (100, 5, ""),
            (100, 5, "pandas"),
            *((200_000, 50, form) for form in ("", "float32", "pandas", "polars")),
        ]
    ],
}
TENFOLD = [
    Case(100_000, 50),
    Case(100_000, 50, 1e10),
    Case(100_000, 50, np.inf),
    Case(50_000, 5000, form="sparse"),
    Case(50_000, 50, form="pandas", call="fit"),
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


def generate(case):
    rng, m, n = np.random.default_rng(0), case.rows, case.columns
    if case.form == "sparse":
        places = np.repeat(np.arange(m), 10), rng.integers(n, size=10 * m)
        A = scipy.sparse.csr_array((rng.standard_normal(10 * m), places), shape=(m, n))
    else:
        A = rng.standard_normal((max(m, n), short := min(m, n)))
        if case.condition == np.inf:
            A[:, -1] = A[:, 0]
        elif case.condition > 1:
            rotation = np.linalg.qr(rng.standard_normal((short, short)))[0]
            A = A @ (np.geomspace(1, 1 / case.condition, short)[:, None] * rotation)
        A = np.asarray(A if m >= n else A.T, order="F" if case.form == "Fortran" else "C")
    if case.form == "mixed units":
        A *= np.geomspace(1e-3, 1e3, n)
    b = A @ rng.standard_normal((n, case.targets)) + rng.standard_normal((m, case.targets))
    if case.form == "float32":
        A, b = A.astype(np.float32), b.astype(np.float32)
    elif case.form in ("pandas", "polars"):
        A = __import__(case.form).DataFrame({f"x{at}": column for at, column in enumerate(A.T.copy())})
    return A, b[:, 0] if case.targets == 1 else b


def calls(case):
    """Our call, and the peers' by name."""
    A, b = generate(case)
    if case.call != "lstsq":
        from sklearn.linear_model import LinearRegression

        ours, theirs = (
            partial(model.fit, A, b) if case.call == "fit" else partial(model.fit(A, b).predict, A)
            for model in (fastmf.LinearRegression(), LinearRegression())
        )
        return ours, {"sklearn": theirs}
    # At their default tolerance the sparse peers stop at five digits.
    sparse = {name: partial(peer, atol=1e-14, btol=1e-14) for name, peer in SPARSE_PEERS.items()}
    peers = sparse if case.form == "sparse" else PEERS
    return partial(fastmf.lstsq, A, b), {name: partial(peer, A, b) for name, peer in peers.items()}


def seconds(call):
    """The best of at least two runs, and of as many as fit in a twentieth of a second."""
    time.sleep(0.1)  # Lets the threads of the library timed last go to sleep.
    times = []
    while len(times) < 2 or sum(times) < 0.05:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_megabytes(call):
    """Counts what NumPy and SciPy allocate as arrays."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def compare_speed(case):
    ours, peers = calls(case)
    method, taken = getattr(ours(), "method" if case.call == "lstsq" else "method_", ""), seconds(ours)
    best, name = min((seconds(peer), name) for name, peer in peers.items())
    print(
        f"{case!s:<42}{method:>9}{taken * 1e3:>10.4g} ms{name:>9}{best * 1e3:>10.4g} ms{best / taken:>7.2f}x"
        f"{peak_megabytes(ours):>7.1f} MB",
        flush=True,
    )


def compare_tenfold():
    for case in TENFOLD:
        pair = [calls(replace(case, rows=rows))[0] for rows in (case.rows, 10 * case.rows)]
        (quick, slow), (less, more) = map(seconds, pair), map(peak_megabytes, pair)
        print(f"{case!s:<42} at ten times the rows: time {slow / quick:.1f}x, memory {more / less:.1f}x")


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
    for part in sys.argv[1:] or ["nist", *CASES, "tenfold"]:
        if part == "nist":
            compare_digits() if NIST.is_dir() else print(f"NIST's problems are not in {NIST}")
        elif part == "tenfold":
            compare_tenfold()
        else:
            for case in CASES[part]:
                compare_speed(case)
