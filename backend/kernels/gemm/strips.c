/* Constant weights that tiles of any width can read, so that the kernels for several processors share one copy.
 *
 * A panel is stored as wide as its tile, which differs from one vector unit to the next. Shared weights are stored as
 * panels of one width instead, the strips. A wider tile reads several strips side by side, and a narrower one a part of
 * a strip. A row of a strip of float32 is a cache line, and a vector of AVX-512. */
#include "backend/kernels/gemm/microkernel.h"

int strip_width(const Target *target, int64_t columns)
{
    return target_variant_count(target) > 1 ? lanes_for(columns, MAX_STRIP) : 0;
}

bool width_suits_strips(int strip, int width, int64_t columns)
{
    return !strip || width % strip == 0 || strip % width == 0 || width >= columns;
}

int stored_width(const Tiling *tiling)
{
    return tiling->strip ? tiling->strip : tiling->panels.size;
}

int stored_lanes(const Tiling *tiling)
{
    return tiling->strip ? tiling->strip : tiling->lanes;
}

Expr *stored_panel_start(Builder *b, const Tiling *tiling, Expr *column, Dim depth)
{
    if (!tiling->strip)
        return ix_times(b, column, depth);
    return ix_madd(b, ix_div(b, column, tiling->strip), dim_mul(depth, tiling->strip),
                   ix_mod(b, column, tiling->strip));
}

Panel panel_in_strips(Panel panel, const Tiling *tiling, Dim depth)
{
    if (!tiling->strip)
        return panel;
    return (Panel){panel.pointer, DIM(tiling->strip), .padded = true, tiling->strip, dim_fixed(depth) * tiling->strip,
                   panel.elem};
}

int64_t panel_column(const Panel *panel, int column)
{
    return panel->strip ? column / panel->strip * panel->strip_size + column % panel->strip : column;
}

Prefetch prefetch_each_strip(Prefetch first, const Panel *panel, int columns)
{
    if (panel->strip) {
        first.more_strips = (int)ceil_div(columns, panel->strip) - 1;
        first.strip_bytes = panel->strip_size * LANE_BYTES;
    }
    return first;
}
