# Every float64 kernel. baseline.pyx, avx2.pyx and avx512.pyx each compile this for their own target.
# The compiler vectorizes them. It may neither fuse nor reorder, so all targets give the same bits.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cython.parallel cimport prange, threadid
from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

cdef extern from "simd.h" nogil:
    void prefetch(const void* address)

cdef enum:
    CHAINS = 8  # Independent partial sums, for the compiler to vectorize.

include "dense.pxi"
include "gram.pxi"
include "double_double.pxi"
include "descent.pxi"
include "sparse.pxi"
include "conditional.pxi"
