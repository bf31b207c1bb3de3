/* Where the elements of a tensor lie in a buffer, for tensors that are read or written through a transpose, a slice
 * or a broadcast.
 *
 * A layout splits an element's row-major index into strided axes, the last one fastest, and gives each a stride.
 * These need not be the tensor's axes, so a reshape leaves a layout as it is. */
#ifndef NNCC_IR_LAYOUT_H
#define NNCC_IR_LAYOUT_H

#include "ir/type.h"

enum { MAX_STRIDED_AXES = MAX_RANK };

typedef struct StridedAxis {
    Dim size, stride; /* the stride is in elements, and may be zero or negative */
} StridedAxis;

/* Kept in normal form: no axis has size 1, and neighbours that could be one axis are. */
typedef struct Layout {
    Dim offset;
    int len;
    StridedAxis at[MAX_STRIDED_AXES];
} Layout;

#define layout_dense(count) layout_of_count(DIM(count))
Layout layout_of_count(Dim count);
/* Whether the elements follow one another, from any offset. */
bool layout_is_contiguous(const Layout *layout);
bool layout_is_fixed(const Layout *layout);
Layout layout_evaluate(const Layout *layout, const int64_t *sizes); /* as dim_evaluate */
bool layout_equal(const Layout *a, const Layout *b);
/* Where the element with this row-major index lies, in a layout of fixed sizes. */
int64_t layout_offset(const Layout *layout, int64_t index);
/* The last strided axis: how many elements in a row lie at one stride. */
StridedAxis layout_run(const Layout *layout);

/* Each of these takes the layout of a tensor with the given shape, and makes it the layout of the operation's
 * result. They fail, leaving it unusable, if a strided axis straddles one of the shape's in a way that strides cannot
 * express. */
bool layout_transpose(Layout *layout, Shape shape, Ints perm);
bool layout_slice(Layout *layout, Shape shape, Shape starts, Ints steps, Shape sizes);
/* An axis whose size varies, and is not the result's, is repeated just when it is 1. */
bool layout_broadcast(Layout *layout, Shape shape, Shape result);

/* Only where the two counts differ in form, and the run checks that they are equal, is there anything to do. */
bool layout_reshape(Layout *layout, Dim count, Dim new_count);

/* The stride of one axis, if it has a single one. An axis of size 1 has stride 0. */
bool layout_axis_stride(const Layout *layout, Shape shape, int axis, Dim *stride);

/* Gathers the elements into a dense array, natively. Elements are whole bytes, and sizes are fixed. */
void layout_copy(const Layout *layout, size_t elem_size, void *to, const void *from);

#endif
