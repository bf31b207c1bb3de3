/* Runs a model with one input and one output once, so that its start-up can be timed. */
#include <stdlib.h>

#include "runtime/nncc_model.h"

extern const nncc_model net_model;

int main(void)
{
    void *input = calloc(1, net_model.inputs[0]->bytes);
    void *output = malloc(net_model.outputs[0]->bytes);
    void *workspace = aligned_alloc(64, net_model.workspace_size);
    const void *inputs[] = {input};
    int status = net_model.run(&(nncc_call){NNCC_ABI_VERSION, sizeof(nncc_call), inputs, &output, workspace});
    free(workspace);
    free(output);
    free(input);
    return status;
}
