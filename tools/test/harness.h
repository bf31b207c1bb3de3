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
} TestOptions;

typedef struct Verdict {
    enum { CASE_PASSED, CASE_FAILED, CASE_SKIPPED } kind;
    bool bound_inputs; /* an input had to be made a constant, since its value decides a shape */
} Verdict;

/* A case is skipped only if it has no data. The cause of a failure goes to err. */
Verdict run_case(const char *folder, const TestOptions *options, Error *err);
/* NaNs match NaNs. Integers must be equal, unless atol is 1 or more. */
bool compare_tensors(const Tensor *actual, const Tensor *expected, Tolerance tolerance, Error *err);

#endif
