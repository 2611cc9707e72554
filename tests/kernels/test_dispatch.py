import os
import shutil
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_info

from fastmf._kernels import instruction_sets


def imported_with(isa):
    code = "from fastmf._kernels.float32 import simd; print(simd.__name__)"
    environment = os.environ | {"FASTMF_ISA": isa}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(("asked", "expected"), [("", instruction_sets()[-1]), ("baseline", "baseline")])
def test_the_best_instruction_set_is_taken_unless_another_is_named(asked, expected):
    assert imported_with(asked).stdout.strip() == f"fastmf._kernels.float32.{expected}"


def test_an_instruction_set_that_cannot_run_is_refused():
    assert "FASTMF_ISA is 'avx1024'" in imported_with("avx1024").stderr


TWO_RUNTIMES = """
import ctypes, sys
import numpy
sys.platform, platform = sys.argv[1], sys.platform
import fastmf._kernels
sys.platform = platform
from fastmf.backends.dense import random_vectors
ctypes.CDLL(sys.argv[2]).omp_get_max_threads()
print(random_vectors(100_000, 16, 1, 1, 0, 2).mean())
"""


def test_on_macos_a_second_copy_of_llvms_openmp_does_not_abort(tmp_path):
    ours = [pool["filepath"] for pool in threadpool_info() if pool["prefix"] == "libomp"]
    if not ours:
        pytest.skip("needs kernels built with Clang")
    copy = shutil.copy(ours[0], tmp_path / "libother.so")
    environment = {name: value for name, value in os.environ.items() if name != "KMP_DUPLICATE_LIB_OK"}

    def run_as(platform):
        command = [sys.executable, "-c", TWO_RUNTIMES, platform, copy]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    assert run_as("darwin").stdout == "1.0\n"
    assert "OMP: Error #15" in run_as("linux").stderr
