/* Glow's bundles: the same kernels behind the entry point and the header that its model-compiler writes. */
#ifndef NNCC_BACKEND_INTERFACE_BUNDLE_H
#define NNCC_BACKEND_INTERFACE_BUNDLE_H

#include "backend/module.h"

typedef enum BundleApi { BUNDLE_STATIC, BUNDLE_DYNAMIC } BundleApi;

/* The module with int entry(constantWeight, mutableWeight, activations) for its entry points. NULL on failure. */
Module *bundle_module(const Module *m, const char *entry, BundleApi api, Error *err);
/* Takes the result of bundle_module. */
void bundle_print_header(FILE *out, const Module *bundle, BundleApi api);
/* The constant region, as bytes or as the items of an array initialiser. */
void bundle_write_weights(FILE *out, const Program *p);
void bundle_print_weights(FILE *out, const Program *p);

#endif
