/* Finds the tensors that -state and -output-slice name, and hands them to their passes. */
#include "tools/driver/state_flags.h"

#include "ir/support/text.h"
#include "passes/passes.h"

static int count_stars(const char *pattern)
{
    int count = 0;
    for (; *pattern; pattern++)
        count += *pattern == '*';
    return count;
}

static bool read_slice(const Binding *slice, int64_t *axis, int64_t *index, Error *err)
{
    Arena arena = {0};
    size_t length = strcspn(slice->text, ":");
    bool is_valid = slice->text[length] && parse_int(arena_strndup(&arena, slice->text, length), axis) &&
                    parse_int(slice->text + length + 1, index);
    arena_free(&arena);
    return is_valid ||
           fail(err, "-output-slice takes OUTPUT=AXIS:INDEX, as in logits=1:-1, not '%s=%s'", slice->name, slice->text);
}

bool check_state_flags(const StateOptions *options, Error *err)
{
    EACH (const Binding, pair, options->pairs)
        if (count_stars(pair->name) > 1 || count_stars(pair->name) != count_stars(pair->text))
            return fail(err, "-state takes one '*' on each side or none, not '%s=%s'", pair->name, pair->text);
    EACH (const Binding, slice, options->output_slices)
        if (!read_slice(slice, &(int64_t){0}, &(int64_t){0}, err))
            return false;
    return options->type == STATE_AS_GIVEN || options->pairs.len || options->stateful ||
           fail(err, "-state-type needs -state or -stateful");
}

/* The name of the input that goes with an output; NULL if the pair does not match that output. */
static const char *partner_name(Arena *arena, const Binding *pair, const char *output)
{
    const char *star = strchr(pair->name, '*');
    if (!star)
        return streq(pair->name, output) ? pair->text : NULL;
    size_t before = (size_t)(star - pair->name);
    size_t after = strlen(star + 1);
    size_t length = strlen(output);
    if (length < before + after || strncmp(output, pair->name, before) != 0 ||
        !streq(output + length - after, star + 1))
        return NULL;
    const char *other = strchr(pair->text, '*');
    return arena_printf(arena, "%.*s%.*s%s", (int)(other - pair->text), pair->text, (int)(length - before - after),
                        output + before, other + 1);
}

bool names_state_input(const StateOptions *options, const char *input)
{
    Arena arena = {0};
    bool is_named = false;
    EACH (const Binding, pair, options->pairs)
        is_named |= partner_name(&arena, &(Binding){pair->text, "*"}, input) != NULL;
    arena_free(&arena);
    return is_named;
}

static Strings input_names(const Graph *g)
{
    Strings names = {0};
    EACH (const Node, input, g->inputs)
        PUSH(g->arena, names, input->name);
    return names;
}

static int place_of(Strings names, const char *name)
{
    for (int i = 0; i < names.len; i++)
        if (streq(names.at[i], name))
            return i;
    return -1;
}

static bool refuse_name(Graph *g, const char *flag, const char *kind, const char *name, Strings names)
{
    enum { MAX_LISTED = 6 };
    fail(g->err, "%s: there is no %s '%s'", flag, kind, name);
    const char *list = "";
    for (int i = 0; i < names.len && i < MAX_LISTED; i++)
        list = arena_printf(g->arena, "%s%s'%s'", list, i ? ", " : "", names.at[i]);
    return fail_note(g->err, "the %ss are %s%s", kind, names.len ? list : "none",
                     names.len > MAX_LISTED ? ", ..." : "");
}

static bool add_pairs(Graph *g, const Binding *flag, StatePairs *pairs)
{
    Strings inputs = input_names(g);
    for (int output = 0; output < g->outputs.len; output++) {
        const char *name = partner_name(g->arena, flag, g->output_names.at[output]);
        if (!name)
            continue;
        int input = place_of(inputs, name);
        if (input < 0)
            return refuse_name(g, "-state", "input", name, inputs);
        for (int i = 0; i < pairs->len; i++)
            if (pairs->at[i].input == input)
                return fail(g->err, "-state: the input '%s' is named more than once", name);
        PUSH(g->arena, *pairs, (StatePair){output, input});
    }
    return true;
}

static bool apply_slice(Graph *g, const Binding *slice, StatePairs pairs)
{
    int output = place_of(g->output_names, slice->name);
    int64_t axis = 0;
    int64_t index = 0;
    if (output < 0)
        return refuse_name(g, "-output-slice", "output", slice->name, g->output_names);
    for (int i = 0; i < pairs.len; i++)
        if (pairs.at[i].output == output)
            return fail(g->err, "-output-slice: '%s' is a part of the state", slice->name);
    const Node *whole = g->outputs.at[output];
    if (!read_slice(slice, &axis, &index, g->err))
        return false;
    axis = checked_axis(g, axis, whole->type.rank);
    Dim length = dim_of(whole, axis);
    Dim position = index < 0 ? dim_add(length, index) : DIM(index);
    if (!g->err->failed && (!require_at_most(g, 0, position) || !require_at_most(g, dim_add(position, 1), length)))
        fail(g->err, "the index %" PRId64 " is out of range for %s", index, type_text(&whole->type).text);
    return (!g->err->failed && slice_output(g, output, (int)axis, position)) ||
           fail_within(g->err, "-output-slice of '%s'", slice->name);
}

const char *idle_state_flag(const Graph *g, const StateOptions *options)
{
    EACH (const char, name, g->output_names)
        if (strstr(name, STATE_OUTPUT_PREFIX) == name)
            return NULL;
    return options->stateful ? "-stateful does nothing, since this model has no TFLite variables that change. "
                               "To keep an output as an input of the next run, use -state OUTPUT=INPUT"
                             : NULL;
}

bool apply_state_flags(Graph *g, const StateOptions *options)
{
    StatePairs pairs = {0};
    if (!check_state_flags(options, g->err))
        return false;
    EACH (const Binding, flag, options->pairs) {
        int known = pairs.len;
        if (!add_pairs(g, flag, &pairs))
            return false;
        if (pairs.len == known)
            return refuse_name(g, "-state", "output", flag->name, g->output_names);
    }
    if (options->stateful && !add_pairs(g, &(Binding){STATE_OUTPUT_PREFIX "*", STATE_INPUT_PREFIX "*"}, &pairs))
        return false;
    EACH (const Binding, slice, options->output_slices)
        if (!apply_slice(g, slice, pairs))
            return false;
    return !pairs.len || keep_state(g, pairs, options->type == STATE_FLOAT16 ? F16 : F64);
}
