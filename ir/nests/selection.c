/* The nests that choose elements by their values: compaction, and non-maximum suppression.
 *
 *     for image, class:
 *         make a heap of the candidates
 *         while it has any, and fewer than the limit are kept:
 *             pop the next best, one for each lane
 *             for each kept box:  overlap = max(overlap, IoU(box, lanes))
 *             for each lane:  if its overlap is small enough, keep it, and raise the other lanes' overlaps by it
 *
 * The heap sorts only as far as boxes are wanted. It shrinks towards the end of the result's line, while the list of
 * kept boxes grows from the start. */
#include "ir/graph/selection.h"
#include "ir/nests/heap.h"

void nest_compact(Kernel *k)
{
    Builder *b = k->b;
    Dim count = dim_of(k->anchor, 0);
    Expr *found = ex_local(b, "found", ix(b, 0));
    FOR (b, i, type_count(&k->in[0].type)) {
        IF (b, ex_and(b, operand_load(b, &k->in[0], i, SCALAR), ex_lt(b, found, ix(b, count)))) {
            kernel_store(k, ix_assume(b, ex_let(b, found), count), ex_convert(b, i, I64), SCALAR);
            st_set(b, found, ix_plus(b, found, 1));
        }
    }
    FOR_RANGE (b, rest, ex_let(b, found), ix(b, count))
        kernel_store(k, ix_assume(b, rest, count), ex_int(b, I64, 0), SCALAR);
}

enum { AXES = 2, COORDINATES = 2 * AXES };

/* One box, or one in each lane. */
typedef struct Box {
    Expr *at[COORDINATES];
} Box;

static Expr *area_of(Builder *b, Box box)
{
    Expr *height = ex_sub(b, box.at[AXES], box.at[0]);
    return ex_mul(b, height, ex_sub(b, box.at[AXES + 1], box.at[1]));
}

static Expr *intersection_over_union(Builder *b, Box one, Box many, Expr *their_areas)
{
    Expr *sides[AXES];
    for (int i = 0; i < AXES; i++) {
        Expr *high = ex_min(b, many.at[AXES + i], one.at[AXES + i]);
        Expr *side = ex_sub(b, high, ex_max(b, many.at[i], one.at[i]));
        sides[i] = ex_max(b, side, ex_like(b, side, 0));
    }
    Expr *shared = ex_mul(b, sides[0], sides[1]);
    Expr *ratio = ex_div(b, shared, ex_sub(b, ex_add(b, their_areas, area_of(b, one)), shared));
    Expr *zero = ex_like(b, ratio, 0);
    return ex_select(b, ex_lt(b, zero, shared), ratio, zero);
}

typedef struct Suppressor {
    Kernel *k;
    Heap heap, kept_list;
    Expr *image, *threshold, *limit;
    Expr *left, *kept; /* locals: how many the heap and the list hold */
} Suppressor;

static Box load_box(const Suppressor *s, Expr *position)
{
    Builder *b = s->k->b;
    Expr *row = ix_madd(b, s->image, dim_of(s->k->anchor, 2), position);
    Box box;
    for (int i = 0; i < COORDINATES; i++)
        box.at[i] = operand_load(b, &s->k->in[SUPPRESS_BOXES], ix_madd(b, row, COORDINATES, ix(b, i)), SCALAR);
    return box;
}

static Box load_boxes(const Suppressor *s, Expr *const *positions, int lanes)
{
    Expr *parts[COORDINATES][MAX_LANES];
    for (int lane = 0; lane < lanes; lane++) {
        Box box = load_box(s, positions[lane]);
        for (int i = 0; i < COORDINATES; i++)
            parts[i][lane] = box.at[i];
    }
    Box boxes;
    for (int i = 0; i < COORDINATES; i++)
        boxes.at[i] = ex_join(s->k->b, parts[i], lanes);
    return boxes;
}

static void heap_candidates(const Suppressor *s)
{
    Builder *b = s->k->b;
    Dim boxes = dim_of(s->k->anchor, 2);
    FOR (b, i, boxes) {
        IF (b, operand_load(b, &s->k->in[SUPPRESS_CANDIDATES], ix_madd(b, s->heap.line, boxes, i), SCALAR)) {
            heap_set(&s->heap, ex_let(b, s->left), i);
            st_set(b, s->left, ix_plus(b, s->left, 1));
        }
    }
    Expr *size = ex_let(b, s->left);
    Expr *parents = ix_div(b, ix_assume(b, size, dim_add(boxes, 1)), 2);
    FOR_RANGE (b, i, ix(b, 0), parents) {
        Expr *slot = ex_let(b, ex_sub(b, ix_plus(b, parents, -1), i));
        heap_sift(&s->heap, slot, heap_get(&s->heap, slot), size);
    }
}

static void judge_next_best(const Suppressor *s, int lanes)
{
    Builder *b = s->k->b;
    Expr *size = ex_let(b, s->left);
    Expr *taken = ex_min(b, size, ix(b, lanes));
    FOR_RANGE (b, i, ix(b, 0), taken)
        heap_pop(&s->heap, ex_let(b, ex_sub(b, ix_plus(b, size, -1), i)));
    Expr *rest = ex_let(b, ex_sub(b, size, taken));
    st_set(b, s->left, rest);

    Expr *positions[MAX_LANES];
    for (int lane = 0; lane < lanes; lane++)
        positions[lane] = heap_get(&s->heap, ex_max(b, ix_plus(b, size, -1 - lane), rest));
    Box boxes = load_boxes(s, positions, lanes);
    Expr *areas = area_of(b, boxes);
    Expr *overlap = ex_local(b, "overlap", ex_splat(b, s->threshold, lanes));
    FOR_RANGE (b, i, ix(b, 0), ex_let(b, s->kept)) {
        Box kept = load_box(s, heap_get(&s->kept_list, i));
        st_set(b, overlap, ex_max(b, overlap, intersection_over_union(b, kept, boxes, areas)));
    }
    for (int lane = 0; lane < lanes; lane++) {
        Expr *is_wanted = ex_lt(b, ix(b, lane), taken);
        is_wanted = ex_and(b, is_wanted, ex_lt(b, s->kept, s->limit));
        Expr *is_covered = ex_lt(b, s->threshold, ex_lanes(b, ex_let(b, overlap), lane, 1));
        IF (b, ex_and(b, is_wanted, ex_not(b, is_covered))) {
            heap_set(&s->kept_list, ex_let(b, s->kept), positions[lane]);
            st_set(b, s->kept, ix_plus(b, s->kept, 1));
            if (lane + 1 < lanes)
                st_set(b, overlap,
                       ex_max(b, overlap, intersection_over_union(b, load_box(s, positions[lane]), boxes, areas)));
        }
    }
}

static Expr *goes_on(const Suppressor *s)
{
    Builder *b = s->k->b;
    Expr *has_any = ex_lt(b, ix(b, 0), s->left);
    return ex_and(b, has_any, ex_lt(b, s->kept, s->limit));
}

void nest_suppress(Kernel *k)
{
    Builder *b = k->b;
    Shape shape = shape_of(k->anchor);
    PARALLEL_FOR (k, line, shape_product(shape, 0, 2)) {
        Suppressor s = {k, {k, line, .largest_is_best = true, .best_on_top = true, .from_end = true}, {k, line}};
        s.image = ix_div(b, line, shape.at[1]);
        s.threshold = operand_load(b, &k->in[SUPPRESS_THRESHOLD], ix(b, 0), SCALAR);
        Expr *limit = ex_max(b, operand_load(b, &k->in[SUPPRESS_LIMIT], ix(b, 0), SCALAR), ex_int(b, I64, 0));
        s.limit = ex_convert(b, ex_min(b, limit, ex_size(b, I64, shape.at[2])), INDEX);
        s.left = ex_local(b, "left", ix(b, 0));
        s.kept = ex_local(b, "kept", ix(b, 0));
        heap_candidates(&s);
        Expr *going = ex_local(b, "going", goes_on(&s));
        WHILE (b, going) {
            judge_next_best(&s, lanes_for(dim_max(shape.at[2]), k->lanes));
            st_set(b, going, goes_on(&s));
        }
        FOR_RANGE (b, i, ex_let(b, s.kept), ix(b, shape.at[2]))
            heap_set(&s.kept_list, i, ix(b, -1));
    }
}
