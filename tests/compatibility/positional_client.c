/* Fills an nncc_call by position, as the first release's manual did. */
#include <stdio.h>

#include "dense.h"

int main(void)
{
    static unsigned char workspace[DENSE_WORKSPACE_SIZE] __attribute__((aligned(64)));
    float x[] = {1, 2, 3}, y[2], picked[1];
    int64_t pick[] = {2};
    const void *inputs[] = {x, pick};
    void *outputs[] = {y, picked};
    nncc_call call = {NNCC_ABI_VERSION, sizeof call, inputs, outputs, workspace, NULL, NULL};
    int status = dense_model.run(&call);
    printf("%d: %g %g %g\n", status, y[0], y[1], picked[0]);
    return status;
}
