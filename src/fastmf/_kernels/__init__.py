"""Compiled loops: arrays in, arrays out. `ISA` is the instruction set in use."""

import os
import sys

from fastmf._kernels.cpu import instruction_sets, release_threads

if sys.platform == "darwin":
    # LLVM's OpenMP runtime, which Apple's Clang uses, aborts when it finds a second copy of itself,
    # such as PyTorch and LightGBM bring. It reads this when it starts, at the first parallel call.
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "True")

ISA = os.environ.get("FASTMF_ISA") or instruction_sets()[-1]
if ISA not in instruction_sets():
    raise ValueError(f"FASTMF_ISA is {ISA!r}, but this machine runs only {', '.join(instruction_sets())}")

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=release_threads)

__all__ = ["ISA", "instruction_sets"]
