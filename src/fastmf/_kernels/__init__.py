"""Compiled loops: arrays in, arrays out. `ISA` is the instruction set in use."""

import os

from fastmf._kernels.cpu import instruction_sets, release_threads

ISA = os.environ.get("FASTMF_ISA") or instruction_sets()[-1]
if ISA not in instruction_sets():
    raise ValueError(f"FASTMF_ISA is {ISA!r}, but this machine runs only {', '.join(instruction_sets())}")

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=release_threads)

__all__ = ["ISA", "instruction_sets"]
