/* The flags of quantisation, and the way from a profile's file to what the pass takes. */
#ifndef NNCC_TOOLS_QUANTIZE_LOAD_PROFILE_H
#define NNCC_TOOLS_QUANTIZE_LOAD_PROFILE_H

#include "frontend/listing.h"
#include "passes/quant/apply_profile.h"
#include "tools/driver/flags.h"

/* These set a QuantizeOptions. */
extern const Flag quantize_flags[];

/* Fails on a flag that needs a profile, if there is none. */
bool check_quantize_flags(const QuantizeOptions *options, Error *err);
/* Reads the options' profile, and pairs its tensors with the nodes of an import that has not been optimised yet.
 * Fails if it is another model's profile, or if a word of `kept` names nothing. */
bool load_profile(Graph *g, const char *model_path, const Listing *listing, const QuantizeOptions *options,
                  ProfiledNodes *profiled);

#endif
