"""Compiled loops: arrays in, arrays out. `simd` is the build of them that suits this CPU."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from fastmf._kernels.cpu import instruction_sets, release_threads

ISA = os.environ.get("FASTMF_ISA") or instruction_sets()[-1]
if ISA not in instruction_sets():
    raise ValueError(f"FASTMF_ISA is {ISA!r}, but this machine runs only {', '.join(instruction_sets())}")

if TYPE_CHECKING:
    from fastmf._kernels import baseline as simd
else:
    simd = import_module(f"fastmf._kernels.{ISA}")

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=release_threads)

__all__ = ["ISA", "instruction_sets", "simd"]
