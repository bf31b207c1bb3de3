/* Collects what is wrong with an ONNX model, and finds where its graph could be cut. */
#include "frontend/problems.h"
#include "frontend/onnx/importer.h"

void record_problem(Importer *im, Outcome *outcome)
{
    outcome->problem = arena_printf(im->arena, "%s", im->err->message);
    outcome->note = kept_note(im->arena, im->err);
    PUSH(im->arena, im->problems, outcome);
    error_clear(im->err);
}

ListedOp *listed_problem(Arena *arena, const Outcome *outcome)
{
    ListedOp op = {.macs = -1, .problem = outcome->problem, .note = outcome->note};
    if (outcome->node) {
        op.name = outcome->node->name;
        op.op_type = outcome->node->proto->op_type ? outcome->node->proto->op_type : "";
    }
    return arena_copy(arena, &op, sizeof op);
}

/* What no output can be made of: a node that was not imported, or one that gives a sequence or an empty optional. */
static bool is_past_the_cut(const Outcome *outcome)
{
    bool gives_tensors = true;
    for (int i = 0; i < outcome->node->outputs; i++)
        gives_tensors &= outcome->node->out[i] || !outcome->node->proto->output[i].len;
    return outcome->macs < 0 || !gives_tensors;
}

/* The last tensors that could be computed: the outputs that were, and what the nodes past the cut would read. */
static Strings find_cuts(Importer *im, const Onnx__GraphProto *graph, Strings outputs)
{
    Strings names = outputs;
    names.capacity = names.len; /* so that the caller's list stays as it is */
    for (size_t i = 0; i < graph->n_node; i++) {
        const Outcome *outcome = map_find(&im->outcomes, (const void *)&graph->node[i], sizeof(void *));
        if (outcome && is_past_the_cut(outcome))
            add_needs(im, graph->node[i], 0, &names);
    }
    Strings cuts = {0};
    EACH (const char, name, names)
        add_cut(im->arena, &cuts, name, lookup_value(im, name));
    return cuts;
}

bool report_problems(Importer *im, const Onnx__GraphProto *graph, Strings outputs)
{
    const char *cut = cutting_note(im->arena, find_cuts(im, graph, outputs));
    ListedOps problems = {0};
    EACH (Outcome, outcome, im->problems) {
        outcome->note = outcome->unsupported ? cut : outcome->note;
        PUSH(im->arena, problems, listed_problem(im->arena, outcome));
    }
    return fail_with_problems(im->arena, problems, im->err);
}
