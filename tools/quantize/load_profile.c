/* Checks the flags of quantisation against a model, and finds the nodes that its profile speaks of. */
#include "tools/quantize/load_profile.h"

#include <strings.h>

#include "frontend/frontend.h"
#include "ir/support/text.h"
#include "tools/quantize/profile.h"

#define AT(member) offsetof(QuantizeOptions, member)

const Flag quantize_flags[] = {
    {"load-profile", FLAG_TEXT, AT(profile), "FILE", "quantise to int8, by a profile from nncc-run -dump-profile", 0},
    {"calibration", FLAG_CHOICE, AT(calibration), "minmax|histogram",
     "keep each range whole (the default), or clip it for the least error", 0},
    {"convert-placeholders", FLAG_SWITCH, AT(convert_placeholders), NULL, "make the inputs and outputs int8 too", 0},
    {"keep-original-precision-for-nodes", FLAG_LIST, AT(kept), "A,B", "kinds or names of nodes that stay float", 0},
    {0},
};

bool check_quantize_flags(const QuantizeOptions *options, Error *err)
{
    if (options->profile || (!options->convert_placeholders && !options->kept.len))
        return true;
    fail(err, "%s needs a profile", options->kept.len ? "-keep-original-precision-for-nodes" : "-convert-placeholders");
    return fail_note(err, "make one with nncc-run -dump-profile=FILE, and add -load-profile=FILE");
}

/* A script may name kinds that this model lacks, but any other word is a slip that would pass unseen. */
static bool check_word(Arena *arena, const char *word, const ListedGraph *graph, Error *err)
{
    enum { MAX_EDITS = 2 };
    Strings words = {0};
    EACH (const ListedOp, op, graph->ops) {
        if (names_node(word, &(Origin){op->name, op->op_type}))
            return true;
        PUSH(arena, words, op->name);
    }
    Strings kinds = glow_kind_names(arena);
    EACH (const char, kind, kinds)
        PUSH(arena, words, kind);
    OperatorRows rows = list_onnx_operators(arena);
    for (int i = 0; i < rows.len; i++)
        PUSH(arena, words, rows.at[i].name);
    const char *nearest = NULL;
    for (int i = 0; i < words.len; i++) {
        if (i >= graph->ops.len && strcasecmp(word, words.at[i]) == 0)
            return true;
        if (edit_distance(word, words.at[i]) < (nearest ? edit_distance(word, nearest) : MAX_EDITS + 1))
            nearest = words.at[i];
    }
    fail(err, "-keep-original-precision-for-nodes: '%s' is neither a kind of node nor the name of one", word);
    return nearest ? fail_note(err, "did you mean '%s'?", nearest) : fail_note(err, "-analyze lists the nodes");
}

bool load_profile(Graph *g, const char *model_path, const Listing *listing, const QuantizeOptions *options,
                  ProfiledNodes *profiled)
{
    Fingerprint model;
    Profile profile;
    if (!take_fingerprint(g->arena, model_path, listing, &model, g->err) ||
        !read_profile(g->arena, options->profile, &model, &profile, g->err))
        return false;
    EACH (const char, word, options->kept)
        if (!check_word(g->arena, word, listing->graphs.at[0], g->err))
            return false;

    Map by_name = {.arena = g->arena};
    EACH (Statistics, statistics, profile.tensors)
        map_put(&by_name, statistics->name, statistics);
    *profiled = (ProfiledNodes){0};
    EACH (const ListedTensor, tensor, listing->graphs.at[0]->tensors) {
        const Statistics *statistics = map_get(&by_name, tensor->name);
        if (statistics && !statistics->has_non_finite && tensor->node && tensor->node->type.elem == F32)
            PUSH(g->arena, *profiled, (ProfiledNode){tensor->node, statistics});
    }
    return true;
}
