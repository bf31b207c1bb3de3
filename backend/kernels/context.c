/* What a generator may ask of the program: room for packed weights and for scratch. */
#include <stdarg.h>

#include "backend/kernels/kernels.h"

static Expr *add_operand(Job *job, Buffer *buffer, Access access, const char *name)
{
    instr_use(job->program, job->instr, buffer, access);
    return builder_param(job->b, POINTER, name);
}

Tensor job_new_weights(Job *job, Elem elem, Ints shape)
{
    return tensor_new(job->program->arena, type_new(elem, shape));
}

Expr *job_add_weights(Job *job, Tensor weights)
{
    Program *p = job->program;
    size_t size = weights.blob->size;
    uint64_t key[] = {size, hash_bytes(0, weights.blob->data, size)};
    Buffer **known = (Buffer **)map_slot(job->packed, key, sizeof key);
    blob_retain(weights.blob);
    if (!*known || memcmp((*known)->value.blob->data, weights.blob->data, size) != 0)
        *known = program_constant(p, arena_printf(p->arena, "%s_packed", job->instr->name), weights);
    blob_release(weights.blob);
    return add_operand(job, *known, ACCESS_IN, "weights");
}

Expr *job_add_scratch(Job *job, Elem elem, int64_t count)
{
    Program *p = job->program;
    const char *name = arena_printf(p->arena, "%s_scratch", job->instr->name);
    return add_operand(job, program_buffer(p, BUFFER_ACTIVATION, name, type_new(elem, INTS(count))), ACCESS_OUT,
                       "scratch");
}

void job_describe(Job *job, const char *format, ...)
{
    char text[200];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    job->instr->plan = arena_printf(job->program->arena, "%s", text);
}
