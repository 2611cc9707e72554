/* The register tile for float64, in loops that the compiler vectorizes. */
#pragma once
#include "../simd.h"

#ifdef _MSC_VER
#define ACROSS_LANES
#else
#define ACROSS_LANES _Pragma("omp simd")
#endif

enum { TILE_HEIGHT = 4, TILE_WIDTH = 8 };

/* out[i][j] += sign * (sum over k < depth of a[k][i] * b[k][j]), with rows `span` apart in all three */
static inline void add_tile_product(double *out, double sign, const double *a, const double *b,
                                    ptrdiff_t depth, ptrdiff_t span) {
    double t0[TILE_WIDTH] = {0}, t1[TILE_WIDTH] = {0}, t2[TILE_WIDTH] = {0}, t3[TILE_WIDTH] = {0};
    for (ptrdiff_t k = 0; k < depth; k++, a += span, b += span) {
        double a0 = a[0], a1 = a[1], a2 = a[2], a3 = a[3];
        ACROSS_LANES for (int j = 0; j < TILE_WIDTH; j++) {
            t0[j] += a0 * b[j];
            t1[j] += a1 * b[j];
            t2[j] += a2 * b[j];
            t3[j] += a3 * b[j];
        }
    }
    ACROSS_LANES for (int j = 0; j < TILE_WIDTH; j++) {
        out[j] += sign * t0[j];
        out[span + j] += sign * t1[j];
        out[2 * span + j] += sign * t2[j];
        out[3 * span + j] += sign * t3[j];
    }
}
