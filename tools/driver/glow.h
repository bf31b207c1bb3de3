/* The command line of Glow's model-compiler, and the files of its bundles. */
#ifndef NNCC_TOOLS_DRIVER_GLOW_H
#define NNCC_TOOLS_DRIVER_GLOW_H

#include "backend/interface/bundle.h"
#include "tools/driver/emit.h"

typedef struct GlowOptions {
    const char *folder, *entry;
    BundleApi api;
    Strings inputs, symbols; /* as given */
    bool dump_llvm_ir;
} GlowOptions;

extern const Flag glow_flags[];   /* set a GlowOptions */
extern const Flag glow_aliases[]; /* set a CompileOptions; also the flags that nncc lacks */

/* Turns -model-input and -onnx-define-symbol into nncc's own options. Returns the exit status if that fails, else 0. */
int glow_translate(Arena *arena, const Command *command, const GlowOptions *glow, CompileOptions *options);
/* Checks what -model-input said, writes the bundle if one is wanted, and dumps its LLVM IR. */
bool glow_emit(Outputs *outputs, const Module *m, const GlowOptions *glow, Error *err);
/* Warns where the same command line would have given a bundle that behaves otherwise. */
void glow_warn_of_differences(const Module *m, const CompileOptions *options);

#endif
