/* Calls the encoder of tests/ranged.py in every way that its header offers. It is C99, and also C++.
 *
 * Each buffer is just as large as the actual sizes need, and lies between two borders that must stay as they are. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "encoder.h"

enum { BORDER = 256, MARK = 0xa5, WIDTH = 24 };

typedef struct Buffer {
    unsigned char *all, *data;
    size_t size;
} Buffer;

static Buffer buffer_new(size_t size)
{
    size_t total = size + 2 * BORDER + 64;
    Buffer buffer = {(unsigned char *)memset(malloc(total), MARK, total), NULL, size};
    buffer.data = buffer.all + BORDER + -(uintptr_t)buffer.all % 64;
    return buffer;
}

static void check_borders(Buffer buffer)
{
    for (int i = 0; i < BORDER; i++)
        assert(buffer.data[-1 - i] == MARK && buffer.data[buffer.size + (size_t)i] == MARK);
}

static const int64_t ids[2 * 3] = {3, 29, 0, 7, 7, 12};
static const float gains[2 * 3] = {1, -2, 0.5F, 3, 0, 1};

static void refuses_sizes_out_of_range(void *workspace)
{
    const int64_t wrong[][2] = {
        {0, 3},         {ENCODER_BATCH_MAX + 1, 1}, {1, ENCODER_LENGTH_MAX + 1}, {-1, -1}, {1, INT64_MAX},
        {INT64_MIN, 1}, {1, (INT64_C(1) << 32) + 1}};
    Buffer none = buffer_new(0);
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        encoder_sizes sizes = {wrong[i][0], wrong[i][1]};
        int64_t shape[ENCODER_STATES_RANK] = {-7, -7, -7};
        float *output = (float *)none.data;
        assert(encoder_run(&sizes, NULL, NULL, output, shape, output, workspace) == NNCC_ERROR_SIZE);
        assert(shape[0] == -7);
        check_borders(none);
    }
    free(none.all);
}

static void describes_both_bounds(void)
{
    const int64_t greatest[] = ENCODER_STATES_MAX_SHAPE;
    const nncc_tensor *states = encoder_model.outputs[0];
    assert(memcmp(states->shape, greatest, sizeof greatest) == 0 && states->bytes == ENCODER_STATES_MAX_BYTES);
    assert(states->min_shape[1] == ENCODER_LENGTH_MIN && states->min_shape[2] == WIDTH);
    assert(encoder_model.outputs[1]->min_shape[0] == WIDTH && ENCODER_PEAKS_COUNT == ENCODER_PEAKS_MAX_COUNT);
}

static void runs_through_the_descriptor(Buffer expected, void *workspace)
{
    Buffer states = buffer_new(expected.size);
    float peaks[WIDTH];
    int64_t ids_shape[] = {2, 3}, gains_shape[] = {2, 3, 1}, states_shape[3] = {0}, peaks_shape[1] = {0};
    const void *inputs[] = {ids, gains};
    void *outputs[] = {states.data, peaks};
    const int64_t *input_shapes[] = {ids_shape, gains_shape};
    int64_t *output_shapes[] = {states_shape, peaks_shape};
    nncc_call call = {NNCC_ABI_VERSION, sizeof call,  inputs, outputs, workspace, NULL, NULL,
                      input_shapes,     output_shapes};
    assert(encoder_model.run(&call) == NNCC_OK && memcmp(states.data, expected.data, states.size) == 0);
    assert(states_shape[0] == 2 && states_shape[1] == 3 && states_shape[2] == WIDTH && peaks_shape[0] == WIDTH);

    output_shapes[0] = NULL;
    assert(encoder_model.run(&call) == NNCC_OK);
    call.output_shapes = NULL;
    assert(encoder_model.run(&call) == NNCC_OK);
    for (int axis = 0; axis < 3; axis++) {
        gains_shape[axis]++;
        assert(encoder_model.run(&call) == NNCC_ERROR_SIZE);
        gains_shape[axis]--;
    }
    call.size = offsetof(nncc_call, input_shapes); /* as from the first release */
    assert(encoder_model.run(&call) == NNCC_ERROR_BAD_CALL);
    call.size = sizeof call;
    input_shapes[1] = NULL;
    assert(encoder_model.run(&call) == NNCC_ERROR_BAD_CALL);
    call.input_shapes = NULL;
    assert(encoder_model.run(&call) == NNCC_ERROR_BAD_CALL);
    check_borders(states);
    free(states.all);
}

int main(void)
{
    Buffer workspace = buffer_new(ENCODER_WORKSPACE_SIZE);
    Buffer states = buffer_new(2 * 3 * WIDTH * sizeof(float));
    float *values = (float *)states.data;
    float peaks[ENCODER_PEAKS_COUNT];
    int64_t shape[ENCODER_STATES_RANK];
    encoder_sizes sizes = {2, 3};

    refuses_sizes_out_of_range(workspace.data);
    assert(encoder_run(&sizes, ids, gains, values, NULL, peaks, workspace.data) == NNCC_OK);
#ifdef ENCODER_THREADS
    nncc_pool *pool = nncc_pool_create(ENCODER_THREADS);
    assert(encoder_run_parallel(&sizes, ids, gains, values, shape, peaks, workspace.data, pool) == NNCC_OK);
    nncc_pool_destroy(pool);
#else
    assert(encoder_run(&sizes, ids, gains, values, shape, peaks, workspace.data) == NNCC_OK);
#endif
    assert(shape[0] == 2 && shape[1] == 3 && shape[2] == WIDTH);
    describes_both_bounds();
    runs_through_the_descriptor(states, workspace.data);
    check_borders(states);
    check_borders(workspace);
    for (int i = 0; i < 2 * 3 * WIDTH; i++)
        printf("%.9g\n", values[i]);
    free(states.all);
    free(workspace.all);
    return 0;
}
