/* Makes a profile: every float tensor that the model file names becomes an output, and is observed for each sample. */
#include "tools/quantize/calibrate.h"

#include "tools/quantize/profile.h"
#include "tools/quantize/samples.h"

typedef struct Observer {
    Arena *arena;
    Profile profile;
    int first_output; /* the model's own come before */
} Observer;

/* For each node, by id, 1 + the axis that a layer sums over, or 0. The means along it serve to correct the bias. */
static int *summed_axes(const Graph *g)
{
    int *axes = NEW_ARRAY(g->arena, int, g->nodes.len);
    for (int i = g->nodes.len - 1; i >= 0; i--) {
        const Node *node = g->nodes.at[i];
        if (node->op == OP_CONV || node->op == OP_MATMUL)
            axes[node->in.at[0]->id] = node->in.at[0]->type.rank;
        else if (axes[i] && (node->op == OP_TRANSPOSE || node->op == OP_PAD))
            axes[node->in.at[0]->id] = node->op == OP_PAD ? axes[i] : 1 + (int)node->attrs.perm.at[axes[i] - 1];
    }
    return axes;
}

static void observe_named_tensors(Graph *g, const Listing *listing, Observer *o)
{
    enum { MAX_CHANNELS = 1 << 16 };
    const int *axes = summed_axes(g);
    o->first_output = g->outputs.len;
    EACH (const ListedTensor, tensor, listing->graphs.at[0]->tensors) {
        Node *node = tensor->node;
        if (!node || node->is_const_expr || node->type.elem != F32 || dim_max(count_of(node)) == 0)
            continue;
        Statistics *statistics = NEW(g->arena, Statistics);
        statistics->name = tensor->name;
        Dim channels = axes[node->id] ? dim_of(node, axes[node->id] - 1) : DIM(0);
        if (axes[node->id] && dim_is_fixed(channels) && dim_max(channels) <= MAX_CHANNELS) {
            statistics->axis = axes[node->id] - 1;
            statistics->channels = (int)dim_max(channels);
        }
        PUSH(g->arena, o->profile.tensors, statistics);
        graph_output(g, tensor->name, node);
    }
}

static void observe_sample(void *observer, const Tensor *outputs)
{
    const Observer *o = observer;
    for (int i = 0; i < o->profile.tensors.len; i++)
        if (type_fixed_count(&outputs[o->first_output + i].type))
            observe(o->arena, o->profile.tensors.at[i], &outputs[o->first_output + i]);
}

/* A tensor whose size varies may have been empty in every sample. */
static void drop_unobserved(Profile *profile)
{
    int kept = 0;
    EACH (Statistics, statistics, profile->tensors)
        if (statistics->samples)
            profile->tensors.at[kept++] = statistics;
    profile->tensors.len = kept;
}

/* One sample with a NaN leaves every tensor after it without a range. */
static bool has_some_range(const Graph *g, const Profile *profile)
{
    bool any_finite = false;
    EACH (const Statistics, statistics, profile->tensors)
        any_finite |= !statistics->has_non_finite;
    if (any_finite)
        return true;
    return fail(g->err, profile->tensors.len ? "a sample holds an infinity or a NaN, so no tensor has a range"
                                             : "the model computes no float32 tensor, so there is nothing to profile");
}

bool dump_profile(Outputs *outputs, const CompileOptions *compile, const InputOptions *inputs, const char *path,
                  Error *err)
{
    if (compile->quantize.profile)
        return fail(err, "-dump-profile observes the float model, so it does not go with -load-profile");
    Observer o = {.arena = outputs->arena};
    CompileOptions options = *compile;
    InputOptions files = *inputs;
    Listing listing = {0};
    FILE *out = output_open(outputs, path, err);
    Graph *g = out ? load_listed_graph(o.arena, &options, &files, &listing, err) : NULL;
    if (!g || !take_fingerprint(o.arena, options.model, &listing, &o.profile.model, err))
        return false;
    observe_named_tensors(g, &listing, &o);
    o.profile.samples = run_samples(g, &options, &files, observe_sample, &o);
    drop_unobserved(&o.profile);
    if (!o.profile.samples || !has_some_range(g, &o.profile))
        return false;
    write_profile(out, &o.profile);
    return true;
}
