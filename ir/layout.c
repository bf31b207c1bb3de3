/* Layouts are cut along a shape's axes, changed axis by axis, and joined again. */
#include "ir/layout.h"

/* Fails if there is no room. */
static bool append(Layout *layout, StridedAxis axis)
{
    if (dim_equal(axis.size, 1))
        return true;
    StridedAxis *last = layout->len ? &layout->at[layout->len - 1] : NULL;
    if (last && dim_equal(last->stride, dim_mul(axis.size, axis.stride))) {
        *last = (StridedAxis){dim_mul(last->size, axis.size), axis.stride};
        return true;
    }
    if (layout->len == MAX_STRIDED_AXES)
        return false;
    layout->at[layout->len++] = axis;
    return true;
}

static bool append_all(Layout *layout, const Layout *part)
{
    for (int i = 0; i < part->len; i++)
        if (!append(layout, part->at[i]))
            return false;
    return true;
}

/* Gives each axis of the shape its strided axes, splitting one that two of them share. */
static bool cut(const Layout *layout, Shape shape, Layout axes[MAX_RANK])
{
    int next = 0;
    StridedAxis rest = {.size = DIM(1)};
    for (int axis = 0; axis < shape.len; axis++) {
        axes[axis] = (Layout){0};
        for (Dim wanted = shape.at[axis]; !dim_equal(wanted, 1);) {
            if (dim_equal(rest.size, 1) && next < layout->len)
                rest = layout->at[next++];
            Dim taken = dim_is_multiple(rest.size, wanted, NULL) ? wanted : rest.size;
            if (dim_equal(taken, 0) || dim_equal(taken, 1) || !dim_is_multiple(wanted, taken, &wanted))
                return false;
            dim_is_multiple(rest.size, taken, &rest.size);
            append(&axes[axis], (StridedAxis){taken, dim_mul(rest.stride, rest.size)});
        }
    }
    return true;
}

Layout layout_of_count(Dim count)
{
    Layout layout = {0};
    append(&layout, (StridedAxis){count, DIM(1)});
    return layout;
}

bool layout_is_contiguous(const Layout *layout)
{
    return layout->len == 0 || (layout->len == 1 && dim_equal(layout->at[0].stride, 1));
}

bool layout_equal(const Layout *a, const Layout *b)
{
    return dim_equal(a->offset, b->offset) && a->len == b->len &&
           memcmp(a->at, b->at, (size_t)a->len * sizeof(StridedAxis)) == 0;
}

int64_t layout_offset(const Layout *layout, int64_t index)
{
    int64_t offset = dim_fixed(layout->offset);
    for (int d = layout->len - 1; d >= 0; index /= dim_fixed(layout->at[d--].size))
        offset += index % dim_fixed(layout->at[d].size) * dim_fixed(layout->at[d].stride);
    return offset;
}

StridedAxis layout_run(const Layout *layout)
{
    return layout->len ? layout->at[layout->len - 1] : (StridedAxis){DIM(1), DIM(1)};
}

/* A dense tensor has any shape. Its count may be written in another form, one that the run has checked to be equal. */
static bool cut_shape(const Layout *layout, Shape shape, Layout axes[MAX_RANK])
{
    if (!layout_is_contiguous(layout))
        return cut(layout, shape, axes);
    for (int axis = 0; axis < shape.len; axis++) {
        axes[axis] = (Layout){0};
        append(&axes[axis], (StridedAxis){shape.at[axis], shape_product(shape, axis + 1, shape.len)});
    }
    return true;
}

bool layout_transpose(Layout *layout, Shape shape, Ints perm)
{
    Layout axes[MAX_RANK];
    bool ok = cut_shape(layout, shape, axes);
    layout->len = 0;
    for (int i = 0; ok && i < perm.len; i++)
        ok = append_all(layout, &axes[perm.at[i]]);
    return ok;
}

bool layout_slice(Layout *layout, Shape shape, Shape starts, Ints steps, Shape sizes)
{
    Layout axes[MAX_RANK];
    bool ok = cut_shape(layout, shape, axes);
    layout->len = 0;
    for (int i = 0; ok && i < shape.len; i++) {
        if (dim_equal(sizes.at[i], shape.at[i]) && steps.at[i] == 1) {
            ok = append_all(layout, &axes[i]);
            continue;
        }
        Dim stride = layout_run(&axes[i]).stride;
        layout->offset = dim_add(layout->offset, dim_mul(starts.at[i], stride));
        ok = axes[i].len <= 1 && append(layout, (StridedAxis){sizes.at[i], dim_mul(steps.at[i], stride)});
    }
    return ok;
}

bool layout_broadcast(Layout *layout, Shape shape, Shape result)
{
    bool repeats = false;
    for (int i = 1; i <= result.len; i++)
        repeats |= !dim_equal(result.at[result.len - i], i <= shape.len ? shape.at[shape.len - i] : DIM(1));
    if (!repeats || dim_equal(shape_count(shape), 0))
        return true;
    Layout axes[MAX_RANK];
    bool ok = cut_shape(layout, shape, axes);
    layout->len = 0;
    for (int i = 0; ok && i < result.len; i++) {
        int axis = i - (result.len - shape.len);
        Dim size = axis < 0 ? DIM(1) : shape.at[axis];
        if (axis >= 0 && dim_equal(size, result.at[i])) {
            ok = append_all(layout, &axes[axis]);
            continue;
        }
        Dim advances = dim_smaller(dim_larger(dim_sub(size, 1), 0), 1); /* 0 where the size is 1 */
        Dim stride = axis < 0 ? DIM(0) : dim_mul(layout_run(&axes[axis]).stride, advances);
        ok = (axis < 0 || axes[axis].len <= 1) && append(layout, (StridedAxis){result.at[i], stride});
    }
    return ok;
}

bool layout_reshape(Layout *layout, Dim count, Dim new_count)
{
    if (dim_equal(count, new_count))
        return true;
    if (layout_is_contiguous(layout)) {
        Dim offset = layout->offset;
        *layout = layout_dense(new_count);
        layout->offset = offset;
        return true;
    }
    /* The first axis can take the new form, if that leaves the others as they are. */
    Dim inner = DIM(1);
    for (int i = 1; i < layout->len; i++)
        inner = dim_mul(inner, layout->at[i].size);
    return dim_is_multiple(new_count, inner, &layout->at[0].size) && !dim_equal(layout->at[0].size, 1);
}

bool layout_axis_stride(const Layout *layout, Shape shape, int axis, Dim *stride)
{
    Layout axes[MAX_RANK] = {0};
    if (!cut_shape(layout, shape_around(shape, axis), axes) || axes[1].len > 1)
        return false;
    *stride = axes[1].len ? axes[1].at[0].stride : DIM(0);
    return true;
}

static inline void copy_run(unsigned char *to, const unsigned char *from, int64_t count, int64_t stride, size_t size)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + (size_t)i * size, from + i * stride * (int64_t)size, size);
}

void layout_copy(const Layout *layout, size_t elem_size, void *to, const void *from)
{
    int64_t count = dim_fixed(layout_run(layout).size);
    int64_t stride = dim_fixed(layout_run(layout).stride);
    int64_t runs = 1;
    for (int d = 0; d < layout->len - 1; d++)
        runs *= dim_fixed(layout->at[d].size);

    int64_t counters[MAX_STRIDED_AXES] = {0};
    int64_t offset = dim_fixed(layout->offset);
    for (int64_t i = 0; i < runs; i++) {
        unsigned char *target = (unsigned char *)to + (size_t)(i * count) * elem_size;
        const unsigned char *source = (const unsigned char *)from + (size_t)offset * elem_size;
        if (stride == 1)
            memcpy(target, source, (size_t)count * elem_size);
        else if (elem_size == 4) /* a constant size makes the common case plain moves */
            copy_run(target, source, count, stride, 4);
        else
            copy_run(target, source, count, stride, elem_size);

        for (int d = layout->len - 2; d >= 0; d--) {
            offset += layout->at[d].stride.constant;
            if (++counters[d] < layout->at[d].size.constant)
                break;
            offset -= layout->at[d].stride.constant * layout->at[d].size.constant;
            counters[d] = 0;
        }
    }
}

bool layout_is_fixed(const Layout *layout)
{
    for (int i = 0; i < layout->len; i++)
        if (!dim_is_fixed(layout->at[i].size) || !dim_is_fixed(layout->at[i].stride))
            return false;
    return dim_is_fixed(layout->offset);
}

Layout layout_evaluate(const Layout *layout, const int64_t *sizes)
{
    Layout fixed = {DIM(dim_evaluate(layout->offset, sizes)), layout->len};
    for (int i = 0; i < layout->len; i++)
        fixed.at[i] =
            (StridedAxis){DIM(dim_evaluate(layout->at[i].size, sizes)), DIM(dim_evaluate(layout->at[i].stride, sizes))};
    return fixed;
}
