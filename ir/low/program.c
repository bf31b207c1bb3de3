/* Making buffers and instructions, and finding where a view's elements lie. */
#include "ir/low/program.h"

#include "ir/support/text.h"

Program *program_new(Arena *arena, const char *name)
{
    Program *p = NEW(arena, Program);
    *p = (Program){.arena = arena, .name = name, .names = {.arena = arena}};
    return p;
}

bool program_has_fixed_shapes(const Program *p)
{
    EACH (const Buffer, buffer, p->buffers)
        if ((buffer->kind == BUFFER_INPUT || buffer->kind == BUFFER_OUTPUT) && !type_is_fixed(&buffer->type))
            return false;
    return true;
}

int64_t program_symbol_bytes(const Program *p)
{
    return round_up((p->symbols.len + p->takes_seed) * (int64_t)sizeof(int64_t), BUFFER_ALIGNMENT);
}

int program_find_symbol(const Program *p, const Symbol *symbol, int *axis)
{
    for (int i = 0; i < p->inputs.len; i++)
        for (*axis = 0; *axis < p->inputs.at[i]->type.rank; ++*axis)
            if (dim_equal(p->inputs.at[i]->type.dims[*axis], symbol->value))
                return i;
    return -1;
}

Buffer *program_buffer(Program *p, int kind, const char *name, Type type)
{
    Buffer *buffer = NEW(p->arena, Buffer);
    *buffer = (Buffer){.kind = kind, .id = p->buffers.len, .name = unique_name(&p->names, name), .type = type};
    PUSH(p->arena, p->buffers, buffer);
    return buffer;
}

Buffer *program_constant(Program *p, const char *name, Tensor value)
{
    Buffer *buffer = program_buffer(p, BUFFER_CONSTANT, name, value.type);
    buffer->value = value;
    blob_retain(value.blob);
    return buffer;
}

Instr *instr_new(Program *p, InstrKind kind, const char *name)
{
    Instr *instr = NEW(p->arena, Instr);
    instr->kind = kind;
    instr->name = name;
    return instr;
}

void instr_use(Program *p, Instr *instr, Buffer *buffer, Access access)
{
    PUSH(p->arena, instr->operands, (Use){buffer, access});
}

Buffer *buffer_root(const Buffer *buffer)
{
    while (buffer->kind == BUFFER_VIEW)
        buffer = buffer->base;
    return (Buffer *)buffer;
}

int64_t home_offset(const Buffer *tensor)
{
    return buffer_root(tensor->home)->offset;
}

bool buffer_layout(const Buffer *buffer, Layout *layout)
{
    Dim count = type_count(&buffer->type);
    while (buffer->kind == BUFFER_VIEW && !buffer->offsets.len)
        buffer = buffer->base;
    *layout = layout_dense(count);
    if (buffer->kind != BUFFER_VIEW)
        return true;
    Ints steps = ints_filled(buffer->type.rank, 1);
    return buffer_layout(buffer->base, layout) &&
           layout_slice(layout, type_shape(&buffer->base->type), buffer->offsets, steps, type_shape(&buffer->type)) &&
           layout_reshape(layout, type_count(&buffer->type), count);
}

Kernel *instr_open_kernel(Arena *arena, const Instr *instr)
{
    assert(instr->kind == INSTR_COMPUTE && !instr->kernel);
    Layout *layouts = NEW_ARRAY(arena, Layout, instr->operands.len);
    for (int i = 0; i < instr->operands.len; i++) {
        if (!buffer_layout(instr->operands.at[i].buffer, &layouts[i]))
            return NULL;
        layouts[i].offset = DIM(0); /* the caller adds it to the pointer, so that more kernels are equal */
    }
    return kernel_open(arena, instr->node, layouts);
}

int64_t constant_bytes(const Program *p)
{
    int64_t bytes = 0;
    EACH (const Buffer, buffer, p->buffers)
        bytes += buffer->kind == BUFFER_CONSTANT ? type_bytes(&buffer->type) : 0;
    return bytes;
}
