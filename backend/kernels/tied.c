/* Matches the tables of gathers with packed weights. */
#include "backend/kernels/tied.h"

/* A smaller table is not worth a slower gather. */
enum { MIN_TABLE_BYTES = 4096 };

typedef struct Table {
    Tensor values;
    Buffer *packed; /* NULL until it is offered */
    const Packing *packing;
} Table;

struct Tables {
    Arena *arena;
    LIST(Table *) all;
    Map by_gather;
};

static Table *table_of(const Tables *tables, const Instr *instr)
{
    return map_find(&tables->by_gather, (const void *)&instr, sizeof(Instr *));
}

Tables *find_tables(Arena *arena, const Program *p)
{
    Tables *tables = NEW(arena, Tables);
    *tables = (Tables){arena, .by_gather = {.arena = arena}};
    EACH (const Instr, instr, p->code) {
        if (instr->kind != INSTR_COMPUTE || !defined_by(anchor_of(instr->node), OP_GATHER))
            continue;
        Arena scratch = {0};
        const Tensor *values = instr_open_kernel(&scratch, instr)->in[0].constant;
        if (values && type_bytes(&values->type) >= MIN_TABLE_BYTES) {
            PUSH(arena, tables->all, arena_copy(arena, &(Table){*values}, sizeof(Table)));
            *map_slot(&tables->by_gather, (const void *)&instr, sizeof(Instr *)) = tables->all.at[tables->all.len - 1];
        }
        arena_free(&scratch);
    }
    return tables;
}

bool reads_table(const Tables *tables, const Instr *instr)
{
    return table_of(tables, instr) != NULL;
}

static bool has_values(const Tensor *table, TableView view)
{
    enum { STRIP = 16 }; /* rows that are compared together, so that a transposed view reads whole cache lines */
    if (table->type.elem != view.values->type.elem || type_fixed_count(&table->type) != view.rows * view.length)
        return false;
    const unsigned char *x = table->blob->data;
    const unsigned char *y = view.values->blob->data + view.first * elem_bits(table->type.elem) / 8;
    if (view.step == 1 && view.row_stride == view.length)
        return x == y || memcmp(x, y, (size_t)type_bytes(&table->type)) == 0;
    int64_t size = elem_size(table->type.elem);
    for (int64_t first = 0; first < view.rows; first += STRIP)
        for (int64_t i = 0; i < view.length; i++)
            for (int64_t row = first; row < min_i64(first + STRIP, view.rows); row++)
                if (memcmp(x + (row * view.length + i) * size, y + (row * view.row_stride + i * view.step) * size,
                           (size_t)size) != 0)
                    return false;
    return true;
}

void offer_packed_table(KernelContext *ctx, TableView view, const Expr *packed, const Packing *packing, size_t size)
{
    int operand = 0;
    while (ctx->b->fn->params.at[operand] != packed)
        operand++;
    EACH (Table, table, ctx->tables->all) {
        if (table->packed || !has_values(&table->values, view))
            continue;
        table->packed = ctx->instr->operands.at[operand].buffer;
        table->packing = arena_copy(ctx->tables->arena, packing, size);
    }
}

void use_packed_table(KernelContext *ctx)
{
    const Table *table = table_of(ctx->tables, ctx->instr);
    if (!table || !table->packed)
        return;
    ctx->k->in[0].pointer = context_add_constant(ctx, table->packed);
    ctx->k->in[0].packing = table->packing;
}
