/* Where the elements of a tensor lie in a buffer, for tensors that are read or written through a transpose, a slice
 * or a broadcast.
 *
 * A layout splits an element's row-major index into digits, the last one fastest, and gives each digit a stride.
 * The digits need not be the tensor's axes, so a reshape leaves a layout as it is. */
#ifndef NNCC_IR_LAYOUT_H
#define NNCC_IR_LAYOUT_H

#include "ir/type.h"

enum { MAX_STRIDED_AXES = MAX_RANK };

typedef struct StridedAxis {
    int64_t size, stride; /* the stride is in elements, and may be zero or negative */
} StridedAxis;

/* Kept in normal form: no digit has size 1, and neighbours that could be one digit are. */
typedef struct Layout {
    int64_t offset;
    int len;
    StridedAxis at[MAX_STRIDED_AXES];
} Layout;

Layout layout_dense(int64_t count);
/* Whether the elements follow one another, from any offset. */
bool layout_is_contiguous(const Layout *layout);
bool layout_equal(const Layout *a, const Layout *b);
/* Where the element with this row-major index lies. */
int64_t layout_offset(const Layout *layout, int64_t index);
/* The last digit: how many elements in a row lie at one stride. */
StridedAxis layout_run(const Layout *layout);

/* Each of these takes the layout of a tensor with the given shape, and makes it the layout of the operation's
 * result. They fail, leaving it unusable, if a digit straddles an axis in a way that strides cannot express. */
bool layout_transpose(Layout *layout, Ints shape, Ints perm);
bool layout_slice(Layout *layout, Ints shape, Ints starts, Ints steps, Ints sizes);
bool layout_broadcast(Layout *layout, Ints shape, Ints result);

/* The stride of one axis, if it has a single one. An axis of size 1 has stride 0. */
bool layout_axis_stride(const Layout *layout, Ints shape, int axis, int64_t *stride);

/* Gathers the elements into a dense array, natively. Elements are whole bytes. */
void layout_copy(const Layout *layout, size_t elem_size, void *to, const void *from);

#endif
