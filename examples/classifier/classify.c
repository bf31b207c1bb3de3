/* Prints the best classes of a PNG or JPEG picture. The sizes come from the descriptor, so any classifier of one
 * float NCHW picture will do. Grey pictures are scaled to 0..1, and colour ones normalised as for ImageNet. */
#define STB_IMAGE_IMPLEMENTATION
#include <stb_image.h>

#include "net.h"

enum { SHOWN = 3 };

/* Takes the nearest pixel for each element of the tensor. */
static int load_picture(const char *path, const int64_t *shape, float *tensor)
{
    static const float mean[] = {0.485f, 0.456f, 0.406f}, deviation[] = {0.229f, 0.224f, 0.225f};
    int channels = (int)shape[1], width = 0, height = 0;
    unsigned char *pixels = stbi_load(path, &width, &height, NULL, channels);
    for (int c = 0; pixels && c < channels; c++) {
        for (int64_t y = 0; y < shape[2]; y++) {
            for (int64_t x = 0; x < shape[3]; x++) {
                int64_t nearest = y * height / shape[2] * width + x * width / shape[3];
                float value = (float)pixels[nearest * channels + c] / 255;
                *tensor++ = channels == 3 ? (value - mean[c]) / deviation[c] : value;
            }
        }
    }
    int loaded = pixels != NULL;
    stbi_image_free(pixels);
    return loaded;
}

static void print_best(float *scores, size_t count)
{
    for (int place = 0; place < SHOWN; place++) {
        size_t best = 0;
        for (size_t i = 1; i < count; i++)
            best = scores[i] > scores[best] ? i : best;
        printf("class %zu: %.4f\n", best, scores[best]);
        scores[best] = -INFINITY;
    }
}

int main(int argc, char **argv)
{
    static _Alignas(64) unsigned char workspace[NET_WORKSPACE_SIZE];
    float *picture = malloc(net_model.inputs[0]->bytes);
    float *scores = malloc(net_model.outputs[0]->bytes);
    const char *problem = NULL;
    if (!net_cpu_supported())
        problem = "this program was built for a newer processor";
    else if (argc != 2 || !picture || !scores || !load_picture(argv[1], net_model.inputs[0]->shape, picture))
        problem = "usage: classify PICTURE";
    else if (net_run(picture, scores, workspace) != NNCC_OK)
        problem = "the run failed";

    if (problem)
        fprintf(stderr, "%s\n", problem);
    else
        print_best(scores, net_model.outputs[0]->bytes / sizeof *scores);
    free(picture);
    free(scores);
    return problem != NULL;
}
