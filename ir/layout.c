/* Layouts are cut along a shape's axes, changed axis by axis, and joined again. */
#include "ir/layout.h"

/* Fails if there is no room. */
static bool append(Layout *layout, StridedAxis digit)
{
    if (digit.size == 1)
        return true;
    StridedAxis *last = layout->len ? &layout->at[layout->len - 1] : NULL;
    if (last && last->stride == digit.size * digit.stride) {
        *last = (StridedAxis){last->size * digit.size, digit.stride};
        return true;
    }
    if (layout->len == MAX_STRIDED_AXES)
        return false;
    layout->at[layout->len++] = digit;
    return true;
}

static bool append_all(Layout *layout, const Layout *part)
{
    for (int i = 0; i < part->len; i++)
        if (!append(layout, part->at[i]))
            return false;
    return true;
}

/* Gives each axis its digits, splitting a digit that two axes share. */
static bool cut(const Layout *layout, Ints shape, Layout axes[MAX_RANK])
{
    int next = 0;
    StridedAxis rest = {.size = 1};
    for (int axis = 0; axis < shape.len; axis++) {
        axes[axis] = (Layout){0};
        for (int64_t wanted = shape.at[axis]; wanted != 1;) {
            if (rest.size == 1 && next < layout->len)
                rest = layout->at[next++];
            int64_t taken = min_i64(wanted, rest.size);
            if (taken <= 1 || wanted % taken || rest.size % taken)
                return false;
            rest.size /= taken;
            wanted /= taken;
            append(&axes[axis], (StridedAxis){taken, rest.stride * rest.size});
        }
    }
    return true;
}

Layout layout_dense(int64_t count)
{
    Layout layout = {0};
    append(&layout, (StridedAxis){count, 1});
    return layout;
}

bool layout_is_contiguous(const Layout *layout)
{
    return layout->len == 0 || (layout->len == 1 && layout->at[0].stride == 1);
}

bool layout_equal(const Layout *a, const Layout *b)
{
    return a->offset == b->offset && a->len == b->len &&
           memcmp(a->at, b->at, (size_t)a->len * sizeof(StridedAxis)) == 0;
}

int64_t layout_offset(const Layout *layout, int64_t index)
{
    int64_t offset = layout->offset;
    for (int d = layout->len - 1; d >= 0; index /= layout->at[d--].size)
        offset += index % layout->at[d].size * layout->at[d].stride;
    return offset;
}

StridedAxis layout_run(const Layout *layout)
{
    return layout->len ? layout->at[layout->len - 1] : (StridedAxis){1, 1};
}

bool layout_transpose(Layout *layout, Ints shape, Ints perm)
{
    Layout axes[MAX_RANK];
    bool ok = cut(layout, shape, axes);
    layout->len = 0;
    for (int i = 0; ok && i < perm.len; i++)
        ok = append_all(layout, &axes[perm.at[i]]);
    return ok;
}

bool layout_slice(Layout *layout, Ints shape, Ints starts, Ints steps, Ints sizes)
{
    Layout axes[MAX_RANK];
    bool ok = cut(layout, shape, axes);
    layout->len = 0;
    for (int i = 0; ok && i < shape.len; i++) {
        if (sizes.at[i] == shape.at[i] && steps.at[i] == 1) {
            ok = append_all(layout, &axes[i]);
            continue;
        }
        int64_t stride = layout_run(&axes[i]).stride;
        layout->offset += starts.at[i] * stride;
        ok = axes[i].len <= 1 && append(layout, (StridedAxis){sizes.at[i], steps.at[i] * stride});
    }
    return ok;
}

bool layout_broadcast(Layout *layout, Ints shape, Ints result)
{
    if (ints_product(shape, 0, shape.len) == ints_product(result, 0, result.len))
        return true;
    Layout axes[MAX_RANK];
    bool ok = cut(layout, shape, axes);
    layout->len = 0;
    for (int i = 0; ok && i < result.len; i++) {
        int axis = i - (result.len - shape.len);
        bool repeated = axis < 0 || shape.at[axis] == 1;
        ok = repeated ? append(layout, (StridedAxis){result.at[i], 0}) : append_all(layout, &axes[axis]);
    }
    return ok;
}

bool layout_axis_stride(const Layout *layout, Ints shape, int axis, int64_t *stride)
{
    Layout axes[MAX_RANK];
    Ints around = INTS(ints_product(shape, 0, axis), shape.at[axis], ints_product(shape, axis + 1, shape.len));
    if (!cut(layout, around, axes) || axes[1].len > 1)
        return false;
    *stride = axes[1].len ? axes[1].at[0].stride : 0;
    return true;
}

static inline void copy_run(unsigned char *to, const unsigned char *from, StridedAxis run, size_t size)
{
    for (int64_t i = 0; i < run.size; i++)
        memcpy(to + (size_t)i * size, from + i * run.stride * (int64_t)size, size);
}

void layout_copy(const Layout *layout, size_t elem_size, void *to, const void *from)
{
    StridedAxis run = layout_run(layout);
    int64_t runs = 1;
    for (int d = 0; d < layout->len - 1; d++)
        runs *= layout->at[d].size;

    int64_t counters[MAX_STRIDED_AXES] = {0};
    int64_t offset = layout->offset;
    for (int64_t i = 0; i < runs; i++) {
        unsigned char *target = (unsigned char *)to + (size_t)(i * run.size) * elem_size;
        const unsigned char *source = (const unsigned char *)from + (size_t)offset * elem_size;
        if (run.stride == 1)
            memcpy(target, source, (size_t)run.size * elem_size);
        else if (elem_size == 4) /* a constant size makes the common case plain moves */
            copy_run(target, source, run, 4);
        else
            copy_run(target, source, run, elem_size);

        for (int d = layout->len - 2; d >= 0; d--) {
            offset += layout->at[d].stride;
            if (++counters[d] < layout->at[d].size)
                break;
            offset -= layout->at[d].stride * layout->at[d].size;
            counters[d] = 0;
        }
    }
}
