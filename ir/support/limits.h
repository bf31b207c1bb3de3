/* The sizes past which a model is refused. All are far above those of real models. */
#ifndef NNCC_IR_SUPPORT_LIMITS_H
#define NNCC_IR_SUPPORT_LIMITS_H

#include <stdint.h>

#define MAX_RANK 10
#define MAX_ELEMENTS (INT64_C(1) << 36)   /* in one tensor */
#define MAX_WINDOW (INT64_C(1) << 24)     /* a kernel size, stride, dilation or padding */
#define MAX_NESTING 64                    /* subgraphs and function calls inside one another */
#define MAX_SYMBOLS 4096                  /* sizes that vary independently */
#define MAX_FOLD_BYTES (INT64_C(1) << 30) /* one constant made by folding, unless its operands are as large */
#define MAX_FOLD_WORK (INT64_C(1) << 31)  /* loop iterations spent on folding one model */

#endif
