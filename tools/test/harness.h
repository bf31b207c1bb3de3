/* Runs cases in the layout of ONNX's backend tests, and compares their outputs with the references. */
#ifndef NNCC_TOOLS_TEST_HARNESS_H
#define NNCC_TOOLS_TEST_HARNESS_H

#include "tools/driver/compile.h"
#include "tools/driver/runner.h"

/* A value may be off by atol + rtol * |expected|. */
typedef struct Tolerance {
    double rtol, atol;
} Tolerance;

typedef struct TestOptions {
    CompileOptions compile;
    Backend backend;
    Tolerance tolerance;
    bool find_divergence;
} TestOptions;

typedef struct Verdict {
    enum { CASE_PASSED, CASE_FAILED, CASE_SKIPPED } kind;
    bool bound_inputs; /* an input had to be made a constant, since its value decides a shape */
    bool is_explained; /* the error's note says where the programs diverge */
} Verdict;

/* options.c */
const FlagGroup *test_flag_groups(Arena *arena, TestOptions *options);
/* Adds the flags in the file to the options. */
bool read_flags_file(Arena *arena, const char *path, TestOptions *options, Error *err);

/* suite.c. With a model, each path is a folder of data sets for it. */
bool gather_cases(Arena *arena, Strings paths, const char *model, Strings *cases, Error *err);
/* Prints a line for each case and the totals. Returns whether none failed. */
bool run_cases(Strings cases, const TestOptions *options);

/* case.c. The model in a folder, or NULL. */
const char *case_model(Arena *arena, const char *folder);
/* A case is skipped only if it has no data. The cause of a failure goes to err. */
Verdict run_case(const char *folder, const TestOptions *given, Error *err);

/* compare.c. NaNs match NaNs. Integers must be equal, unless atol is 1 or more. */
bool compare_tensors(const Tensor *actual, const Tensor *expected, Tolerance tolerance, Error *err);
/* How far a value is past the tolerance; not above 0 if it is within. */
double tolerance_excess(Elem elem, Scalar actual, Scalar expected, Tolerance tolerance);

typedef struct Divergence {
    const Instr *instr;       /* of the optimised program; NULL if none departs */
    int64_t differing, count; /* of its values */
    double error, scale;      /* the largest difference, and the largest magnitude in the plain result */
} Divergence;

/* divergence.c. Runs two programs of one model, which have probes and the same inputs. Fails if the plain one does. */
bool find_divergence(const Runner *optimized, const Runner *plain, Tolerance tolerance, Divergence *found, Error *err);
const char *describe_divergence(Arena *arena, const Divergence *divergence);

#endif
