/* Tied weights: a table of embeddings that is also the matrix of a product, as a language model's is of its last layer.
 *
 * The product needs the matrix packed, and a gather reads only a few rows. So the gather reads them out of the packed
 * matrix, and the table itself is not stored. They are matched by their values, since a file may hold both. */
#ifndef NNCC_BACKEND_KERNELS_TIED_H
#define NNCC_BACKEND_KERNELS_TIED_H

#include "backend/kernels/kernels.h"

/* The constants that gathers read. Their kernels must be planned after all others. */
Tables *find_tables(Arena *arena, const Program *p);
bool reads_table(const Tables *tables, const Instr *instr);

/* A constant as a matrix, with strides in elements. Elements narrower than a byte must be dense. */
typedef struct TableView {
    const Tensor *values;
    int64_t first, rows, length, row_stride, step;
} TableView;

/* Tells that the kernel's `packed` weights hold this matrix. The packing is the first member of a struct of that size,
 * which is copied. */
void offer_packed_table(KernelContext *ctx, TableView view, const Expr *packed, const Packing *packing, size_t size);
/* Has a gather read its table where it was offered, if it was. */
void use_packed_table(KernelContext *ctx);

#endif
