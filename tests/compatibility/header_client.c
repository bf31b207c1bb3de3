/* A program written against the first release's generated header, for dense.onnx. It is never edited. */
#include <stdio.h>

#include "dense.h"

static void one_by_one(nncc_pool *pool, void (*task)(void *context, int index), void *context, int count)
{
    (void)pool;
    for (int i = 0; i < count; i++)
        task(context, i);
}

int main(void)
{
    static unsigned char memory[DENSE_WORKSPACE_SIZE + 64];
    void *workspace = memory + (64 - (uintptr_t)memory % 64);
    int (*run)(const float *, const int64_t *, float *, float *, void *) = dense_run;
    const int64_t shape[DENSE_X_RANK] = DENSE_X_SHAPE;
    const float x[DENSE_X_COUNT] = {1, 2, 3};
    float y[DENSE_Y_COUNT], picked[DENSE_PICKED_BYTES / sizeof(float)];
    int64_t pick = 2;
    if (!dense_cpu_supported() || run(x, &pick, y, picked, workspace) != NNCC_OK)
        return 1;
    printf("%dx%d: %g %g %g\n", (int)shape[0], (int)shape[1], y[0], y[1], picked[0]);

    nncc_pool own = {one_by_one}, *ours = nncc_pool_create(DENSE_THREADS);
    pick = 0;
    if (dense_run_parallel(x, &pick, y, picked, workspace, &own) != NNCC_OK)
        return 2;
    printf("%g\n", picked[0]);
    pick = 3;
    int status = dense_run_parallel(x, &pick, y, picked, workspace, ours);
    nncc_pool_destroy(ours);
    printf("%d %d %d %d %s\n", status, NNCC_ERROR_INDEX, NNCC_ERROR_BAD_CALL, NNCC_ERROR_WEIGHTS, dense_model.name);
    return 0;
}
