/* Runs a model that was compiled with -stateful or -expose-state over a stream, on a host or a Cortex-M, and prints
 * each of its own outputs as a line of hexadecimal. frames.h includes the model's header, and defines OWN_INPUTS,
 * OWN_OUTPUTS and `frames`, which has the inputs of each run. */
#include <string.h>

#include "frames.h"

#ifdef __ARM_ARCH_PROFILE
#include "board.h"
#define put(c) print((char[]){(char)(c), '\0'})
#else
#include <stdio.h>
#define put putchar
#endif

enum { MEMORY = 1 << 20, MAX_TENSORS = 32 };

static void *take(size_t size)
{
    static _Alignas(64) unsigned char memory[MEMORY];
    static size_t used;
    void *start = memory + used;
    used += (size + 63) / 64 * 64;
    return start;
}

int main(void)
{
    const nncc_model *model = &net_model;
    void *inputs[MAX_TENSORS] = {0};
    void *outputs[MAX_TENSORS] = {0};
    for (int i = OWN_INPUTS; i < model->input_count; i++) /* only bytes have a zero point */
        inputs[i] = memset(take(model->inputs[i]->bytes), model->inputs[i]->zero_point, model->inputs[i]->bytes);
    for (int i = 0; i < model->output_count; i++)
        outputs[i] = take(model->outputs[i]->bytes);
    nncc_call call = {NNCC_ABI_VERSION, sizeof call, (const void **)inputs, outputs, take(model->workspace_size)};
    if (model->state_size) {
        call.state = memset(take(model->state_size), 0x55, model->state_size);
        model->reset(call.state);
    }
    for (size_t frame = 0; frame < sizeof frames / sizeof *frames; frame++) {
        memcpy(inputs, frames[frame], sizeof frames[frame]);
        if (model->run(&call) != NNCC_OK)
            return 1;
        for (int i = OWN_OUTPUTS; i < model->output_count; i++)
            memcpy(inputs[OWN_INPUTS + i - OWN_OUTPUTS], outputs[i], model->outputs[i]->bytes);
        for (int i = 0; i < OWN_OUTPUTS; i++) {
            for (size_t digit = 0; digit < 2 * model->outputs[i]->bytes; digit++)
                put("0123456789abcdef"[((unsigned char *)outputs[i])[digit / 2] >> (digit % 2 ? 0 : 4) & 15]);
            put('\n');
        }
    }
    return 0;
}
