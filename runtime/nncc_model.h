/* What generic callers know of a compiled model. Every generated header holds a copy of these definitions. */
#ifndef NNCC_MODEL_H
#define NNCC_MODEL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The results of a run. */
#define NNCC_OK 0
#define NNCC_ERROR_INDEX 1    /* an index in the data was out of range */
#define NNCC_ERROR_BAD_CALL 2 /* the nncc_call has no version, is too small, or lacks its state or a shape */
#define NNCC_ERROR_WEIGHTS 3  /* the weights file is not that of this model */

/* Structs only ever grow at the end; each says how large it is. */
#define NNCC_ABI_VERSION 1

/* Runs task(context, i) once for each i below count, on any threads, and returns when all have finished.
 * Tasks never wait for one another. To use your own threads, make this the first member of a struct. */
typedef struct nncc_pool {
    void (*parallel_for)(struct nncc_pool *pool, void (*task)(void *context, int index), void *context, int count);
} nncc_pool;

typedef struct nncc_tensor {
    const char *name;
    const int64_t *shape; /* these two are the greatest, if it varies */
    size_t bytes;
    int32_t rank;
    int32_t type; /* as in ONNX's TensorProto.DataType: 1 is float32, 3 is int8, 7 is int64 */
    /* If scale is not 0, an element q stands for scale * (q - zero_point). */
    float scale;
    int32_t zero_point;
    const int64_t *min_shape; /* the least. It is there if the nncc_model's size reaches past state_size */
} nncc_tensor;

/* An initialiser may stop after any member, and those written before the struct grew do. gcc and clang would warn of
 * that under -Wextra, and offer no way to exempt one struct. Define NNCC_KEEP_WARNINGS to leave the warning on. */
#if defined(__GNUC__) && !defined(NNCC_KEEP_WARNINGS)
#define NNCC_SHORT_INITIALISERS _Pragma("GCC diagnostic ignored \"-Wmissing-field-initializers\"")
NNCC_SHORT_INITIALISERS
#endif

typedef struct nncc_call {
    uint32_t version; /* NNCC_ABI_VERSION */
    uint32_t size;    /* sizeof(nncc_call) */
    const void *const *inputs;
    void *const *outputs;
    void *workspace;
    const void *weights; /* read only by a model whose weights are separate */
    nncc_pool *pool;     /* NULL runs on the calling thread */
    /* For each tensor, as many sizes as its rank. The run fills in those of the outputs. Only the shapes of inputs that
     * vary must be given: any other pointer may be NULL. */
    const int64_t *const *input_shapes;
    int64_t *const *output_shapes;
    void *state;   /* read only by a model that has one */
    uint64_t seed; /* read only by a model compiled with -seed=argument */
} nncc_call;

typedef struct nncc_model {
    uint32_t version;
    uint32_t size;
    const char *name;
    int (*run)(const nncc_call *call);
    const nncc_tensor *const *inputs;
    const nncc_tensor *const *outputs;
    size_t workspace_size;
    size_t weights_size; /* of the separate weights, or 0 */
    int32_t input_count;
    int32_t output_count;
    int32_t threads;           /* the most that a run can use */
    const uint32_t *cpu_needs; /* for nncc_cpu_has */
    /* NULL unless the weights are separate. Reads all of them, and returns NNCC_OK or NNCC_ERROR_WEIGHTS. */
    int (*check_weights)(const void *weights, size_t size);
    size_t state_size; /* 0 without a state, and then the rest is NULL */
    void (*reset)(void *state);
    int64_t (*state_length)(const void *state); /* these two are NULL unless the state grows */
    int (*truncate)(void *state, int64_t length);
} nncc_model;

/* In libnncc_rt. A pool counts the calling thread among its threads, and serves one run at a time: others wait.
 * It starts no more threads than the process has processors, and after a fork it starts them anew in the child.
 * Returns NULL if the threads cannot be started. */
nncc_pool *nncc_pool_create(int threads);
void nncc_pool_destroy(nncc_pool *pool);

#ifdef __cplusplus
}
#endif

#endif

/* Outside the guard, which the header of a model from an earlier release may have set. */
#ifndef NNCC_ERROR_SIZE
#define NNCC_ERROR_SIZE 4 /* a size is out of its range, past its bound, or at odds with another */
#endif
#ifndef NNCC_ERROR_SELF_TEST
#define NNCC_ERROR_SELF_TEST 5 /* a run of the self-test gave other outputs than it should */
#endif
