/* Profile-guided quantisation of a float model. */
#ifndef NNCC_TOOLS_QUANTIZE_QUANTIZE_H
#define NNCC_TOOLS_QUANTIZE_QUANTIZE_H

#include "frontend/frontend.h"
#include "tools/driver/flags.h"

/* How a tensor's range is chosen from its profile. */
typedef enum Calibration { CALIBRATE_MIN_MAX, CALIBRATE_HISTOGRAM } Calibration;

typedef struct QuantizeOptions {
    const char *profile; /* its path */
    Calibration calibration;
    bool convert_placeholders;
    Strings kept; /* kinds and names of nodes that stay float */
} QuantizeOptions;

/* These set a QuantizeOptions. */
extern const Flag quantize_flags[];

/* Like import_model, but quantised if the options give a profile. */
Graph *import_quantized(Arena *arena, const char *path, const ImportOptions *import, const QuantizeOptions *options,
                        Error *err);

#endif
