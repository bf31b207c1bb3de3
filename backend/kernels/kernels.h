/* The tuned kernels. Each generator takes the instructions that it is good at and declines the rest, which get the
 * loop nest of ir/nests/ with vectors and threads. */
#ifndef NNCC_BACKEND_KERNELS_KERNELS_H
#define NNCC_BACKEND_KERNELS_KERNELS_H

#include "backend/module.h"

/* Winograd trades weights for time. By default a model's weights grow to at most 2.2 times their size. */
typedef struct WeightBudget {
    int64_t model_bytes;
    double cycles_per_byte; /* what a layer must gain to be allowed one more byte */
    int64_t spare_bytes;    /* left over at that price */
} WeightBudget;

WeightBudget budget_weights(const Program *p, const Target *target);

/* One instruction while its kernel is generated. */
typedef struct Job {
    Kernel *k;
    Builder *b;
    const Target *target;
    const CodegenOptions *options;
    Arena *scratch; /* freed when the kernel is done */
    Program *program;
    Instr *instr;
    Map *packed;          /* the packed weights so far, by their hash */
    int tasks;            /* how many may run at once */
    WeightBudget *budget; /* NULL rules Winograd out */
} Job;

/* Each adds an operand to the instruction, and returns the kernel's pointer to it. */
/* Takes zeroed memory from job_new_weights, once it is filled. Equal weights are stored once. */
Expr *job_add_weights(Job *job, Tensor weights);
Tensor job_new_weights(Job *job, Elem elem, Ints shape);
Expr *job_add_scratch(Job *job, Elem elem, int64_t count);

/* Names the algorithm and its choices, for dumps and profiles. */
void job_describe(Job *job, const char *format, ...) PRINTF_LIKE(2);

/* select.c: the job's kernel, by the first generator that takes it. */
void generate_kernel(Job *job);
/* The same job, for one stage of its chain. */
Job stage_job(const Job *job, int stage);

/* The generators, in the order of the table in select.c. Each returns false, having generated nothing, to decline. */
bool generate_attention(Job *job);
bool generate_bands(Job *job);
bool generate_slide(Job *job);
bool generate_winograd(Job *job);
bool generate_conv(Job *job);
bool generate_matmul(Job *job);
bool generate_transpose(Job *job);

#endif
