/* The files that nncc writes for a module. */
#ifndef NNCC_TOOLS_DRIVER_EMIT_H
#define NNCC_TOOLS_DRIVER_EMIT_H

#include "tools/driver/compile.h"
#include "tools/driver/output.h"

typedef struct EmitOptions {
    bool object, c, shared, llvm, assembly;
    const char *path;
} EmitOptions;

extern const Flag emit_flags[];   /* set an EmitOptions */
extern const Flag target_flags[]; /* set a CompileOptions */

bool emits_anything(const EmitOptions *options);
bool emit_files(Outputs *outputs, const Module *m, const EmitOptions *options, Error *err);

#endif
