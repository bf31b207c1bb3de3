/* The files that nncc writes for a module. */
#ifndef NNCC_TOOLS_DRIVER_EMIT_H
#define NNCC_TOOLS_DRIVER_EMIT_H

#include "backend/llvm/llvm.h"
#include "tools/driver/compile.h"
#include "tools/driver/output.h"

typedef struct EmitOptions {
    bool object, c, shared, llvm, assembly;
    const char *path;
    const char *depfile;
} EmitOptions;

extern const Flag emit_flags[];   /* set an EmitOptions */
extern const Flag target_flags[]; /* set a CompileOptions */

bool emits_anything(const EmitOptions *options);
bool emits_several(const EmitOptions *options);
/* Whether -o names a device or a pipe, beside which no other file can go. */
bool emits_to_stream(const EmitOptions *options);
/* Warns if the C prefix has lost letters of the name that it was made from, so that another model's could be the same.
 */
void warn_of_lost_name(const Module *m, const CompileOptions *options);
/* Fails if the code is to hold more weights than a linker can place. */
bool can_embed_weights(const Module *m, Error *err);
bool emit_files(Outputs *outputs, const Module *m, const EmitOptions *options, Error *err);
bool emit_llvm(Outputs *outputs, const Module *m, const char *path, LlvmOutput kind, Error *err);
/* A rule for Make or Ninja, which says that the main output was made from outputs->sources. */
bool emit_depfile(Outputs *outputs, const Module *m, const EmitOptions *options, Error *err);

/* shared_library.c: links the object into a library with the user's C compiler. */
bool emit_shared(Outputs *outputs, const Module *m, const char *path, Error *err);

#endif
