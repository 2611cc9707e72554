"""The kernels of least squares and of the imputer. `simd` is the build of them that suits this CPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from fastmf._kernels import ISA

if TYPE_CHECKING:
    from fastmf._kernels.float64 import baseline as simd
else:
    simd = import_module(f"{__name__}.{ISA}")

__all__ = ["simd"]
