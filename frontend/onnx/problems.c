/* Collects what is wrong with a model, and puts it all into one message with the ways out. */
#include "frontend/onnx/importer.h"
#include "ir/support/text.h"

/* So that the message stays within its buffer, and short enough to read. */
enum { MAX_KINDS = 20, FEW_KINDS = 6, MAX_NAMES = 5, MAX_NOTES = 6, MAX_CUTS = 16 };

/* Nodes of one operator with the same problem. */
typedef struct Kind {
    const Outcome *first;
    Strings names;
} Kind;

typedef LIST(Kind *) Kinds;

void record_problem(Importer *im, Outcome *outcome)
{
    outcome->problem = arena_printf(im->arena, "%s", im->err->message);
    outcome->note = im->err->note[0] ? arena_printf(im->arena, "%s", im->err->note) : NULL;
    PUSH(im->arena, im->problems, outcome);
    error_clear(im->err);
}

static const char *op_type_of(const Outcome *outcome)
{
    return outcome->node && outcome->node->proto->op_type ? outcome->node->proto->op_type : "";
}

static Kinds group_problems(Importer *im)
{
    Kinds kinds = {0};
    Map known = {.arena = im->arena};
    EACH (const Outcome, outcome, im->problems) {
        const char *key = arena_printf(im->arena, "%.100s %s", op_type_of(outcome), outcome->problem);
        Kind *kind = map_get(&known, key);
        if (!kind) {
            kind = NEW(im->arena, Kind);
            kind->first = outcome;
            map_put(&known, key, kind);
            PUSH(im->arena, kinds, kind);
        }
        if (outcome->node)
            PUSH(im->arena, kind->names, outcome->node->name);
    }
    return kinds;
}

static void print_kind(FILE *out, const Kind *kind, int most_names)
{
    for (int i = 0; i < kind->names.len && i < most_names; i++)
        fprintf(out, "%s'%.200s'", i ? ", " : kind->names.len > 1 ? "nodes " : "node ", kind->names.at[i]);
    if (kind->names.len > most_names)
        fprintf(out, " and %d more", kind->names.len - most_names);
    if (kind->names.len)
        fprintf(out, " (%.100s): ", op_type_of(kind->first));
    fputs(kind->first->problem, out);
}

static void add_once(Arena *arena, Strings *list, const char *text, int most)
{
    EACH (const char, known, *list)
        if (streq(known, text))
            return;
    if (list->len < most)
        PUSH(arena, *list, text);
}

static const char *joined(Arena *arena, Strings list, const char *separator)
{
    const char *text = "";
    for (int i = 0; i < list.len; i++)
        text = arena_printf(arena, "%s%s%s", text, i ? separator : "", list.at[i]);
    return text;
}

static void add_cut(Importer *im, Strings *cuts, const char *name)
{
    const Node *x = lookup_value(im, name);
    if (x && !x->is_const_expr && x->op != OP_INPUT && !strchr(name, ','))
        add_once(im->arena, cuts, name, MAX_CUTS);
}

/* The last tensors that could be computed: the outputs that were, and what the nodes that were not would read. */
static const char *cutting_note(Importer *im, const Onnx__GraphProto *graph, Strings outputs)
{
    Strings cuts = {0};
    EACH (const char, name, outputs)
        add_cut(im, &cuts, name);
    for (size_t i = 0; i < graph->n_node; i++) {
        const Outcome *outcome = map_find(&im->outcomes, (const void *)&graph->node[i], sizeof(void *));
        for (size_t j = 0; outcome && outcome->macs < 0 && j < graph->node[i]->n_input; j++)
            add_cut(im, &cuts, decode_name(im->decoder, graph->node[i]->input[j]));
    }
    if (!cuts.len)
        return NULL;
    const char *flag = arena_printf(im->arena, "-outputs=%s", joined(im->arena, cuts, ","));
    return arena_printf(im->arena, "compile the part of the graph before that with %s", shell_word(im->arena, flag));
}

bool report_problems(Importer *im, const Onnx__GraphProto *graph, Strings outputs)
{
    Kinds kinds = group_problems(im);
    const char *cut = cutting_note(im, graph, outputs);
    Strings notes = {0};
    Capture capture;
    FILE *out = capture_begin(&capture);
    if (kinds.len > 1)
        fprintf(out, "there are %d problems:", kinds.len);
    for (int i = 0; i < kinds.len && i < MAX_KINDS; i++) {
        const Outcome *first = kinds.at[i]->first;
        fputs(kinds.len > 1 ? "\n  " : "", out);
        print_kind(out, kinds.at[i], kinds.len > FEW_KINDS ? 1 : MAX_NAMES);
        if (first->note)
            add_once(im->arena, &notes, first->unsupported && cut ? cut : first->note, MAX_NOTES);
    }
    if (kinds.len > MAX_KINDS)
        fprintf(out, "\n  and %d more, which -check lists", kinds.len - MAX_KINDS);
    fail(im->err, "%s", capture_end(&capture, im->arena));
    return fail_note(im->err, "%s", joined(im->arena, notes, "; "));
}
