/* Every primitive has an example here, by which its row of OpInfo is checked. */
#include "graphs.h"
#include "ir/kernel/kernel.h"

#define X(nodes) OF("f32[2,3]", nodes "\n return %y")
#define IMAGE(nodes) OF("f32[1,4,4,2]", nodes " strides=[1,1] dilations=[1,1] before=[0,0] after=[0,0]\n return %y")
#define INDICES "%i = constant i32[2] {1, 0}\n"
#define BODY(nodes) " graph(%x: f32[2,3]) {\n" nodes "\n}"
#define BRANCH "%c = constant bool[] {1}\n %0 = if %c, %x, %x" BODY("return %x") BODY("return %x") "\n %y = result %0"

static const char *const examples[OP_COUNT] = {
    [OP_INPUT] = X("%y = neg %x"),
    [OP_CONSTANT] = X("%y = constant f32[2]"),
    [OP_SPLAT] = X("%y = splat elem=f32 shape=[2]"),
    [OP_IOTA] = X("%y = iota elem=f32 shape=[2]"),
    [OP_DIM] = "size N = 1..4\n" X("%y = dim shape=[N]"),
    [OP_SIZE] =
        "computed size N = 1..4\n" X("%n = constant i64[] {2}\n %s = size %n shape=[N]\n %y = iota elem=f32 shape=[N]"),
    [OP_SEED] = X("%y = seed"),
    [OP_STOW] = X("%y = stow %x shape=[9] starts=[1]"),
    [OP_STRETCH] = "size N = 1..4\n graph(%x: f32[N]) {\n %y = stretch %x shape=[4]\n return %y\n}",
    [OP_MAP] = X("%y = neg %x"),
    [OP_RESHAPE] = X("%y = reshape %x shape=[6]"),
    [OP_TRANSPOSE] = X("%y = transpose %x perm=[1,0]"),
    [OP_SLICE] = X("%y = slice %x starts=[0,1] strides=[1,1] shape=[2,2]"),
    [OP_BROADCAST] = X("%y = broadcast %x shape=[2,2,3]"),
    [OP_PAD] = X("%y = pad %x before=[0,1] after=[0,0]"),
    [OP_CONCAT] = X("%y = concat %x, %x"),
    [OP_GATHER] = X(INDICES "%y = gather %x, %i"),
    [OP_SCATTER] = X(INDICES "%y = scatter %x, %i, %x"),
    [OP_UPDATE] = X("%y = update %x, %x starts=[0]"),
    [OP_RESAMPLE] = X("%i = constant i32[1,2] {1, 0}\n %w = constant f32[1,2]\n %y = resample %x, %i, %w"),
    [OP_INTERPOLATE] = OF("f32[2,1,4,3]", "%i = constant i64[1] {1}\n %c = constant f32[1,5]\n"
                                          "%y = interpolate %x, %i, %c scalar=add count=2\n return %y"),
    [OP_REDUCE] = X("%y = reduce %x scalar=add axes=[1]"),
    [OP_ARGREDUCE] = X("%y = argreduce %x scalar=max"),
    [OP_PREFIX] = X("%y = prefix %x scalar=add"),
    [OP_SORT] = X("%y = sort %x scalar=max count=2"),
    [OP_COMPACT] = OF("bool[5]", "%y = compact %x shape=[2]\n return %y"),
    [OP_SUPPRESS] =
        OF("f32[1,1,3]", "%c = constant bool[1,1,3]\n %b = constant f32[1,3,4]\n %t = constant f32[] {0.5}\n"
                         "%n = constant i64[] {2}\n %y = suppress %x, %c, %b, %t, %n\n return %y"),
    [OP_SOFTMAX] = X("%y = softmax %x"),
    [OP_LOG_SOFTMAX] = X("%y = log_softmax %x"),
    [OP_NORMALIZE] = X("%y = normalize %x"),
    [OP_POWER_SUMS] = X("%r = reshape %x shape=[1,3,2]\n %y = power_sums %r count=2"),
    [OP_MATMUL] = X("%w = constant f32[3,2]\n %y = matmul %x, %w"),
    [OP_CONV] = IMAGE("%w = constant f32[3,2,2,2]\n %y = conv %x, %w group=1 spread=[1,1]"),
    [OP_WEIGHT_ONLY_CONV] = IMAGE("%w = constant i8[3,2,2,2]\n %s = constant f32[1,1,3]\n"
                                  "%y = scaled_conv %x, %w, %s group=1 spread=[1,1]"),
    [OP_BLOCK_MATMUL] = OF("f32[2,32]", "%c = constant u4[3,32]\n %s = constant f32[3,2]\n %z = constant f32[] {8}\n"
                                        "%y = block_matmul %x, %c, %s, %z\n return %y"),
    [OP_COL2IM] =
        OF("f32[1,2,3]", "%y = col2im %x scalar=add shape=[4] starts=[0] kernel=[2] strides=[1] dilations=[1]\n"
                         "return %y"),
    [OP_POOL] = IMAGE("%y = pool %x scalar=max kernel=[2,2]"),
    [OP_FOURIER] = OF("f32[1,6,1]", "%r = constant f32[4,2]\n %y = fourier %x, %r count=4 strides=[2]\n return %y"),
    [OP_TREES] = OF("u32[2,3]", "%r = constant i32[1,1] {0}\n %s = constant i32[1,3] {2, -1, -2}\n"
                                "%t = constant u32[1] {7}\n %l = constant f32[2,1]\n"
                                "%y = trees %x, %r, %s, %t, %l scalar=add\n return %y"),
    [OP_IF] = X(BRANCH),
    [OP_WHILE] = X("%c = constant bool[] {0}\n %0 = while %c, %x count=1" BODY(
        "%c = constant bool[] {0}\n return %c, %x") "\n %y = result %0"),
    [OP_RESULT] = X(BRANCH),
    [OP_FUSED] = X("%y = fused %x" BODY("%0 = neg %x\n return %0")),
    [OP_CHAIN] = X("%y = fused %x count=2" BODY("%0 = softmax %x\n %1 = softmax %0\n return %1")),
};

static Node *example(void *state, Op op)
{
    if (!examples[op])
        fail_msg("primitive %d has no example", op);
    const Graph *g = parsed(state, examples[op]);
    EACH (Node, node, g->nodes)
        if (node->op == op)
            return node;
    fail_msg("the example of %s does not use it", op_info(op)->name);
    return NULL;
}

static bool is_refused(const Node *node)
{
    return !infer_type(node, &(Type){0}, &(Error){0});
}

static void every_primitive_has_one_place_in_a_kernel(void **state)
{
    for (Op op = 0; op < OP_COUNT; op++) {
        const OpInfo *info = op_info(op);
        bool computes_nothing = op == OP_INPUT || op == OP_CONSTANT || op == OP_RESULT || op == OP_SIZE ||
                                op == OP_SEED || op == OP_STOW || info->is_control_flow;
        bool is_elementwise = op == OP_MAP || op == OP_SPLAT;
        int places = computes_nothing + is_elementwise + info->is_view + info->is_fused + info->takes_epilogue +
                     info->reads_result;
        if (places != 1)
            fail_msg("%s has %d places", info->name, places);
        if (!computes_nothing && !info->is_fused) {
            const Node *node = example(*state, op);
            nest_generate(kernel_open(node->graph->arena, node, NULL));
        }
    }
}

static void the_traits_agree_with_the_type_rules(void **state)
{
    for (Op op = 0; op < OP_COUNT; op++) {
        const OpInfo *info = op_info(op);
        const Node *node = example(*state, op);
        Node bad_axis = *node;
        bad_axis.attrs.axis = MAX_RANK;
        Node bad_window = *node;
        bad_window.attrs.dilations = INTS(0, 0);
        assert_int_equal(info->has_axis, is_refused(&bad_axis));
        assert_int_equal(info->has_window, is_refused(&bad_window));
        assert_int_equal(info->is_layer, dim_max(node_macs(node)) > 0);
        assert_int_equal(info->only_reorders, info->is_view && dim_equal(count_of(node), count_of(node->in.at[0])));
    }
}

static void every_scalar_operation_has_a_row(void **state)
{
    (void)state;
    for (ScalarOp op = 0; op < SCALAR_OP_COUNT; op++)
        assert_non_null(scalar_info(op)->name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(every_primitive_has_one_place_in_a_kernel),
        ARENA_TEST(the_traits_agree_with_the_type_rules),
        cmocka_unit_test(every_scalar_operation_has_a_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
