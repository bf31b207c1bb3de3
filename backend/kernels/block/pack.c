/* Lays weights in blocks out in panels, and lets the gathers of a tied table find them there. */
#include <math.h>

#include "backend/kernels/block/block.h"
#include "backend/kernels/tied.h"

static uint32_t float_bits(const Tensor *floats, int64_t index)
{
    uint32_t bits = 0;
    memcpy(&bits, floats->blob->data + index * (int64_t)sizeof bits, sizeof bits);
    return bits;
}

static Elem narrowest_type(const Tensor *floats)
{
    for (int64_t i = 0, count = type_fixed_count(&floats->type); i < count; i++)
        if (float_bits(floats, i) & 0xffff)
            return F32;
    return BF16;
}

BlockFormat choose_block_format(const Kernel *k, const DotInstruction *dot)
{
    const Tensor *zeros = k->in[BLOCK_ZEROS].constant;
    BlockFormat f = {elem_bits(k->in[BLOCK_CODES].type.elem), dot->group, product_block(k->anchor)};
    f.blocks = type_fixed_dim(&k->in[BLOCK_SCALES].type, 1);
    f.shift = f.bits == 8 && dot->factor != U8 ? 128 : 0;
    f.scale_elem = narrowest_type(k->in[BLOCK_SCALES].constant);
    double zero = tensor_get(zeros, 0).f;
    f.has_zeros = type_fixed_count(&zeros->type) > 1 || !(zero >= 0 && zero < 1 << f.bits && zero == floor(zero));
    f.zero = f.has_zeros ? 0 : (int)zero - f.shift;
    f.zero_elem = narrowest_type(zeros);
    if (f.has_zeros && f.zero_elem != f.scale_elem && dot->lanes == 1) /* an odd width would misalign the F32 */
        f.scale_elem = f.zero_elem = F32;
    f.factor = dot->factor == U8 ? I8 : dot->factor;
    f.run = f.block % MAX_RUN ? MIN_PRODUCT_BLOCK : MAX_RUN;
    return f;
}

int64_t table_bytes(const BlockFormat *f)
{
    return elem_size(f->scale_elem) + (f->has_zeros ? elem_size(f->zero_elem) : 0);
}

int64_t column_bytes(const BlockFormat *f)
{
    return table_bytes(f) + f->block * f->bits / 8;
}

/* A BF16 is the high half of an F32. */
static void put_float(unsigned char *table, int64_t column, Elem elem, const Tensor *floats, int64_t index)
{
    uint32_t bits = float_bits(floats, type_fixed_count(&floats->type) > 1 ? index : 0) >> (32 - elem_bits(elem));
    memcpy(table + column * elem_size(elem), &bits, (size_t)elem_size(elem));
}

static void put_codes(const BlockFormat *f, unsigned char *cells, int64_t width, const unsigned char *codes)
{
    int per_cell = f->group * 8 / f->bits;
    for (int64_t first = 0; first < f->block; first += per_cell, cells += width * f->group)
        for (int i = 0; i < f->group; i++) {
            int64_t low = first + i;
            int64_t high = low + f->group;
            cells[i] = (unsigned char)(f->bits == 8 ? codes[low] - f->shift
                                                    : (codes[low / 2] >> low % 2 * 4 & 15) |
                                                          codes[high / 2] >> high % 2 * 4 << 4);
        }
}

static void pack_panel_of_blocks(const Kernel *k, const BlockFormat *f, int64_t first, int64_t columns, int64_t width,
                                 unsigned char *to)
{
    for (int64_t block = 0; block < f->blocks; block++, to += width * column_bytes(f))
        for (int64_t column = 0; column < columns; column++) {
            int64_t number = (first + column) * f->blocks + block;
            put_float(to, column, f->scale_elem, k->in[BLOCK_SCALES].constant, number);
            if (f->has_zeros)
                put_float(to + width * elem_size(f->scale_elem), column, f->zero_elem, k->in[BLOCK_ZEROS].constant,
                          number);
            put_codes(f, to + width * table_bytes(f) + column * f->group, width,
                      k->in[BLOCK_CODES].constant->blob->data + number * f->block * f->bits / 8);
        }
}

typedef struct BlockPacking {
    Packing packing;
    BlockFormat format;
    int operand; /* which table is read */
    int64_t width, padded_n;
} BlockPacking;

/* `within` counts the terms of the block. */
static Expr *load_code(Builder *b, const BlockFormat *f, Expr *cells, Expr *width, Expr *column, Expr *within)
{
    Expr *step = ex_let(b, ix_div(b, within, f->group));
    Expr *cell = ex_add(b, ex_mul(b, ix_div(b, step, 8 / f->bits), width), column);
    Expr *byte = ex_load(b, U8, cells, ix_madd(b, cell, f->group, ix_mod(b, within, f->group)), SCALAR);
    if (f->bits == 8)
        return ex_add(b, byte, ex_int(b, U8, f->shift));
    Expr *half = ex_convert(b, ix_times(b, ix_mod(b, step, 2), 4), U8);
    return ex_and(b, ex_binary(b, EX_SHR, byte, half), ex_int(b, U8, 15));
}

static Expr *load_packed(Builder *b, const Packing *packing, Expr *pointer, Expr *offset)
{
    const BlockPacking *p = (const BlockPacking *)packing;
    const BlockFormat *f = &p->format;
    Expr *number = p->operand == BLOCK_CODES ? ix_div(b, offset, f->block) : offset;
    Expr *row = ix_div(b, number, f->blocks);
    Expr *first = ix_times(b, ix_div(b, row, p->width), p->width);
    Expr *width = ex_min(b, ix(b, p->width), ex_sub(b, ix(b, p->padded_n), first));
    Expr *column = ix_mod(b, row, p->width);
    Expr *before = ix_madd(b, first, f->blocks, ex_mul(b, ix_mod(b, number, f->blocks), width));
    Expr *block = ex_offset(b, pointer, U8, ix_times(b, before, column_bytes(f)));
    if (p->operand == BLOCK_SCALES)
        return storage_load(b, f->scale_elem, block, column, SCALAR);
    if (p->operand == BLOCK_ZEROS)
        return storage_load(b, f->zero_elem, ex_offset(b, block, f->scale_elem, width), column, SCALAR);
    Expr *cells = ex_offset(b, block, U8, ix_times(b, width, table_bytes(f)));
    return load_code(b, f, cells, width, column, ix_mod(b, offset, f->block));
}

void pack_block_panels(KernelContext *ctx, const Gemm *gemm, GemmPlan *plan)
{
    const BlockFormat *f = gemm->context;
    int lanes = plan->tiling.strip ? MAX_STRIP : plan->tiling.lanes;
    int64_t n = dim_fixed(gemm->n);
    int64_t bytes = f->blocks * column_bytes(f);
    BlockPacking p = {{load_packed}, *f, .width = round_up(stored_width(&plan->tiling), lanes), round_up(n, lanes)};
    Tensor packed = context_new_weights(ctx, U8, INTS(p.padded_n, bytes));
    for (int64_t first = 0; first < n; first += p.width)
        pack_panel_of_blocks(ctx->k, f, first, min_i64(p.width, n - first), min_i64(p.width, p.padded_n - first),
                             packed.blob->data + first * bytes);
    plan->packed_b = context_add_weights(ctx, packed);

    for (p.operand = BLOCK_CODES; p.operand <= (f->has_zeros ? BLOCK_ZEROS : BLOCK_SCALES); p.operand++) {
        const Tensor *values = ctx->k->in[p.operand].constant;
        int64_t length = type_fixed_count(&values->type) / n;
        offer_packed_table(ctx, (TableView){values, 0, n, length, length, 1}, plan->packed_b, &p.packing, sizeof p);
    }
}
