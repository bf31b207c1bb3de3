/* The nest that sums values and their squares, from which a mean and a variance follow in one pass over the data. */
#include "ir/kernel/kernel.h"

void nest_power_sums(Kernel *k)
{
    Builder *b = k->b;
    Shape x = type_shape(&k->in[0].type);
    Shape result = shape_of(k->anchor);
    int64_t count = k->anchor->attrs.count;
    FOR_ELEMENTS (k, e, SHAPE(result.at[0], result.at[1], result.at[3]), k->lanes) {
        Expr *zero = ex_splat(b, ex_number(b, F64, 0), e.lanes.count);
        Expr *sums[] = {ex_local(b, "sum", zero), ex_local(b, "squares", zero)};
        Expr *first = ix_times(b, e.at[1], count);
        FOR_RANGE (b, i, first, ex_min(b, ix_plus(b, first, count), ix(b, x.at[1]))) {
            Expr *index = index_around(b, x, e.at[0], ix_assume(b, i, x.at[1]), e.at[2]);
            Expr *value = ex_convert(b, operand_load(b, &k->in[0], index, e.lanes), F64);
            st_set(b, sums[0], ex_add(b, sums[0], value));
            st_set(b, sums[1], ex_fma(b, value, value, sums[1]));
        }
        for (int power = 0; power < 2; power++)
            kernel_store(k, ix_flatten(b, (Expr *[]){e.at[0], e.at[1], ix(b, power), e.at[2]}, result), sums[power],
                         e.lanes);
    }
}
