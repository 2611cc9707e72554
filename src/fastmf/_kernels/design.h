/* Float64 loops that are built for each vector width. Nothing is fused or reordered, so all builds give
 * the same bits. */
#pragma once
#include <stddef.h>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define WIDEST_VECTORS __attribute__((flatten, target_clones("avx512f", "avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

#ifdef _MSC_VER
#define ACROSS_LANES
#define prefetch(address)
#else
#define ACROSS_LANES _Pragma("omp simd")
#define prefetch __builtin_prefetch
#endif

enum { TILE_ROWS = 4, TILE_COLUMNS = 8 };

/* out[i][j] += sign * (sum over k < depth of a[k][i] * b[k][j]), with rows `span` apart in all three */
static inline void add_tile_product(double *out, double sign, const double *a, const double *b,
                                    ptrdiff_t depth, ptrdiff_t span) {
    double t0[TILE_COLUMNS] = {0}, t1[TILE_COLUMNS] = {0}, t2[TILE_COLUMNS] = {0}, t3[TILE_COLUMNS] = {0};
    for (ptrdiff_t k = 0; k < depth; k++, a += span, b += span) {
        double a0 = a[0], a1 = a[1], a2 = a[2], a3 = a[3];
        ACROSS_LANES for (int j = 0; j < TILE_COLUMNS; j++) {
            t0[j] += a0 * b[j];
            t1[j] += a1 * b[j];
            t2[j] += a2 * b[j];
            t3[j] += a3 * b[j];
        }
    }
    ACROSS_LANES for (int j = 0; j < TILE_COLUMNS; j++) {
        out[j] += sign * t0[j];
        out[span + j] += sign * t1[j];
        out[2 * span + j] += sign * t2[j];
        out[3 * span + j] += sign * t3[j];
    }
}
