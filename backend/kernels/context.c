/* What a generator may ask of the program: room for packed weights and for scratch. */
#include <stdarg.h>

#include "backend/kernels/kernels.h"

static Expr *add_operand(KernelContext *ctx, Buffer *buffer, Access access, const char *name)
{
    instr_use(ctx->program, ctx->instr, buffer, access);
    return builder_param(ctx->b, POINTER, name);
}

Tensor context_new_weights(KernelContext *ctx, Elem elem, Ints shape)
{
    return tensor_new(ctx->program->arena, type_new(elem, shape));
}

Expr *context_add_weights(KernelContext *ctx, Tensor weights)
{
    Program *p = ctx->program;
    size_t size = weights.blob->size;
    uint64_t key[] = {size, hash_bytes(0, weights.blob->data, size)};
    Buffer **known = (Buffer **)map_slot(ctx->packed, key, sizeof key);
    blob_retain(weights.blob);
    if (!*known || memcmp((*known)->value.blob->data, weights.blob->data, size) != 0)
        *known = program_constant(p, arena_printf(p->arena, "%s_packed", ctx->instr->name), weights);
    blob_release(weights.blob);
    return context_add_constant(ctx, *known);
}

Expr *context_add_constant(KernelContext *ctx, Buffer *constant)
{
    return add_operand(ctx, constant, ACCESS_IN, "weights");
}

Expr *context_add_scratch(KernelContext *ctx, Elem elem, int64_t count)
{
    Program *p = ctx->program;
    const char *name = arena_printf(p->arena, "%s_scratch", ctx->instr->name);
    return add_operand(ctx, program_buffer(p, BUFFER_ACTIVATION, name, type_new(elem, INTS(count))), ACCESS_OUT,
                       "scratch");
}

void context_describe(KernelContext *ctx, const char *format, ...)
{
    char text[200];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    ctx->instr->plan = arena_printf(ctx->program->arena, "%s", text);
}

Expr *context_add_own_scratch(KernelContext *ctx, Elem elem, int64_t count)
{
    count = round_up(count, CACHE_LINE / elem_size(elem));
    Expr *all = context_add_scratch(ctx, elem, count * ctx->tasks);
    return ex_let(ctx->b, ex_offset(ctx->b, all, elem, ix_times(ctx->b, ctx->b->task, count)));
}
