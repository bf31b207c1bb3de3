/* Runs a model with one input and one output alone and then on pools, whose threads also get time to fall asleep. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>

#include "runtime/nncc_model.h"

extern const nncc_model net_model;

static int run(const float *input, void *output, nncc_pool *pool)
{
    void *workspace = aligned_alloc(64, net_model.workspace_size);
    const void *inputs[] = {input};
    nncc_call call = {NNCC_ABI_VERSION, sizeof call, inputs, &output, workspace, NULL, pool};
    int status = net_model.run(&call);
    free(workspace);
    return status;
}

int main(void)
{
    size_t bytes = net_model.outputs[0]->bytes;
    float *input = malloc(net_model.inputs[0]->bytes);
    char *alone = calloc(2, bytes);
    for (size_t i = 0; i < net_model.inputs[0]->bytes / sizeof *input; i++)
        input[i] = (float)(i % 17) - 8;
    int differs = run(input, alone, NULL);
    for (int threads = 1; threads <= 4; threads++) {
        nncc_pool *pool = nncc_pool_create(threads);
        thrd_sleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
        differs |= run(input, alone + bytes, pool) || memcmp(alone, alone + bytes, bytes) != 0;
        nncc_pool_destroy(pool);
    }
    puts(differs ? "different" : "identical");
    free(input);
    free(alone);
    return differs;
}
