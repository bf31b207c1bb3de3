/* The type in which a nest adds up many values. */
#include "ir/kernel/kernel.h"

/* Adding n like terms one by one can lose n * 2^-25 of a float32 sum, which is 1e-4 at this length. At 2^24 terms the
 * sum stops growing altogether. */
enum { MAX_FLOAT32_TERMS = 4096 };

Elem sum_type(Elem elem, int64_t terms)
{
    Elem compute = elem_info(elem)->compute;
    return compute == F32 && terms > MAX_FLOAT32_TERMS ? F64 : compute;
}

Elem mean_type(Elem elem, int64_t terms)
{
    int bits = elem_bits(elem);
    if (is_float(elem) || bits == 64)
        return sum_type(elem, terms);
    return terms <= (int64_t)INT32_MAX >> bits ? I32 : I64;
}
