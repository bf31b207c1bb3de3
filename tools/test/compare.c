/* Compares a result with its reference. */
#include <math.h>

#include "tools/test/harness.h"

double tolerance_excess(Elem elem, Scalar actual, Scalar expected, Tolerance tolerance)
{
    double x = scalar_to_double(elem, actual);
    double y = scalar_to_double(elem, expected);
    if (!is_float(elem))
        return actual.u == expected.u ? 0 : fmax(fabs(x - y), 1) - tolerance.atol;
    if (x == y || (isnan(x) && isnan(y)))
        return 0;
    return isfinite(x) && isfinite(y) ? fabs(x - y) - tolerance.atol - tolerance.rtol * fabs(y) : INFINITY;
}

bool compare_tensors(const Tensor *actual, const Tensor *expected, Tolerance tolerance, Error *err)
{
    if (!type_equal(&actual->type, &expected->type))
        return fail(err, "it is %s, but %s is expected", type_text(&actual->type).text,
                    type_text(&expected->type).text);
    Arena arena = {0};
    Tensor x = tensor_widen(&arena, actual);
    Tensor y = tensor_widen(&arena, expected);
    int64_t count = type_fixed_count(&x.type);
    int64_t differing = 0;
    int64_t worst = 0;
    double most = 0;
    for (int64_t i = 0; i < count; i++) {
        double off = tolerance_excess(x.type.elem, tensor_get(&x, i), tensor_get(&y, i), tolerance);
        differing += off > 0;
        worst = off > most ? i : worst;
        most = fmax(most, off);
    }
    if (differing) {
        Ints place = type_fixed_shape(&x.type);
        for (int64_t axis = place.len - 1, rest = worst; axis >= 0; rest /= type_fixed_dim(&x.type, (int)axis--))
            place.at[axis] = rest % place.at[axis];
        fail(err, "%" PRId64 " of %" PRId64 " values differ; the worst, at [%s], is %.9g where %.9g is expected",
             differing, count, ints_text(place, ", ").text, tensor_get_double(&x, worst), tensor_get_double(&y, worst));
    }
    arena_free(&arena);
    return differing == 0;
}
