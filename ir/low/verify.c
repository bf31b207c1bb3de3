/* Checks a low-level program: blocks nest, nothing is read before it is written or outside its allocation, only
 * activations, outputs and the state are written, and buffers that live at once do not overlap. */
#include "ir/low/program.h"

typedef struct Verifier {
    const Program *p;
    Error *err;
    bool managed; /* whether allocations have been placed */
    bool *defined, *written;
    Buffers live;
    int depth;
} Verifier;

static bool overlap(const Buffer *a, const Buffer *b)
{
    return a->offset < b->offset + type_bytes(&b->type) && b->offset < a->offset + type_bytes(&a->type);
}

static bool overlaps_as_allowed(const Buffer *result, const Buffer *operand)
{
    Overlap allowed = result->overlap;
    return allowed.operand == operand &&
           (allowed.is_in_place ? result->offset == operand->offset : result->offset + allowed.lead <= operand->offset);
}

static void check_use(Verifier *v, Use use, bool reads_data)
{
    const Buffer *root = buffer_root(use.buffer);
    bool given = root->kind == BUFFER_CONSTANT || root->kind == BUFFER_INPUT;
    bool needs_definition = use.buffer->kind == BUFFER_VIEW || use.buffer->kind == BUFFER_ACTIVATION;
    bool freed = root->kind == BUFFER_ACTIVATION && !v->defined[root->id];
    if (v->managed && (freed || (needs_definition && !v->defined[use.buffer->id])))
        fail(v->err, "%%%s is used outside its allocation", use.buffer->name);
    bool has_values = given || root->kind == BUFFER_STATE || v->written[root->id];
    if (reads_data && (use.access & ACCESS_IN) && !has_values && type_bytes(&root->type))
        fail(v->err, "%%%s is read before it is written", use.buffer->name);
    if ((use.access & ACCESS_OUT) && given)
        fail(v->err, "%%%s may not be written", use.buffer->name);
}

static void check_alloc(Verifier *v, Arena *arena, Buffer *buffer)
{
    if (!v->p->workspace_size)
        return;
    if (buffer->offset % BUFFER_ALIGNMENT || buffer->offset + type_bytes(&buffer->type) > v->p->workspace_size)
        fail(v->err, "%%%s is misplaced in the workspace", buffer->name);
    int kept = 0;
    EACH (Buffer, other, v->live) {
        if (!v->defined[other->id])
            continue;
        if (overlap(buffer, other) && !overlaps_as_allowed(buffer, other))
            fail(v->err, "%%%s overlaps %%%s", buffer->name, other->name);
        v->live.at[kept++] = other;
    }
    v->live.len = kept;
    PUSH(arena, v->live, buffer);
}

static void check_instr(Verifier *v, Arena *arena, const Instr *instr)
{
    for (int i = 0; i < instr->operands.len; i++)
        check_use(v, instr->operands.at[i], instr->kind != INSTR_VIEW);
    for (int i = 0; i < instr->operands.len; i++)
        if (instr->operands.at[i].access & ACCESS_OUT)
            v->written[buffer_root(instr->operands.at[i].buffer)->id] = true;
    if (instr->kind == INSTR_ALLOC)
        check_alloc(v, arena, instr->buffer);
    if (instr->buffer)
        v->defined[instr->buffer->id] = true;
    if (instr->kind == INSTR_DEALLOC)
        v->defined[instr->operands.at[0].buffer->id] = false;
    if (instr->kernel)
        function_verify(instr->kernel, v->err);
    v->depth += instr_nesting(instr);
    if (v->depth < (instr->kind == INSTR_ELSE))
        fail(v->err, "it is outside any block");
}

bool program_verify(const Program *p, Error *err)
{
    Arena arena = {0};
    Verifier v = {p, err, .defined = NEW_ARRAY(&arena, bool, p->buffers.len),
                  .written = NEW_ARRAY(&arena, bool, p->buffers.len)};
    EACH (const Instr, instr, p->code)
        v.managed |= instr->kind == INSTR_ALLOC;
    for (int i = 0; i < p->code.len && !err->failed; i++) {
        check_instr(&v, &arena, p->code.at[i]);
        if (err->failed)
            fail_within(err, "internal error in instruction %d", i);
    }
    EACH (const Buffer, buffer, p->buffers) {
        if (buffer->kind == BUFFER_ACTIVATION && v.defined[buffer->id])
            fail(err, "internal error: %%%s is never deallocated", buffer->name);
        if (buffer->kind == BUFFER_OUTPUT && !buffer->home && !v.written[buffer->id] && type_max_count(&buffer->type))
            fail(err, "internal error: the output %%%s is never written", buffer->name);
    }
    if (v.depth)
        fail(err, "internal error: a block is never closed");
    arena_free(&arena);
    return !err->failed;
}
