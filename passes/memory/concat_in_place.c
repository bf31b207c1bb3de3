/* Has the parts of a concat computed right into their places in its result. A part that cannot be is inserted. */
#include "ir/support/text.h"
#include "passes/passes.h"

/* What the program does with an activation. */
typedef struct Usage {
    Instrs users;
    int writers;
    int block; /* of its writer; every marker of control flow starts a new one */
} Usage;

static Usage *collect_uses(Arena *arena, const Program *p, int *blocks)
{
    Usage *usages = NEW_ARRAY(arena, Usage, p->buffers.len);
    for (int i = 0, block = 0; i < p->code.len; i++) {
        Instr *instr = p->code.at[i];
        blocks[i] = block += instr->kind >= INSTR_IF;
        for (int j = 0; j < instr->operands.len; j++) {
            Usage *usage = &usages[buffer_root(instr->operands.at[j].buffer)->id];
            PUSH(arena, usage->users, instr);
            if (instr->operands.at[j].access & ACCESS_OUT) {
                usage->writers++;
                usage->block = block;
            }
        }
    }
    return usages;
}

/* Whether the instruction can still reach its operands, with rows of whole vectors. A reduction and a sort permute
 * the axes of theirs, which takes dense ones. */
static bool accepts_layouts(const Instr *instr)
{
    if (instr->kind != INSTR_COMPUTE || defined_by(anchor_of(instr->node), OP_REDUCE) || instr->node->op == OP_SORT)
        return false;
    Arena arena = {0};
    bool accepts = instr_open_kernel(&arena, instr) != NULL;
    arena_free(&arena);
    return accepts;
}

static bool move_into(Buffer *part, Buffer *place, const Usage *usage)
{
    enum { MIN_RUN_BYTES = 32, MAX_USERS = 64 };
    Layout layout;
    if (!buffer_layout(place, &layout) || usage->users.len > MAX_USERS)
        return false;
    bool is_contiguous = layout_is_contiguous(&layout);
    StridedAxis run = layout_run(&layout);
    if (!is_contiguous &&
        (!dim_equal(run.stride, 1) || dim_typical(run.size) * elem_size(part->type.elem) < MIN_RUN_BYTES))
        return false;
    part->kind = BUFFER_VIEW;
    part->base = place;
    bool works = true;
    EACH (const Instr, user, usage->users)
        works = works && (is_contiguous || accepts_layouts(user));
    part->kind = works ? BUFFER_VIEW : BUFFER_ACTIVATION;
    return works;
}

static Instr *insertion(Program *p, const Instr *concat, int number, Buffer *place)
{
    Node *copy = NEW(p->arena, Node);
    *copy = (Node){.op = OP_RESHAPE, .type = place->type, .origins = concat->node->origins};
    PUSH(p->arena, copy->in, concat->node->in.at[number]);
    Instr *instr = instr_new(p, INSTR_COMPUTE, unique_name(&p->names, concat->name));
    instr->node = copy;
    instr_use(p, instr, place, ACCESS_OUT);
    instr_use(p, instr, concat->operands.at[number + 1].buffer, ACCESS_IN);
    return instr;
}

/* Whether the buffer is all of the one that it views. Their sizes may differ in form, as a skip connection's do from
 * those of the image that was halved and doubled, if the run has checked them before it computes anything. */
static bool fills_root(const Buffer *buffer)
{
    while (buffer->kind == BUFFER_VIEW && !buffer->offsets.len)
        buffer = buffer->base;
    return buffer->kind != BUFFER_VIEW && !dim_depends_on_data(type_count(&buffer->type));
}

/* Returns false if no part could be moved. Otherwise the insertions stand for the concat. */
static bool place_parts(Program *p, const Instr *concat, Usage *usages, int block, Instrs *insertions)
{
    Buffer *whole = concat->operands.at[0].buffer;
    Shape corner = shape_filled(whole->type.rank, 0);
    int axis = (int)concat->node->attrs.axis;
    bool moved = false;
    for (int i = 0; i < concat->node->in.len; i++) {
        Buffer *operand = concat->operands.at[i + 1].buffer;
        Buffer *part = buffer_root(operand);
        Buffer *place = program_buffer(p, BUFFER_VIEW, arena_printf(p->arena, "%s_part", concat->name), operand->type);
        place->base = whole;
        place->offsets = corner;
        corner.at[axis] = dim_add(corner.at[axis], type_dim(&operand->type, axis));
        Usage *usage = &usages[part->id];
        if (part->kind == BUFFER_ACTIVATION && usage->writers == 1 && usage->block == block && fills_root(operand) &&
            move_into(part, place, usage))
            moved = true;
        else if (type_max_count(&operand->type))
            PUSH(p->arena, *insertions, insertion(p, concat, i, place));
    }
    return moved;
}

static bool is_dense(const Buffer *buffer)
{
    Layout layout;
    return buffer_layout(buffer, &layout) && layout_is_contiguous(&layout);
}

/* Views of views are followed at each use, so they must not nest as deep as the graph. */
static bool is_deep(const Buffer *buffer)
{
    enum { MAX_VIEWS = 32 };
    int depth = 0;
    for (; buffer->kind == BUFFER_VIEW; buffer = buffer->base)
        depth++;
    return depth > MAX_VIEWS;
}

/* A concat that is a part of another is placed after it, and so only within a buffer of its own shape. */
static bool may_hold_parts(const Instr *instr)
{
    if (instr->kind != INSTR_COMPUTE || instr->node->op != OP_CONCAT || elem_bits(instr->node->type.elem) < 8)
        return false;
    const Buffer *whole = instr->operands.at[0].buffer;
    /* A part may be computed before the data has decided where its place is. */
    if (is_deep(whole) || dim_depends_on_data(type_count(&whole->type)))
        return false;
    return is_dense(whole) ||
           (whole->kind == BUFFER_VIEW && whole->base->offsets.len && type_equal(&whole->type, &whole->base->type));
}

void place_concat_parts(Program *p)
{
    Arena arena = {0};
    Instrs code = p->code;
    int *blocks = NEW_ARRAY(&arena, int, code.len);
    Usage *usages = collect_uses(&arena, p, blocks);
    Instrs *replacements = NEW_ARRAY(&arena, Instrs, code.len);
    for (int i = code.len - 1; i >= 0; i--) {
        if (may_hold_parts(code.at[i]) && place_parts(p, code.at[i], usages, blocks[i], &replacements[i]))
            continue;
        replacements[i].len = 0;
        PUSH(&arena, replacements[i], code.at[i]);
    }
    p->code = (Instrs){0};
    for (int i = 0; i < code.len; i++)
        EACH (Instr, instr, replacements[i])
            PUSH(p->arena, p->code, instr);
    arena_free(&arena);
}
