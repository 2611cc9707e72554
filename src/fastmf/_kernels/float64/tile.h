/* The register tile for float64, in loops that the compiler vectorizes. */
#pragma once
#include "simd.h"

#ifdef _MSC_VER
#define ACROSS_LANES
#define OUT_OF_LINE
#else
#define ACROSS_LANES _Pragma("omp simd")
#define OUT_OF_LINE __attribute__((noinline)) /* Inlined, the tile would not stay in registers. */
#endif

enum { TILE_HEIGHT = 4, TILE_WIDTH = 8 };

/* G += X'X in TILE_HEIGHT rows from `top`, from the diagonal on. Rows are `span` apart in both. */
OUT_OF_LINE static void add_tiles(double *G, const double *X, ptrdiff_t top, ptrdiff_t depth, ptrdiff_t span) {
    for (ptrdiff_t left = top / TILE_WIDTH * TILE_WIDTH; left < span; left += TILE_WIDTH) {
        double t0[TILE_WIDTH] = {0}, t1[TILE_WIDTH] = {0}, t2[TILE_WIDTH] = {0}, t3[TILE_WIDTH] = {0};
        const double *a = X + top, *b = X + left;
        for (ptrdiff_t k = 0; k < depth; k++, a += span, b += span) {
            double a0 = a[0], a1 = a[1], a2 = a[2], a3 = a[3];
            ACROSS_LANES for (int j = 0; j < TILE_WIDTH; j++)
                t0[j] += a0 * b[j], t1[j] += a1 * b[j], t2[j] += a2 * b[j], t3[j] += a3 * b[j];
        }
        double *out = G + top * span + left;
        ACROSS_LANES for (int j = 0; j < TILE_WIDTH; j++)
            out[j] += t0[j], out[span + j] += t1[j], out[2 * span + j] += t2[j], out[3 * span + j] += t3[j];
    }
}
