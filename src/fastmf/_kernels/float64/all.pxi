# Every float64 kernel. baseline.pyx, avx2.pyx and avx512.pyx each compile this for their own target.
# The compiler vectorizes them. It may neither fuse nor reorder, so all targets give the same bits.

include "design.pxi"
include "double_double.pxi"
include "condition.pxi"
include "extended.pxi"
include "normal.pxi"
include "products.pxi"
include "small_refined.pxi"
include "small_extended.pxi"
include "conditional.pxi"
