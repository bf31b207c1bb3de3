/* Gathers nodes into regions that become one kernel each; ir/kernel/kernel.h says what a region may hold.
 *
 * Going backwards, a node that belongs to no region starts one, and grows it towards the inputs. It takes in a
 * computing node only if all its users are inside, so nothing is computed twice. Views cost nothing to repeat, so any
 * region may read through them. */
#include "ir/graph/window.h"
#include "passes/passes.h"

enum { MAX_MEMBERS = 48 }; /* a longer chain is cut, to bound the size of a tile's epilogue */

typedef struct Region {
    const Node *result;
    Nodes members; /* the computing nodes and the views between them, latest first */
    const Node *anchor;
    Nodes prologue; /* element-wise nodes that compute a reduction's operand */
    bool through_views;
    bool is_planar; /* a depthwise layer that reads and writes channels-first tensors as they lie */
} Region;

static bool contains(Nodes nodes, const Node *node)
{
    EACH (const Node, other, nodes)
        if (other == node)
            return true;
    return false;
}

/* A view that has each element of its operand once, and counts them in the same form. */
static bool keeps_elements(const Node *view)
{
    return op_info(view->op)->only_reorders && dim_equal(count_of(view), count_of(view->in.at[0]));
}

static bool only_reorders(const Region *r)
{
    EACH (const Node, member, r->members)
        if (!is_view(member))
            return false;
    return true;
}

/* How many of the node's uses are by members, other than the anchor, that take it element for element. */
static int uses_inside(const Region *r, const Node *node)
{
    int uses = 0;
    EACH (const Node, member, r->members)
        for (int i = 0; member != r->anchor && i < member->in.len; i++)
            uses += member->in.at[i] == node && dim_equal(count_of(node), count_of(member));
    return uses;
}

/* Whether the result can be stored through the region's reshapes and transposes in whole vectors. */
static bool stores_in_runs(const Region *r)
{
    Layout layout = layout_dense(count_of(r->result));
    EACH (const Node, view, r->members)
        if (view->op == OP_TRANSPOSE && !layout_transpose(&layout, shape_of(view), perm_inverse(view->attrs.perm)))
            return false;
    return r->is_planar || dim_equal(layout_run(&layout).stride, 1);
}

static bool may_join(const Region *r, const Node *node)
{
    if (uses_inside(r, node) != node->uses)
        return false;
    if (node->op == OP_CONCAT && only_reorders(r)) /* its parts are better written in place */
        return false;
    if (r->anchor && node->op == OP_MAP && is_byte(node->type.elem)) /* or its wider operand would be stored */
        return false;
    if (is_view(node))
        return keeps_elements(node) && (node->op == OP_RESHAPE || only_reorders(r));
    return (node->op == OP_MAP || (op_info(node->op)->takes_epilogue && !r->anchor)) && stores_in_runs(r);
}

/* The latest operand that may join: by then all of its users that can join have. */
static Node *next_member(const Region *r)
{
    Node *best = NULL;
    EACH (const Node, member, r->members)
        for (int i = 0; member != r->anchor && i < member->in.len; i++) {
            Node *operand = member->in.at[i];
            if ((!best || operand->id > best->id) && !contains(r->members, operand) && may_join(r, operand))
                best = operand;
        }
    return best;
}

static Region grow_as(Arena *arena, Node *result, bool is_planar)
{
    Region r = {.result = result, .through_views = true, .is_planar = is_planar};
    bool is_final = is_view(result) && !keeps_elements(result);
    for (Node *next = result; next && r.members.len < MAX_MEMBERS; next = is_final ? NULL : next_member(&r)) {
        PUSH(arena, r.members, next);
        r.anchor = op_info(next->op)->takes_epilogue ? next : r.anchor;
    }
    /* A view of something outside is read like any other view. */
    for (int i = r.members.len - 1; i > 0; i--) {
        if (!is_view(r.members.at[i]) || contains(r.members, r.members.at[i]->in.at[0]))
            continue;
        memmove((void *)&r.members.at[i], (void *)&r.members.at[i + 1], (size_t)(--r.members.len - i) * sizeof(Node *));
    }
    return r;
}

static bool makes_channels_last(const Node *node)
{
    int rank = node->type.rank;
    return node->op == OP_TRANSPOSE && rank > 2 && ints_equal(node->attrs.perm, perm_moving(rank, 1, rank - 1));
}

/* Whether the anchor suits the planar kernel, and all that the region reads is constant or channels-first. */
static bool stays_planar(const Region *r, const Node *transpose)
{
    const Node *conv = defined_by(r->anchor, OP_CONV);
    if (!conv || !shape_equal(shape_of(conv), shape_of(transpose->in.at[0])) || !conv_suits_planes(conv) ||
        conv->in.at[1]->op != OP_CONSTANT || !makes_channels_last(conv->in.at[0]))
        return false;
    EACH (const Node, member, r->members)
        EACH (const Node, operand, member->in)
            if (!contains(r->members, operand) && !operand->is_const_expr && !makes_channels_last(operand))
                return false;
    return true;
}

static Region grow(Arena *arena, Node *result)
{
    const Node *transpose = defined_by(result->op == OP_RESHAPE ? result->in.at[0] : result, OP_TRANSPOSE);
    int rank = transpose ? transpose->type.rank : 0;
    if (rank > 2 && ints_equal(transpose->attrs.perm, perm_moving(rank, rank - 1, 1))) {
        Region planar = grow_as(arena, result, true);
        if (stays_planar(&planar, transpose))
            return planar;
    }
    return grow_as(arena, result, false);
}

static bool chain_layout(const Node *node, Layout *layout, int depth)
{
    if (!is_view(node)) {
        *layout = layout_dense(count_of(node));
        return true;
    }
    return depth < MAX_MEMBERS && chain_layout(node->in.at[0], layout, depth + 1) && view_layout(node, layout);
}

bool view_chain_layout(const Node *node, Layout *layout)
{
    return chain_layout(node, layout, 0);
}

/* Whether the nodes read their operands in whole vectors, if those lie within rows of this length. */
static bool loads_in_rows(Nodes nodes, Dim row)
{
    EACH (const Node, node, nodes)
        EACH (const Node, operand, node->in) {
            Layout layout;
            if (node->op != OP_MAP || contains(nodes, operand))
                continue;
            if (!view_chain_layout(operand, &layout) || !layout_broadcast(&layout, shape_of(operand), shape_of(node)))
                return false;
            StridedAxis run = layout_run(&layout);
            if (dim_min(run.stride) < 0 || dim_max(run.stride) > 1 || !dim_is_multiple(run.size, row, NULL))
                return false;
        }
    return true;
}

/* The element-wise nodes before a reduction, such as the squares of a norm, which it can compute as it reads. Those
 * that can be another kernel's epilogue are left to it. */
static Nodes find_prologue(Arena *arena, const Node *anchor)
{
    Node *x = defined_by(anchor, OP_REDUCE) ? anchor->in.at[0] : NULL;
    if (!x || x->op != OP_MAP || x->uses > 1 || !anchor->attrs.axes.len || type_max_count(&x->type) == 0)
        return (Nodes){0};
    Ints axes = anchor->attrs.axes;
    int first = (int)axes.at[0], end = (int)axes.at[axes.len - 1] + 1;
    Dim inner = shape_product(shape_of(x), end, x->type.rank);
    Dim row = dim_equal(inner, 1) ? shape_product(shape_of(x), first, end) : inner; /* along which its vectors lie */
    Region before = grow(arena, x);
    return end - first == axes.len && !before.anchor && loads_in_rows(before.members, row) ? before.members
                                                                                           : (Nodes){0};
}

/* A few channels that an unpadded convolution can read at any strides. */
static bool is_image(const Node *conv, const Node *view, const Layout *layout)
{
    bool fits = conv->type.elem == F32 && conv->attrs.group == 1 && dim_max(dim_of(view, -1)) <= FEW_CHANNELS &&
                !conv_reads_padding(conv);
    for (int axis = 0; axis < view->type.rank; axis++)
        fits &= layout_axis_stride(layout, shape_of(view), axis, &(Dim){0});
    return fits;
}

/* Whether the user's kernel reads the view about as fast as it would a copy. */
static bool reads_through(const Node *user, int operand)
{
    const Node *view = user->in.at[operand];
    Layout layout;
    if (!is_view(view) || !view_chain_layout(view, &layout))
        return false;
    /* Only sizes change their form here. Without the view inside it, the concat can have its parts written in place. */
    if (user->op == OP_CONCAT && view->op == OP_RESHAPE && !keeps_elements(view))
        return false;
    if (layout_is_contiguous(&layout) || is_view(user))
        return true;
    StridedAxis run = layout_run(&layout);
    Dim stride;
    bool has_whole_rows = dim_equal(run.stride, 1) && dim_is_multiple(run.size, dim_of(view, -1), NULL);
    switch (user->op) {
    case OP_MAP: return (dim_min(run.stride) >= 0 && dim_max(run.stride) <= 1) || view->uses == 1;
    case OP_INTERPOLATE:
    case OP_REDUCE: return false;
    case OP_CONCAT: return dim_equal(run.stride, 1);
    case OP_CONV:
        if (operand == 0 && is_image(user, view, &layout))
            return true;
        return has_whole_rows;
    case OP_MATMUL:
        return layout_axis_stride(&layout, shape_of(view), view->type.rank - 1, &stride) &&
               layout_axis_stride(&layout, shape_of(view), view->type.rank - 2, &stride);
    default: return has_whole_rows;
    }
}

typedef struct Copier {
    const Region *region;
    Graph *body;
    Nodes operands; /* of the fused node */
    Map copies;
} Copier;

/* A single number goes into the code. */
static Node *as_splat(Graph *body, const Node *constant)
{
    Tensor wide = tensor_widen(body->arena, &constant->value);
    Attrs attrs = {.elem = constant->type.elem, .shape = shape_of(constant), .value = tensor_get(&wide, 0)};
    return graph_add(body, OP_SPLAT, NULL, 0, &attrs);
}

/* `inside` says whether the node is computed in the body, or is an input of it. */
static Node *copy(Copier *c, Node *node, bool inside)
{
    const void *key[] = {node, inside ? node : NULL};
    Node *known = map_find(&c->copies, (const void *)key, sizeof key);
    if (known)
        return known;
    Node *result = NULL;
    if (inside) {
        Node **in = NEW_ARRAY(c->copies.arena, Node *, node->in.len);
        for (int i = 0; i < node->in.len; i++) {
            Node *operand = node->in.at[i];
            bool viewed = c->region->through_views &&
                          (reads_through(node, i) || (c->region->is_planar && makes_channels_last(operand)));
            bool is_member = contains(c->region->prologue, operand) ||
                             (node != c->region->anchor && contains(c->region->members, operand));
            if (node->op == OP_MAP && operand->op == OP_CONSTANT && fixed_count(operand) == 1)
                in[i] = as_splat(c->body, operand);
            else
                in[i] = copy(c, operand, viewed || is_member);
        }
        result = op_like(c->body, node, in);
        result->origins = node->origins;
    } else {
        result = graph_input(c->body, NULL, node->type);
        PUSH(c->body->arena, c->operands, node);
    }
    *map_slot(&c->copies, (const void *)key, sizeof key) = result;
    return result;
}

/* NULL if there is nothing to fuse, or the layouts do not work out. */
static Node *build(Graph *g, const Region *r, Arena *scratch)
{
    Copier c = {.region = r, .body = graph_new_fused_body(g), .copies = {.arena = scratch}};
    graph_output(c.body, NULL, copy(&c, (Node *)r->result, true));
    if (c.body->nodes.len == c.body->inputs.len + 1)
        return NULL;
    EACH (const Node, member, r->members)
        if (member != r->anchor)
            graph_inherit(g, member);
    EACH (const Node, member, r->prologue)
        graph_inherit(g, member);
    if (r->anchor)
        graph_inherit(g, r->anchor);
    Node *fused = graph_add_bodies(g, OP_FUSED, c.operands, &(Attrs){0}, c.body, NULL);
    return g->err->failed || kernel_open(scratch, fused, NULL) ? fused : NULL;
}

typedef struct Plan {
    Arena arena;
    bool views_only;
    Map regions; /* by result */
} Plan;

static bool starts_region(const Plan *plan, const Node *node)
{
    if (!plan->views_only)
        return node->op == OP_MAP || is_view(node) || op_info(node->op)->takes_epilogue;
    return is_view(node) && node->op != OP_RESHAPE; /* a reshape on its own needs no kernel */
}

static void plan_regions(Plan *plan, const Graph *g)
{
    bool *taken = NEW_ARRAY(&plan->arena, bool, g->nodes.len);
    for (int i = g->nodes.len - 1; i >= 0; i--) {
        Node *node = g->nodes.at[i];
        for (int j = 0; j < 2 && node->op != OP_FUSED && node->bodies[j]; j++)
            plan_regions(plan, node->bodies[j]);
        if (taken[i] || !starts_region(plan, node))
            continue;
        Region r = plan->views_only ? (Region){.result = node, .through_views = true} : grow(&plan->arena, node);
        if (only_reorders(&r) != plan->views_only)
            continue;
        r.prologue = find_prologue(&plan->arena, r.anchor);
        EACH (const Node, member, r.members)
            taken[member->id] = true;
        EACH (const Node, member, r.prologue)
            taken[member->id] = true;
        for (const Node *view = node; plan->views_only && reads_through(view, 0); view = view->in.at[0])
            taken[view->in.at[0]->id] |= view->in.at[0]->uses == 1;
        *map_slot(&plan->regions, (const void *)&node, sizeof(Node *)) = arena_copy(&plan->arena, &r, sizeof r);
    }
}

static Node *fuse_region(Graph *g, const Node *node, void *context)
{
    Plan *plan = context;
    Region *r = map_find(&plan->regions, (const void *)&node, sizeof(Node *));
    if (!r)
        return NULL;
    Arena scratch = {0};
    Node *fused = build(g, r, &scratch);
    r->through_views = false;
    fused = fused ? fused : build(g, r, &scratch);
    arena_free(&scratch);
    return fused;
}

static bool fuse_regions(Graph *g, bool views_only)
{
    Plan plan = {.views_only = views_only, .regions = {.arena = &plan.arena}};
    graph_remove_dead(g);
    plan_regions(&plan, g);
    bool changed = graph_rewrite(g, fuse_region, &plan);
    arena_free(&plan.arena);
    return changed;
}

/* Chains of views that no kernel reads through are left for last, and become one copy each. */
bool fuse(Graph *g)
{
    bool changed = fuse_regions(g, false);
    return fuse_regions(g, true) || changed;
}
