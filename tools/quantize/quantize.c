/* The flags of quantisation. */
#include "tools/quantize/quantize.h"

const Flag quantize_flags[] = {{0}};

Graph *apply_profile(Graph *g, const QuantizeOptions *options)
{
    return options->profile ? NULL : g;
}
