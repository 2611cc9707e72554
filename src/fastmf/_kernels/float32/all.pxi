# Every float32 kernel. baseline.pyx, avx2.pyx and avx512.pyx each compile this for their own target.

include "../keys.pxi"
include "vectors.pxi"
include "dense.pxi"
include "gram.pxi"
include "row_problem.pxi"
include "rows.pxi"
include "row_statistics.pxi"
include "neighbors.pxi"
include "pairs.pxi"
include "sgd.pxi"
include "top.pxi"
include "reranking.pxi"
