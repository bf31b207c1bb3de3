/* float16 and bfloat16 models compute in float32, within each operator and from node to node, as in onnxruntime.
 *
 * An operator's function gets float32 operands. Its float32 results are then cast to the type that the model gives
 * them, but the next operator takes the value from before that cast:
 *
 *     x: f16 -> cast -> Mul -> Sqrt -> cast -> y: f16
 *                        `-> cast, which stands for Mul's result by name, and is dead unless that is an output
 *
 * So every name has its declared type, and a value is rounded only where it is used as it stands: as an output of the
 * model, of a loop's body or of a run-time branch. A Cast node's own result has no such float32 twin, and so rounds. */
#include "frontend/onnx/stacked.h"

enum { FIRST_FLOAT = 0, AS_GIVEN = -1, MAX_TYPED_OUTPUTS = 4 };
#define LIKE(input) ((input) + 1)

/* A float result has the type of the node's first float input, but for these operators. */
typedef struct Typing {
    const char *name;
    int outputs[MAX_TYPED_OUTPUTS]; /* LIKE an input, or AS_GIVEN by the function, from an attribute */
    unsigned unwidened;             /* a bit for each input that the function needs in its declared type */
} Typing;

static const Typing typings[] = {
    {"Attention", {[2] = LIKE(2)}},
    {"BatchNormalization", {[1] = LIKE(3), [2] = LIKE(4)}},
    {"Bernoulli", {AS_GIVEN}, .unwidened = 1 << 0},
    {"BitCast", {AS_GIVEN}, .unwidened = 1 << 0},
    {"Cast", {AS_GIVEN}},
    {"CastLike", {AS_GIVEN}, .unwidened = 1 << 1},
    {"EyeLike", {AS_GIVEN}, .unwidened = 1 << 0},
    {"LayerNormalization", {[1] = AS_GIVEN, [2] = AS_GIVEN}},
    {"LinearAttention", {[1] = LIKE(3), [2] = LIKE(3)}},
    {"MelWeightMatrix", {AS_GIVEN}},
    {"OneHot", {LIKE(2)}},
    {"RandomNormalLike", {AS_GIVEN}, .unwidened = 1 << 0},
    {"RandomUniformLike", {AS_GIVEN}, .unwidened = 1 << 0},
    {"RMSNormalization", {LIKE(1)}},
};

static Typing typing_of(const OnnxNode *node)
{
    for (int i = 0; i < COUNT_OF(typings); i++)
        if (streq(typings[i].name, node->op->name))
            return typings[i];
    bool names_type = streq(node->proto->op_type, "DequantizeLinear") && attr_int(node, "output_dtype", 0);
    return (Typing){.outputs = {names_type ? AS_GIVEN : FIRST_FLOAT}};
}

/* Of a result that the function has given as float32. */
static Elem declared_elem(const OnnxNode *node, const Typing *typing, int output)
{
    int like = output < MAX_TYPED_OUTPUTS ? typing->outputs[output] : FIRST_FLOAT;
    if (like == AS_GIVEN)
        return F32;
    if (like != FIRST_FLOAT && node->in[like - 1])
        return node->in[like - 1]->type.elem;
    for (int i = 0; i < node->inputs; i++)
        if (node->in[i] && (node->in[i]->type.elem == F32 || is_16_bit_float(node->in[i]->type.elem)))
            return node->in[i]->type.elem;
    return F32;
}

static Node *widen(Importer *im, Node *x)
{
    if (x->is_const_expr) /* as in a float32 model that stores its weights narrower, and casts them */
        graph_set_weight_elem(im->graph, x->type.elem);
    Node *unrounded = map_find(&im->unrounded, (const void *)&x, sizeof(void *));
    return unrounded ? unrounded : op_cast(im->graph, x, F32);
}

/* How many of the node's first operands it only copies values from. */
static int copied_operands(const Node *node)
{
    if (node->op == OP_CONCAT)
        return node->in.len;
    return op_info(node->op)->is_view || node->op == OP_GATHER;
}

/* move(cast(x))  =>  move(x), if all that y does is to move values that were stored as `elem`; else NULL. This keeps a
 * table of embeddings in 16 bits, and only the rows that are looked up are converted. `steps` bounds the search. */
static Node *without_widening(Graph *g, const Node *y, Elem elem, int *steps)
{
    if (y->graph != g || --*steps < 0)
        return NULL;
    if (mapped_by(y, S_CAST))
        return y->in.at[0]->type.elem == elem ? y->in.at[0] : NULL;
    int copied = copied_operands(y);
    Node **in = copied ? NEW_ARRAY(g->arena, Node *, y->in.len) : NULL;
    for (int i = 0; copied && i < y->in.len; i++) {
        in[i] = i < copied ? without_widening(g, y->in.at[i], elem, steps) : y->in.at[i];
        if (!in[i])
            return NULL;
    }
    return copied ? op_like(g, y, in) : NULL;
}

static Node *narrow(const OnnxNode *node, Node *y, Elem elem)
{
    enum { STEPS_PER_INPUT = 16 };
    Importer *im = node->im;
    if (!y || y->type.elem != F32 || !is_16_bit_float(elem))
        return y;
    int steps = STEPS_PER_INPUT * (int)min_i64(node->inputs, INT32_MAX / STEPS_PER_INPUT);
    Node *stored = without_widening(im->graph, y, elem, &steps);
    if (stored)
        return stored;
    graph_set_weight_elem(im->graph, elem);
    Node *rounded = op_cast(im->graph, y, elem);
    *map_slot(&im->unrounded, (const void *)&rounded, sizeof(void *)) = y;
    return rounded;
}

static void narrow_output(const OnnxNode *node, int output, Elem elem)
{
    node->out[output] = narrow(node, node->out[output], elem);
    Value *sequence = &node->out_values[output];
    if (sequence->stacked) {
        Stacked stacked = *sequence->stacked;
        stacked.items = narrow(node, stacked.items, elem);
        *sequence = value_of_stacked(node->im->arena, stacked);
    }
    Nodes items = {0};
    for (int i = 0; i < sequence->length; i++)
        PUSH(node->im->arena, items, narrow(node, sequence->items->at[i], elem));
    if (items.len)
        *sequence = value_of_sequence(node->im->arena, items);
}

bool call_in_float32(Importer *im, const OnnxNode *node)
{
    bool any_narrow = false;
    for (int i = 0; i < node->inputs; i++)
        any_narrow |= node->in[i] && is_16_bit_float(node->in[i]->type.elem);
    /* Those that take sequences only hand tensors on, to their bodies or to their results. */
    if (!any_narrow || node->op->takes_values)
        return node->op->import(im, node);

    Typing typing = typing_of(node);
    OnnxNode wide = *node;
    wide.in = NEW_ARRAY(im->arena, Node *, input_room(node));
    for (int i = 0; i < node->inputs; i++) {
        Node *x = node->in[i];
        bool as_declared = i < 32 && typing.unwidened >> i & 1;
        wide.in[i] = x && is_16_bit_float(x->type.elem) && !as_declared ? widen(im, x) : x;
    }
    if (!node->op->import(im, &wide))
        return false;
    for (int i = 0; i < node->outputs; i++)
        narrow_output(node, i, declared_elem(node, &typing, i));
    return true;
}
