/* Lists of integers, and shapes. */
#include "ir/shape.h"

#include "ir/support/text.h"

void ints_push(Ints *list, int64_t value)
{
    assert(list->len < MAX_RANK);
    list->at[list->len++] = value;
}

Ints ints_filled(int len, int64_t value)
{
    Ints list = {0};
    while (list.len < len)
        ints_push(&list, value);
    return list;
}

Ints ints_iota(int len)
{
    Ints list = {0};
    while (list.len < len)
        ints_push(&list, list.len);
    return list;
}

bool ints_equal(Ints a, Ints b)
{
    return a.len == b.len && memcmp(a.at, b.at, (size_t)a.len * sizeof a.at[0]) == 0;
}

bool ints_contain(Ints list, int64_t value)
{
    for (int i = 0; i < list.len; i++)
        if (list.at[i] == value)
            return true;
    return false;
}

int64_t ints_product(Ints list, int begin, int end)
{
    int64_t product = 1;
    for (int i = begin; i < end; i++)
        product = sat_mul(product, list.at[i]);
    return product;
}

bool ints_within(const char *name, Ints list, int len, int64_t low, int64_t high, Error *err)
{
    if (list.len != len)
        return fail(err, "%s has %d values where %d are needed", name, list.len, len);
    for (int i = 0; i < len; i++)
        if (list.at[i] < low || list.at[i] > high)
            return fail(err, "%s [%s] is out of range: the limits are %" PRId64 " and %" PRId64, name,
                        ints_text(list, ", ").text, low, high);
    return true;
}

Ints ints_permute(Ints list, Ints perm)
{
    Ints result = {0};
    for (int i = 0; i < perm.len; i++)
        ints_push(&result, list.at[perm.at[i]]);
    return result;
}

Ints perm_inverse(Ints perm)
{
    Ints inverse = {.len = perm.len};
    for (int i = 0; i < perm.len; i++)
        inverse.at[perm.at[i]] = i;
    return inverse;
}

Ints perm_moving(int rank, int from, int to)
{
    Ints perm = {0};
    for (int i = 0, next = 0; i < rank; i++) {
        next += next == from;
        ints_push(&perm, i == to ? from : next++);
    }
    return perm;
}

Shape shape_of_ints(Ints sizes)
{
    Shape shape = {0};
    for (int i = 0; i < sizes.len; i++)
        shape_push(&shape, sizes.at[i]);
    return shape;
}

void shape_push_dim(Shape *shape, Dim size)
{
    assert(shape->len < MAX_RANK);
    shape->at[shape->len++] = size;
}

Shape shape_filled(int len, int64_t size)
{
    return shape_of_ints(ints_filled(len, size));
}

bool shape_equal(Shape a, Shape b)
{
    bool equal = a.len == b.len;
    for (int i = 0; equal && i < a.len; i++)
        equal = dim_equal(a.at[i], b.at[i]);
    return equal;
}

bool shape_is_fixed(Shape shape)
{
    for (int i = 0; i < shape.len; i++)
        if (!dim_is_fixed(shape.at[i]))
            return false;
    return true;
}

Dim shape_product(Shape shape, int begin, int end)
{
    Dim product = DIM(1);
    for (int i = begin; i < end; i++)
        product = dim_mul(product, shape.at[i]);
    return product;
}

Dim shape_count(Shape shape)
{
    return shape_product(shape, 0, shape.len);
}

Shape shape_permute(Shape shape, Ints perm)
{
    Shape result = {0};
    for (int i = 0; i < perm.len; i++)
        shape_push(&result, shape.at[perm.at[i]]);
    return result;
}

Shape shape_between(Shape shape, int begin, int end)
{
    Shape part = {0};
    for (int i = begin; i < end && i < shape.len; i++)
        shape_push(&part, shape.at[i]);
    return part;
}

Shape shapes_joined(Shape first, Shape second)
{
    for (int i = 0; i < second.len; i++)
        shape_push(&first, second.at[i]);
    return first;
}

Shape shape_around(Shape shape, int64_t axis)
{
    return SHAPE(shape_product(shape, 0, (int)axis), shape.at[axis], shape_product(shape, (int)axis + 1, shape.len));
}

static Ints for_each_axis(Shape shape, int64_t (*number)(Dim))
{
    Ints result = {0};
    for (int i = 0; i < shape.len; i++)
        ints_push(&result, number(shape.at[i]));
    return result;
}

Ints shape_fixed(Shape shape)
{
    return for_each_axis(shape, dim_fixed);
}

Ints shape_min(Shape shape)
{
    return for_each_axis(shape, dim_min);
}

Ints shape_max(Shape shape)
{
    return for_each_axis(shape, dim_max);
}

Ints shape_typical(Shape shape)
{
    return for_each_axis(shape, dim_typical);
}

Ints shape_evaluate(Shape shape, const int64_t *sizes)
{
    Ints result = {0};
    for (int i = 0; i < shape.len; i++)
        ints_push(&result, dim_evaluate(shape.at[i], sizes));
    return result;
}

void shape_print(FILE *out, Shape shape, const char *separator)
{
    for (int i = 0; i < shape.len; i++) {
        fputs(i ? separator : "", out);
        dim_print(out, shape.at[i]);
    }
}

ShortText dims_text(Shape shape, const char *separator)
{
    Arena arena = {0};
    Capture capture;
    shape_print(capture_begin(&capture), shape, separator);
    ShortText result;
    snprintf(result.text, sizeof result.text, "%s", capture_end(&capture, &arena));
    arena_free(&arena);
    return result;
}

ShortText dim_text(Dim d)
{
    return dims_text(SHAPE(d), "");
}

ShortText ints_text(Ints list, const char *separator)
{
    return dims_text(shape_of_ints(list), separator);
}

ShortText shape_as_text(Shape shape)
{
    if (shape_is_fixed(shape))
        return shape.len ? dims_text(shape, "x") : (ShortText){"scalar"};
    ShortText result;
    snprintf(result.text, sizeof result.text, "[%.*s]", 24 * MAX_RANK, dims_text(shape, ", ").text);
    return result;
}
