/* Classifies pictures of digits with the compiled digits.onnx. Each line of the file is a label and 64 pixels, from 0
 * to 16. The exit status is 1 if an answer differs from its label. */
#include <stdio.h>

#include "digits.h"

enum { SIDE = 8, PIXELS = SIDE * SIDE, CLASSES = 10, WHITE = 16 };

static int read_sample(FILE *file, int *label, float *image)
{
    int complete = fscanf(file, "%d", label) == 1;
    for (int i = 0; complete && i < PIXELS; i++) {
        complete = fscanf(file, "%f", &image[i]) == 1;
        image[i] /= WHITE;
    }
    return complete;
}

/* Two rows of pixels make one line of text. */
static void draw(const float *image)
{
    for (int y = 0; y < SIDE; y += 2) {
        fputs("\n  ", stdout);
        for (int x = 0; x < SIDE; x++)
            putchar(" \".#"[(image[y * SIDE + x] > 0.4f) + 2 * (image[(y + 1) * SIDE + x] > 0.4f)]);
    }
}

int main(int argc, char **argv)
{
    static _Alignas(64) unsigned char workspace[DIGITS_WORKSPACE_SIZE];
    FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
    if (!file) {
        fputs("usage: classify SAMPLES, a file that can be read\n", stderr);
        return 2;
    }

    int label = 0, right = 0, count = 0;
    float image[PIXELS] = {0}, probabilities[CLASSES];
    while (read_sample(file, &label, image) && digits_run(image, probabilities, workspace) == 0) {
        int best = 0;
        for (int i = 1; i < CLASSES; i++)
            best = probabilities[i] > probabilities[best] ? i : best;
        draw(image);
        printf("  is a %d (%.1f%%), and its label is %d\n", best, 100 * probabilities[best], label);
        right += best == label;
        count++;
    }
    fclose(file);
    printf("\n%d of %d right\n", right, count);
    return count == 0 || right != count;
}
