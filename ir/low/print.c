/* The text of -dump-ir, in Glow's format and with Glow's names where it has the instruction. */
#include "ir/low/program.h"
#include "ir/support/text.h"

typedef struct User {
    int at;
    Access access;
} User;

typedef LIST(User) Users;

static const char *const access_names[] = {[ACCESS_IN] = "@in", [ACCESS_OUT] = "@out", [ACCESS_INOUT] = "@inout"};

/* A region with no anchor that only quantises or dequantises goes by that name. */
static const char *region_name(const Node *fused)
{
    const char *name = NULL;
    EACH (const Node, part, fused->bodies[0]->nodes) {
        if (part->op != OP_MAP)
            continue;
        bool converts = part->attrs.scalar == S_QUANTIZE || part->attrs.scalar == S_DEQUANTIZE;
        name = converts && !name ? scalar_info(part->attrs.scalar)->glow_name : "elementwise";
    }
    return name ? name : "elementwise";
}

static const char *glow_name(const Node *node)
{
    switch (node->op) {
    case OP_MAP: return scalar_info(node->attrs.scalar)->glow_name;
    case OP_CONV: return "convolution";
    case OP_POOL: return node->attrs.scalar == S_MAX ? "maxpool" : "avgpool";
    case OP_MATMUL: return node->in.len > 2 ? "fullyconnected" : "matmul";
    case OP_SLICE: return "extracttensor";
    case OP_SCATTER: return "scatterdata";
    case OP_RESHAPE: return "inserttensor"; /* a part of a concat; any other reshape is a view */
    case OP_FUSED:
    case OP_CHAIN: return anchor_of(node) ? glow_name(anchor_of(node)) : region_name(node);
    default: return op_info(node->op)->name;
    }
}

const char *instr_kind_name(const Instr *instr)
{
    static const char *const names[] = {
        [INSTR_COPY] = "copy",       [INSTR_ALLOC] = "allocactivation",
        [INSTR_VIEW] = "tensorview", [INSTR_DEALLOC] = "deallocactivation",
        [INSTR_IF] = "if",           [INSTR_ELSE] = "else",
        [INSTR_INPUTS] = "inputs",   [INSTR_OUTPUTS] = "outputs",
        [INSTR_WHILE] = "while",     [INSTR_END] = "end",
        [INSTR_SIZE] = "size",       [INSTR_CHECK] = "check",
        [INSTR_SEED] = "seed",
    };
    return instr->kind == INSTR_COMPUTE ? glow_name(instr->node) : names[instr->kind];
}

static void print_type(FILE *out, const Buffer *buffer)
{
    const Type *type = &buffer->type;
    double scale = buffer->quantization.scale;
    int zero = buffer->quantization.zero_point;
    if (scale != 0)
        fprintf(out, "%s%d[S:%.9f O:%d][%.3f,%.3f]", is_signed(type->elem) ? "i" : "ui", elem_bits(type->elem), scale,
                zero, scale * ((double)elem_lowest(type->elem) - zero),
                scale * ((double)elem_highest(type->elem) - zero));
    else
        fputs(elem_info(type->elem)->glow_name, out);
    fputc('<', out);
    shape_print(out, type->rank ? type_shape(type) : SHAPE(1), " x ");
    fputc('>', out);
}

static void print_users(FILE *out, Users users)
{
    for (int i = 0; i < users.len; i++)
        fprintf(out, "%s%s %d", i ? ", " : " // Users: ", access_names[users.at[i].access], users.at[i].at);
}

/* Starts the next member. */
static FILE *member(FILE *out, bool *any, const char *name)
{
    fprintf(out, "%s%s: ", *any ? ", " : " { ", name);
    *any = true;
    return out;
}

static void shape_member(FILE *out, bool *any, const char *name, Shape list)
{
    if (!list.len)
        return;
    fputc('[', member(out, any, name));
    shape_print(out, list, ", ");
    fputc(']', out);
}

static void list_member(FILE *out, bool *any, const char *name, Ints list)
{
    shape_member(out, any, name, shape_of_ints(list));
}

static void pads_member(FILE *out, bool *any, const Attrs *a)
{
    fprintf(member(out, any, "Pads"), "[%s, %s]", ints_text(a->pads_begin, ", ").text,
            ints_text(a->pads_end, ", ").text);
}

static void print_window(FILE *out, bool *any, const Node *node)
{
    const Attrs *a = &node->attrs;
    bool has_filter = op_info(node->op)->is_layer;
    Ints kernel = a->kernel;
    for (int i = 1; has_filter && i < node->type.rank - 1; i++)
        ints_push(&kernel, fixed_dim(node->in.at[1], i));
    Ints ones = ints_filled(kernel.len, 1);
    list_member(out, any, "Kernels", kernel);
    list_member(out, any, "Strides", a->strides);
    pads_member(out, any, a);
    if (has_filter)
        fprintf(member(out, any, "Group"), "%" PRId64, a->group);
    if (has_filter || !ints_equal(a->dilations, ones))
        list_member(out, any, "Dilation", a->dilations);
    if (!ints_equal(a->input_dilations, ones))
        list_member(out, any, "InputDilation", a->input_dilations);
    fputs(has_filter ? "NHWC, FusedActivation: NONE, FusedActivationArgs: []" : "0", member(out, any, "Layout"));
    if (node->op == OP_POOL && a->scalar == S_ADD)
        fprintf(member(out, any, "CountIncludePads"), "%d", a->count_pads);
}

static void print_members(FILE *out, bool *any, const Node *node)
{
    const Attrs *a = &node->attrs;
    Op op = node->op;
    if (op_info(op)->has_window) {
        print_window(out, any, node);
        return;
    }
    list_member(out, any, "Shuffle", a->perm);
    shape_member(out, any, "Offsets", a->starts);
    if (!ints_equal(a->strides, ints_filled(a->strides.len, 1)))
        list_member(out, any, "Steps", a->strides);
    list_member(out, any, "Axes", a->axes);
    if (op_info(op)->has_axis && (op != OP_SOFTMAX || a->axis != node->type.rank - 1))
        fprintf(member(out, any, "Axis"), "%" PRId64, a->axis);
    if (op != OP_MAP && a->scalar != S_NONE)
        fputs(a->mean ? "mean" : scalar_info(a->scalar)->name, member(out, any, "Kind"));
    if (op == OP_NORMALIZE)
        fprintf(member(out, any, "Epsilon"), "%e, SubtractMean: %d", a->epsilon, a->mean);
    if (op == OP_DIM)
        dim_print(member(out, any, "Value"), a->shape.at[0]);
    if (op == OP_PAD)
        pads_member(out, any, a);
    if (op == OP_SPLAT || op == OP_PAD)
        fprintf(member(out, any, "Value"), "%e", scalar_to_double(node->type.elem, a->value));
}

/* Lists what the kernel does besides its first anchor. */
static void list_fused(FILE *out, bool *any, const Node *node, const Node *anchor, bool *listed)
{
    EACH (const Node, part, node->bodies[0]->nodes) {
        if (op_info(part->op)->is_fused) {
            list_fused(out, any, part, anchor, listed);
        } else if (part != anchor && part->op != OP_INPUT && part->op != OP_SPLAT && part->op != OP_RESHAPE) {
            fprintf(*listed ? out : member(out, any, "Fused"), "%s%s", *listed ? ", " : "[", node_op_name(part));
            *listed = true;
        }
    }
}

static void print_fused(FILE *out, bool *any, const Node *node)
{
    const Node *anchor = anchor_of(node);
    if (anchor)
        print_members(out, any, anchor);
    bool listed = false;
    list_fused(out, any, node, anchor, &listed);
    fputs(listed ? "]" : "", out);
}

static void print_details(FILE *out, const Instr *instr)
{
    bool any = false;
    const Buffer *buffer = instr->buffer;
    if (buffer)
        print_type(member(out, &any, "Ty"), buffer);
    if (buffer && instr->kind == INSTR_VIEW) {
        Shape whole = shape_filled((int)max_i64(buffer->base->type.rank, 1), 0);
        shape_member(out, &any, "Offsets", buffer->offsets.len ? buffer->offsets : whole);
    }
    if (instr->node)
        (op_info(instr->node->op)->is_fused ? print_fused : print_members)(out, &any, instr->node);
    for (int i = 0; instr->kind != INSTR_COMPUTE && i < instr->sizes.len; i++)
        dim_print(member(out, &any, instr->kind == INSTR_SIZE ? "Symbol" : "NotNegative"), instr->sizes.at[i]);
    if (instr->plan)
        fputs(instr->plan, member(out, &any, "Plan"));
    fputs(any ? "}" : "", out);
}

static void print_instr(FILE *out, const Instr *instr, const Users *users)
{
    fprintf(out, "%%%s = %s ", instr->buffer ? instr->buffer->name : instr->name, instr_kind_name(instr));
    for (int i = 0; i < instr->operands.len; i++)
        fprintf(out, "%s%s %%%s", i ? ", " : "", access_names[instr->operands.at[i].access],
                instr->operands.at[i].buffer->name);
    print_details(out, instr);
    if (instr->kind == INSTR_ALLOC || instr->kind == INSTR_DEALLOC)
        fprintf(out, " // size: %" PRId64,
                type_bytes(instr->buffer ? &instr->buffer->type : &instr->operands.at[0].buffer->type));
    if (instr->buffer)
        print_users(out, users[instr->buffer->id]);
    fputc('\n', out);
}

static int64_t print_weight(FILE *out, const Buffer *buffer, const Users *users)
{
    fprintf(out, "  %%%s = WeightVar ", buffer->name);
    print_type(out, buffer);
    fprintf(out, " %s // size: %" PRId64, buffer->kind == BUFFER_CONSTANT ? "const" : "mutable",
            type_bytes(&buffer->type));
    print_users(out, users[buffer->id]);
    fputc('\n', out);
    return type_bytes(&buffer->type);
}

void program_print(FILE *out, const Program *p)
{
    Arena arena = {0};
    Users *users = NEW_ARRAY(&arena, Users, p->buffers.len);
    for (int i = 0; i < p->code.len; i++) {
        for (int j = 0; j < p->code.at[i]->operands.len; j++) {
            Use use = p->code.at[i]->operands.at[j];
            PUSH(&arena, users[use.buffer->id], (User){i, use.access});
        }
    }

    fputs("function ", out);
    print_text(out, p->name);
    fputs("\ndeclare {\n", out);
    EACH (const Symbol, symbol, p->symbols) {
        fputs("  size ", out);
        symbol_print(out, symbol);
        fputc('\n', out);
    }
    int64_t size = 0;
    EACH (const Buffer, buffer, p->buffers)
        if (buffer->kind == BUFFER_CONSTANT && users[buffer->id].len)
            size += print_weight(out, buffer, users);
    EACH (const Buffer, buffer, p->inputs)
        size += print_weight(out, buffer, users);
    EACH (const Buffer, buffer, p->outputs)
        size += print_weight(out, buffer, users);
    EACH (const Buffer, buffer, p->rooms)
        size += print_weight(out, buffer, users);
    fprintf(out, "\n  ; size = %" PRId64 " bytes\n}\n\ncode {\n", size);
    for (int i = 0; i < p->code.len; i++) {
        fprintf(out, "  %d ", i);
        print_instr(out, p->code.at[i], users);
    }
    fputs("}\n", out);
    arena_free(&arena);
}
