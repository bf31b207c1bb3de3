/* Short lists with an entry for each axis: Ints for plain numbers, and Shape for sizes that may vary at run time. */
#ifndef NNCC_IR_SHAPE_H
#define NNCC_IR_SHAPE_H

#include "ir/dim/dim.h"
#include "ir/support/limits.h"

/* A permutation, a set of axes, a window's strides. Entries past len are zero. */
typedef struct Ints {
    int len;
    int64_t at[MAX_RANK];
} Ints;

#define INTS(...) ((Ints){.len = (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), .at = {__VA_ARGS__}})

void ints_push(Ints *list, int64_t value);
Ints ints_filled(int len, int64_t value);
Ints ints_iota(int len); /* 0, 1, 2, ... */
bool ints_equal(Ints a, Ints b);
bool ints_contain(Ints list, int64_t value);
int64_t ints_product(Ints list, int begin, int end);
/* Fails, calling the list by its name, unless it has len values from low to high. */
bool ints_within(const char *name, Ints list, int len, int64_t low, int64_t high, Error *err);
/* result[i] = list[perm[i]] */
Ints ints_permute(Ints list, Ints perm);
Ints perm_inverse(Ints perm);
/* The permutation that takes axis `from` to position `to` and keeps the order of the others. */
Ints perm_moving(int rank, int from, int to);

/* Entries past len are zero. */
typedef struct Shape {
    int len;
    Dim at[MAX_RANK];
} Shape;

/* One to six sizes, each an integer or a Dim: SHAPE(batch, 3, height, width). */
#define SHAPE(...) SHAPE_OF_FIRST(SEVENTH(__VA_ARGS__, 6, 5, 4, 3, 2, 1, 0), __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define SEVENTH(a, b, c, d, e, f, seventh, ...) seventh
#define SHAPE_OF_FIRST(len, a, b, c, d, e, f, ...) ((Shape){len, {DIM(a), DIM(b), DIM(c), DIM(d), DIM(e), DIM(f)}})

Shape shape_of_ints(Ints sizes);

static inline Shape shape_itself(Shape shape)
{
    return shape;
}

/* An Ints or a Shape, as a Shape. */
#define AS_SHAPE(...) _Generic((__VA_ARGS__), Shape: shape_itself, Ints: shape_of_ints)(__VA_ARGS__)

#define shape_push(shape, size) shape_push_dim(shape, DIM(size))
void shape_push_dim(Shape *shape, Dim size);
Shape shape_filled(int len, int64_t size);
bool shape_equal(Shape a, Shape b);
bool shape_is_fixed(Shape shape);
Dim shape_product(Shape shape, int begin, int end);
Dim shape_count(Shape shape); /* the product of all */
Shape shape_permute(Shape shape, Ints perm);
/* Axes `begin` up to `end`, as far as the shape has them. */
Shape shape_between(Shape shape, int begin, int end);
#define shape_joined(first, second) shapes_joined(AS_SHAPE(first), AS_SHAPE(second))
Shape shapes_joined(Shape first, Shape second);
/* As [before, the axis, after]. */
Shape shape_around(Shape shape, int64_t axis);

/* Axis by axis, as dim_fixed, dim_min, dim_max, dim_typical and dim_evaluate. */
Ints shape_fixed(Shape shape);
Ints shape_min(Shape shape);
Ints shape_max(Shape shape);
Ints shape_typical(Shape shape);
Ints shape_evaluate(Shape shape, const int64_t *sizes);

/* Text for messages, cut short if need be. It lasts to the end of the full expression:
 * fail(err, "%s", shape_text(s).text). */
typedef struct ShortText {
    char text[32 + 24 * MAX_RANK];
} ShortText;

ShortText dim_text(Dim d);
ShortText ints_text(Ints list, const char *separator);
ShortText dims_text(Shape shape, const char *separator);
/* 1x3x224x224, [N, 3, 224, 224] if it varies, or "scalar" */
#define shape_text(...) shape_as_text(AS_SHAPE(__VA_ARGS__))
ShortText shape_as_text(Shape shape);
/* All of it, however long. */
void shape_print(FILE *out, Shape shape, const char *separator);

#endif
