/* Stands for a program that was built against the first release and loads today's libraries: it has its own copy of
 * version 1 of the structs. It is never edited. Usage: client LIBRARY WEIGHTS, for scale.onnx. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
    const char *name;
    const int64_t *shape;
    size_t bytes;
    int32_t rank, type;
    float scale;
    int32_t zero_point;
} Tensor;

typedef struct {
    uint32_t version, size;
    const void *const *inputs;
    void *const *outputs;
    void *workspace;
    const void *weights;
    void *pool;
} Call;

typedef struct {
    uint32_t version, size;
    const char *name;
    int (*run)(const Call *call);
    const Tensor *const *inputs, *const *outputs;
    size_t workspace_size, weights_size;
    int32_t input_count, output_count, threads;
    const uint32_t *cpu_needs;
    int (*check_weights)(const void *weights, size_t size);
} Model;

int main(int argc, char **argv)
{
    static _Alignas(64) unsigned char weights[1024], workspace[1 << 16];
    void *library = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
    const Model *model = library ? dlsym(library, "scale_model") : NULL;
    if (!model || model->version < 1 || model->size < sizeof *model || model->workspace_size > sizeof workspace ||
        !dlsym(library, "scale_run") || !dlsym(library, "scale_cpu_supported"))
        return 1;
    FILE *file = fopen(argv[2], "rb");
    if (!file)
        return 1;
    size_t size = fread(weights, 1, sizeof weights, file);
    fclose(file);
    const Tensor *out = model->outputs[0];
    printf("%s: %d in, %d out, %d thread, %zu bytes of weights\n", model->name, model->input_count, model->output_count,
           model->threads, model->weights_size);
    printf("%s: type %d, rank %d, %d wide, %zu bytes, scale %g\n", out->name, out->type, out->rank, (int)out->shape[1],
           out->bytes, out->scale);

    float x[3] = {1, 2, 3}, y[3] = {0};
    Call call = {1, sizeof call, (const void *[]){x}, (void *[]){y}, workspace, weights, NULL};
    int status = model->run(&call);
    printf("%d %d: %g %g %g\n", model->check_weights(weights, size), status, y[0], y[1], y[2]);
    call.size = 8;
    printf("%d\n", model->run(&call));
    return 0;
}
