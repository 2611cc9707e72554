import os
import subprocess
import sys

import pytest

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
