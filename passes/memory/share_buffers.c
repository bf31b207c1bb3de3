/* Lets an instruction write over an operand that dies there, if it reads each element only to make that same one. */
#include "passes/passes.h"

static bool is_whole(const Buffer *buffer)
{
    return type_same_bytes(&buffer->type, &buffer_root(buffer)->type);
}

static bool reads(const Operand *o, const Expr *pointer)
{
    for (int i = 0; o->prologue && i < o->prologue->epilogue.len; i++)
        if (o->prologue->epilogue.at[i].source.pointer == pointer)
            return true;
    return o->pointer == pointer;
}

/* The kernel's parameter at `pointer` is read only by steps, element for element with the result. */
static bool reads_in_step(const Kernel *k, const Expr *pointer)
{
    for (int i = 0; k->anchor && i < k->anchor->in.len; i++)
        if (reads(&k->in[i], pointer))
            return false;
    for (int i = 0; i < k->epilogue.len; i++) {
        const Operand *source = &k->epilogue.at[i].source;
        if (source->pointer == pointer && !layout_equal(&source->layout, &k->out.layout))
            return false;
    }
    return true;
}

static bool may_overwrite(const Instr *instr, const Buffer *root)
{
    const Buffer *result = instr->operands.at[0].buffer;
    if (instr->kind == INSTR_COPY)
        return true;
    if (elem_bits(result->type.elem) < 8 || elem_bits(result->type.elem) != elem_bits(root->type.elem))
        return false;
    Arena arena = {0};
    const Kernel *k = instr_open_kernel(&arena, instr);
    bool safe = true;
    for (int i = 1; safe && i < instr->operands.len; i++)
        if (buffer_root(instr->operands.at[i].buffer) == root)
            safe = is_whole(instr->operands.at[i].buffer) && reads_in_step(k, k->b->fn->params.at[i]);
    arena_free(&arena);
    return safe;
}

/* The operand that the result can take the place of, or NULL. */
static Buffer *find_donor(const Instr *instr, int at, const Lifetime *lives)
{
    const Buffer *result = instr->operands.at[0].buffer;
    if (result->kind != BUFFER_ACTIVATION || lives[result->id].first != at)
        return NULL;
    for (int i = 1; i < instr->operands.len; i++) {
        Buffer *root = buffer_root(instr->operands.at[i].buffer);
        if (root->kind == BUFFER_ACTIVATION && root != result && lives[root->id].last == at &&
            type_same_bytes(&root->type, &result->type) && may_overwrite(instr, root))
            return root;
    }
    return NULL;
}

/* A view that is all of its base, with the same type, is that base. */
static Buffer *plainest(Buffer *buffer)
{
    while (buffer->kind == BUFFER_VIEW && type_equal(&buffer->type, &buffer->base->type))
        buffer = buffer->base;
    return buffer;
}

void share_buffers(Program *p)
{
    Arena arena = {0};
    Lifetime *lives = program_lifetimes(&arena, p);
    int kept = 0;
    for (int i = 0; i < p->code.len; i++) {
        Instr *instr = p->code.at[i];
        bool writes = instr->kind == INSTR_COMPUTE || instr->kind == INSTR_COPY;
        Buffer *donor = writes ? find_donor(instr, i, lives) : NULL;
        if (donor) {
            Buffer *result = instr->operands.at[0].buffer;
            lives[donor->id].last = lives[result->id].last;
            result->kind = BUFFER_VIEW;
            result->base = donor;
        }
        for (int j = 0; j < instr->operands.len; j++)
            instr->operands.at[j].buffer = plainest(instr->operands.at[j].buffer);
        if (!donor || instr->kind != INSTR_COPY)
            p->code.at[kept++] = instr;
    }
    p->code.len = kept;
    arena_free(&arena);
}
