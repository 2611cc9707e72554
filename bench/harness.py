"""Runs one library's job in a fresh process, measures it, and prints results side by side."""

import ctypes
import io
import json
import math
import os
import re
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from bench import datasets

TUNED = Path(__file__).with_name("tuned.json")


@dataclass(frozen=True)
class Case:
    """What every library in one table is given."""

    data: str
    rank: int
    threads: int
    epochs: int
    peers: tuple[str, ...]
    libmf: Path | None
    search: bool
    test_share: float = 0.2

    @property
    def key(self):
        return f"{self.data}, rank {self.rank}"

    def ratings(self):
        return datasets.load(self.data)

    def split(self):
        """Training entries, test entries, and the shape that holds both."""
        ratings = self.ratings()
        return *datasets.split(ratings, self.test_share), ratings.shape

    def has(self, library):
        present = self.libmf if library == "libmf" else find_spec(library)
        return library.startswith("fastmf") or (library in self.peers and bool(present))

    def run(self, job, **options):
        """What `job`, as "adapter.function", returns in a new process; None if the library is absent."""
        if not self.has(job.partition(".")[0]):
            return None
        for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
            os.environ[variable] = str(self.threads)
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            return process.submit(_call, job, self, options).result()

    def tuned(self, library, key, **options):
        """The library's recorded settings; searched for and recorded if there are none or on request."""
        records = json.loads(TUNED.read_text())
        if self.has(library) and (self.search or key not in records[library]):
            records[library][key] = self.run(f"{library}.search", **options)
            TUNED.write_text(json.dumps(records, indent=2) + "\n")
        return records[library].get(key, {})


def _call(job, case, options):
    library, function = job.split(".")
    with redirect_stdout(io.StringIO()):  # Some peers draw progress bars there.
        return getattr(import_module(f"bench.adapters.{library}"), function)(case, **options)


def process_counter(name, file="status", process="self"):
    """A number from Linux's /proc; NaN elsewhere."""
    with suppress(OSError, TypeError):
        return int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{process}/{file}").read_text())[1])
    return math.nan


@contextmanager
def measured():
    """Yield a dictionary that afterwards holds the block's seconds and the most memory it added."""
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)  # Freed pages that the block reused would not be counted.
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    result, before, began = {}, process_counter("VmRSS"), time.perf_counter()
    yield result
    result["seconds"] = time.perf_counter() - began
    result["peak MB"] = (process_counter("VmHWM") - before) * 1024 / 1e6


def run_command(words):
    """A program's wall time and its whole peak memory."""
    began, peak = time.perf_counter(), math.nan
    with subprocess.Popen(
        list(map(str, words)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        # Polled, since a child's resource usage starts from its parent's peak.
        while process.poll() is None:
            peak = np.fmax(peak, process_counter("VmHWM", process=process.pid))
            time.sleep(0.005)
        if process.returncode:
            raise RuntimeError(f"{words[0]} failed: {process.stderr.read().decode()}")
    return {"seconds": time.perf_counter() - began, "peak MB": peak * 1024 / 1e6}


def per_epoch(result, ends):
    """`result` with the mean time between the epochs' ends, so that set-up is left out."""
    return result | {"seconds": (ends[-1] - ends[0]) / (len(ends) - 1), "whole fit": result["seconds"]}


def per_call(function, arguments):
    """The median seconds of `function` over `arguments`."""
    times = []
    for argument in arguments:
        began = time.perf_counter()
        function(argument)
        times.append(time.perf_counter() - began)
    return {"seconds": sorted(times)[len(times) // 2]}


def best_seconds(function, *arguments):
    """The best of as many calls as fit in a fifth of a second; of at least three, unless they are slow."""
    time.sleep(0.02)  # Lets the threads of the library timed last go to sleep.
    times = []
    while sum(times) < (0.2 if len(times) >= 3 else 2):
        began = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - began)
    return min(times)


def beside_best(ours, theirs):
    """A row for `show`, from fastmf's seconds and those of each peer by name."""
    if not theirs:
        return {"ms": 1e3 * ours}
    name = min(theirs, key=theirs.get)
    return {"ms": 1e3 * ours, "best peer": name, "its ms": 1e3 * theirs[name], "ratio": theirs[name] / ours}


def _cell(column, value):
    if not isinstance(value, float):
        return str(value)
    if column == "seconds" and value == math.inf:
        return "not reached"
    digits = {"loss": 7, "rmse": 5, "ndcg@10": 4}.get(column, 3)
    return f"{float(f'{value:.{digits}g}'):.10g}"


def show(title, rows):
    """Print a Markdown table, with each row's time as a multiple of each fastmf row's."""
    rows = {label: dict(row) for label, row in rows.items() if row}
    for reference in [label for label in rows if label.startswith("fastmf")]:
        for row in rows.values():
            ratio = row["seconds"] / rows[reference]["seconds"]
            if 0 < ratio < math.inf:
                row[f"time ÷ {reference}"] = ratio
    columns = sorted(dict.fromkeys(key for row in rows.values() for key in row), key=lambda key: "÷" in key)
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    lines += [[label, *(_cell(key, row.get(key, "")) for key in columns)] for label, row in rows.items()]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    print(f"\n{title}\n")
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|", flush=True)
