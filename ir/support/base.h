/* The standard headers and the integer helpers that every file uses. */
#ifndef NNCC_IR_SUPPORT_BASE_H
#define NNCC_IR_SUPPORT_BASE_H

#include <assert.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define UNREACHABLE() (assert(!"unreachable"), abort())

static inline int64_t min_i64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* For a >= 0 and b > 0. */
static inline int64_t ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

static inline int64_t round_up(int64_t a, int64_t multiple)
{
    return ceil_div(a, multiple) * multiple;
}

/* Never negative. */
static inline int64_t gcd_i64(int64_t a, int64_t b)
{
    return b ? gcd_i64(b, a % b) : imaxabs(a);
}

/* Saturating arithmetic: a size that overflows stays huge, and so fails the next check against a limit. */
static inline int64_t sat_add(int64_t a, int64_t b)
{
    int64_t sum = 0;
    if (__builtin_add_overflow(a, b, &sum))
        return a < 0 ? INT64_MIN : INT64_MAX;
    return sum;
}

static inline int64_t sat_mul(int64_t a, int64_t b)
{
    int64_t product = 0;
    if (__builtin_mul_overflow(a, b, &product))
        return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
    return product;
}

static inline bool streq(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

#endif
