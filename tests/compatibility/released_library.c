/* Stands for the library that the first release made of scale.onnx, with -emit-shared -name=model -weights=separate
 * -threads=2: the same symbols, and its own copy of version 1 of the structs. It is never edited. */
#include <stdint.h>
#include <string.h>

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

enum { BAD_CALL = 2, WRONG_WEIGHTS = 3, WEIGHTS_START = 64, WEIGHTS_SIZE = 80 };

static int check_weights(const void *weights, size_t size)
{
    return size == WEIGHTS_SIZE && memcmp(weights, "NNCCWTS", 8) == 0 ? 0 : WRONG_WEIGHTS;
}

static int run(const Call *call)
{
    if (call->version < 1 || call->size < sizeof *call)
        return BAD_CALL;
    const float *x = call->inputs[0];
    const float *factors = (const float *)call->weights + WEIGHTS_START / sizeof(float);
    float *y = call->outputs[0];
    for (int i = 0; i < 3; i++)
        y[i] = x[i] * factors[i];
    return 0;
}

/* Each struct is followed by bytes that are not zero, so that a reader of a later field does not pass by luck. */
static const int64_t shape[] = {1, 3};
static const struct {
    Tensor tensor;
    int64_t beyond[4];
} input = {{"x", shape, 12, 2, 1, 0, 0}, {-1, -1, -1, -1}}, output = {{"y", shape, 12, 2, 1, 0, 0}, {-1, -1, -1, -1}};
static const Tensor *const inputs[] = {&input.tensor};
static const Tensor *const outputs[] = {&output.tensor};

const uint32_t model_cpu_needs[8] = {0};
const struct {
    Model model;
    int64_t beyond[8];
} model_model = {
    {1, sizeof(Model), "model", run, inputs, outputs, 64, WEIGHTS_SIZE, 1, 1, 2, model_cpu_needs, check_weights},
    {-1, -1, -1, -1, -1, -1, -1, -1},
};

int model_cpu_supported(void)
{
    return 1;
}

/* A pool may fail to start, and then the run takes place on the caller's thread. */
void *nncc_pool_create(int threads)
{
    (void)threads;
    return NULL;
}

void nncc_pool_destroy(void *pool)
{
    (void)pool;
}
