/* A program written against the first release's static Glow bundle, for scale.onnx. It is never edited. */
#include <stdio.h>

#include "scale.h"

int main(void)
{
    GLOW_MEM_ALIGN(SCALE_MEM_ALIGN)
    static uint8_t constants[SCALE_CONSTANT_MEM_SIZE] = {
#include "scale.weights.txt"
    };
    GLOW_MEM_ALIGN(SCALE_MEM_ALIGN) static uint8_t tensors[SCALE_MUTABLE_MEM_SIZE];
    GLOW_MEM_ALIGN(SCALE_MEM_ALIGN) static uint8_t activations[SCALE_ACTIVATIONS_MEM_SIZE + 1];

    float *x = (float *)GLOW_GET_ADDR(tensors, SCALE_x);
    const float *y = (const float *)GLOW_GET_ADDR(tensors, SCALE_y);
    for (int i = 0; i < 3; i++)
        x[i] = (float)(i + 1);
    if (scale(constants, tensors, activations) != GLOW_SUCCESS)
        return 1;
    printf("%g %g %g\n", y[0], y[1], y[2]);
    return 0;
}
