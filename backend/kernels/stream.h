/* Prefetching for a kernel that reads a long stretch of memory once, in order, and does little with each byte. */
#ifndef NNCC_BACKEND_KERNELS_STREAM_H
#define NNCC_BACKEND_KERNELS_STREAM_H

#include "backend/kernels/kernels.h"

/* From how many pages at once to fetch constant weights. */
int weight_stream_pages(const KernelContext *ctx);

/* Call it before reading so many bytes at the pointer, where the last call's bytes have ended. */
void prefetch_stream(Builder *b, int pages, Expr *pointer, int64_t bytes);
/* How far ahead of the pointer that fetches, on average. So much is fetched in vain at the end of a stream. */
int64_t stream_lead(int pages);
/* It fetches a multiple of this, so a call for fewer bytes repeats some work. */
int64_t stream_grain(int pages);

#endif
