/* The graph's text: what is printed parses back, and bad text is refused with its line. */
#include "graphs.h"

#include "ir/support/text.h"

static void assert_round_trip(Arena *arena, const char *text)
{
    Graph *g = parsed(arena, text);
    assert_string_equal(printed(g), text);
    Capture annotated;
    graph_print(capture_begin(&annotated), g, true);
    assert_string_equal(printed(parsed(arena, capture_end(&annotated, arena))), text);
}

static void attributes_parse_back(void **state)
{
    assert_round_trip(
        *state, "graph(%x: f32[1,6,6,2], %n: u64[]) {\n"
                "  %w = constant f32[4,3,3,1]\n"
                "  %0 = pad %x before=[0,1,1,0] after=[0,0,0,0] value=-inf\n"
                "  %1 = conv %0, %w strides=[1,1] dilations=[1,2] before=[0,-1] after=[1,1] spread=[2,1] group=2\n"
                "  %2 = pool %1 scalar=add kernel=[2,2] strides=[2,2] dilations=[1,1] before=[0,0] after=[0,0]"
                " mean=true count_pads=true ceil_mode=true\n"
                "  %3 = normalize %2 epsilon=1e-05 mean=true\n"
                "  %4 = softmax %3 axis=3 guarded=true\n"
                "  %5 = reduce %4 scalar=max axes=[1,2]\n"
                "  %6 = slice %5 shape=[1,1,1,2] starts=[0,0,0,3] strides=[1,1,1,-2]\n"
                "  %7 = cast %6 elem=f16\n"
                "  %8 = splat elem=u64 shape=[2] value=18446744073709551615\n"
                "  %9 = add %8, %n\n"
                "  return %7, %9\n"
                "}\n");
}

static void constants_parse_back(void **state)
{
    assert_round_trip(*state, "graph() {\n"
                              "  %0 = constant f32[5] {0.1, -0, inf, nan, 1.4013e-45}\n"
                              "  %1 = constant i64[2] {-9223372036854775808, 9223372036854775807}\n"
                              "  %2 = constant f16[] {65504}\n"
                              "  %3 = constant i4[3] {-8, 0, 7}\n"
                              "  %4 = constant bool[2] {1, 0}\n"
                              "  %5 = constant f64[0,2] {}\n"
                              "  return %0, %1, %2, %3, %4, %5\n"
                              "}\n");
}

static void bodies_parse_back(void **state)
{
    assert_round_trip(*state, "graph(%c: bool[], %x: f32[2]) {\n"
                              "  %0 = while %c, %x count=1 graph(%x: f32[2]) {\n"
                              "    %0 = constant bool[] {0}\n"
                              "    %1 = if %0, %x graph(%y: f32[2]) {\n"
                              "      return %y\n"
                              "    } graph() {\n"
                              "      %0 = iota elem=f32 shape=[2]\n"
                              "      return %0\n"
                              "    }\n"
                              "    %2 = result %1\n"
                              "    return %0, %2\n"
                              "  }\n"
                              "  %1 = result %0\n"
                              "  return %1\n"
                              "}\n");
}

static void missing_values_are_seeded_by_name(void **state)
{
    const char *text = "graph() {\n %a = constant f32[40]\n %b = constant f32[40]\n return %a, %b\n}";
    Nodes first = parsed(*state, text)->outputs;
    Nodes second = parsed(*state, text)->outputs;
    assert_memory_equal(first.at[0]->value.blob->data, second.at[0]->value.blob->data, 160);
    assert_memory_not_equal(first.at[0]->value.blob->data, first.at[1]->value.blob->data, 160);
}

static void assert_refused(Arena *arena, const char *text, const char *message)
{
    Error err = {0};
    assert_false(graph_parse(graph_new(arena, &err), text));
    assert_error(&err, message);
}

static void bad_text_is_refused(void **state)
{
    static const char *const nodes[][2] = {
        {"%0 = frob %x", "there is no operation 'frob'"},
        {"%0 = input", "there is no operation 'input'"},
        {"%0 = neg %y", "%y is not defined"},
        {"%x = neg %x", "%x is defined twice"},
        {"%0 neg %x", "expected '=' before 'neg %x'"},
        {"%0 = add %x,", "expected '%' before the end of the line"},
        {"%0 = add %x", "add takes 2 operands"},
        {"%0 = neg %x colour=1", "there is no attribute 'colour'"},
        {"%0 = neg %x mean=yes", "expected 'true'"},
        {"%0 = neg %x )", "expected the end of the line"},
        {"%0 = cast %x elem=index", "there is no element type 'index'"},
        {"%0 = reshape %x shape=[3]", "cannot reshape"},
        {"%0 = reshape %x shape=[1,1,1,1,1,1,1,1,1,1,2]", "the list is past the limit"},
        {"%0 = softmax %x axis=99999999999999999999", "'99999999999999999999' is not a number of type i64"},
        {"%0 = constant u8[1] {256}", "'256' is not a number of type u8"},
        {"%0 = constant u64[1] {-1}", "'-1' is not a number of type u64"},
        {"%0 = constant f32[1] {1, 2}", "float32[1] cannot hold 2 values"},
        {"%0 = constant f32[65536,65536]", "the constants are past the limit"},
        {"%0 = fused %x", "expected 'graph'"},
        {"%0 = fused graph() { return %x }", "%x is not defined"},
        {"}", "expected a node or 'return'"},
    };
    for (int i = 0; i < COUNT_OF(nodes); i++)
        assert_refused(*state, arena_printf(*state, "// a comment\ngraph(%%x: f32[2]) {\n%s\nreturn\n}", nodes[i][0]),
                       arena_printf(*state, "line 3: %s", nodes[i][1]));
    assert_refused(*state, "", "line 1: expected 'graph' before the end of the text");
    assert_refused(*state, "graph() { return }\nmore", "line 2: expected the end of the text");
}

static void nesting_is_bounded(void **state)
{
    Capture text;
    FILE *out = capture_begin(&text);
    for (int i = 0; i < 100000; i++)
        fputs("graph() {\n%0 = fused ", out);
    assert_refused(*state, capture_end(&text, *state), "past the limit of 64");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(attributes_parse_back), ARENA_TEST(constants_parse_back),
        ARENA_TEST(bodies_parse_back),     ARENA_TEST(missing_values_are_seeded_by_name),
        ARENA_TEST(bad_text_is_refused),   ARENA_TEST(nesting_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
