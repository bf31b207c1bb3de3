/* Classifies ten pictures of digits on a microcontroller, with no heap and the weights in flash. */
#include "board.h"
#include "digits.h"

enum { PIXELS = DIGITS_IMAGE_COUNT, CLASSES = DIGITS_PROBABILITIES_COUNT, WHITE = 16 };

/* Each is a label and its pixels. */
static const unsigned char samples[] = {
#include "samples.inc"
};

static int classify(const unsigned char *pixels)
{
    static _Alignas(64) unsigned char workspace[DIGITS_WORKSPACE_SIZE];
    static float image[PIXELS], probabilities[CLASSES];
    for (int i = 0; i < PIXELS; i++)
        image[i] = (float)pixels[i] / WHITE;
    if (digits_run(image, probabilities, workspace) != NNCC_OK)
        return -1;
    int best = 0;
    for (int i = 1; i < CLASSES; i++)
        best = probabilities[i] > probabilities[best] ? i : best;
    return best;
}

int main(void)
{
    int wrong = 0;
    print("classes:");
    for (const unsigned char *sample = samples; sample < samples + sizeof samples; sample += 1 + PIXELS) {
        int found = classify(sample + 1);
        print(" ");
        print_number((unsigned)found);
        wrong += found != sample[0];
    }
    print("\nstack: ");
    print_number(stack_used());
    print(" bytes\n");
    return wrong;
}
