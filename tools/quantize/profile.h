/* A profile: the statistics of a model's tensors, by the names that the model file gives them. Nothing in it depends on
 * what the passes do, so a profile outlives the release that made it. docs/quantization.md describes the file. */
#ifndef NNCC_TOOLS_QUANTIZE_PROFILE_H
#define NNCC_TOOLS_QUANTIZE_PROFILE_H

#include "frontend/listing.h"
#include "ir/support/map.h"
#include "passes/quant/statistics.h"

typedef struct WeightDigest {
    const char *name, *digest;
} WeightDigest;

/* What tells one model from another. */
typedef struct Fingerprint {
    const char *file_name;      /* for messages only */
    const char *digest;         /* of the model file */
    LIST(WeightDigest) weights; /* if they are stored outside it */
} Fingerprint;

typedef struct Profile {
    Fingerprint model;
    int64_t samples;
    LIST(Statistics *) tensors;
} Profile;

/* The listing is that of an import whose graph has not been optimised yet. */
bool take_fingerprint(Arena *arena, const char *path, const Listing *listing, Fingerprint *fingerprint, Error *err);

void write_profile(FILE *out, const Profile *profile);
/* Fails unless it is a profile of this model. */
bool read_profile(Arena *arena, const char *path, const Fingerprint *model, Profile *profile, Error *err);

#endif
