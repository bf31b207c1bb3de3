/* Runs dense.onnx, compiled with -dim N=0..4, by its own function and through its descriptor. */
#include <stdio.h>

#include "dense.h"

static _Alignas(64) unsigned char workspace[DENSE_WORKSPACE_SIZE];

int main(void)
{
    const float x[] = {1, 2, 3, 4, 5, 6};
    const int64_t pick[] = {2};
    float y[DENSE_Y_MAX_COUNT], picked[DENSE_PICKED_MAX_BYTES / sizeof(float)];
    int64_t y_shape[DENSE_Y_RANK], picked_shape[DENSE_PICKED_RANK];
    dense_sizes sizes = {.N = 2};
    int status = dense_run(&sizes, x, pick, y, y_shape, picked, picked_shape, workspace);
    printf("%d %dx%d %g %g %g\n", status, (int)y_shape[0], (int)y_shape[1], y[0], y[1], picked[1]);
    sizes.N = DENSE_N_MAX + 1;
    printf("%d %d\n", dense_run(&sizes, x, pick, y, NULL, picked, NULL, workspace), DENSE_N_MIN);

    nncc_call call = {.version = NNCC_ABI_VERSION,
                      .size = sizeof call,
                      .inputs = (const void *[]){x, pick},
                      .outputs = (void *[]){y, picked},
                      .workspace = workspace,
                      .input_shapes = (const int64_t *[]){(int64_t[]){1, 3}, NULL},
                      .output_shapes = (int64_t *[]){y_shape, NULL}};
    status = dense_model.run(&call);
    const nncc_tensor *input = dense_model.inputs[0];
    printf("%d %d %d..%d\n", status, (int)y_shape[0], (int)input->min_shape[0], (int)input->shape[0]);
    return 0;
}
