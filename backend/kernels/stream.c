/* A core's own prefetcher follows each page by itself, a few lines ahead. On most processors one page at a time fills
 * the path from memory, and the code only has to ask early. Where memory is far away, the core needs several pages
 * under way at once. The kernel still reads in order, but asks for the next window of pages across them, a line from
 * each:
 *
 *                  this window              the next
 *     page 0       reads 0 1 2 3 ...        asks for 0 4 ...
 *     page 1             64 65 ...                   1 5 ...
 *     page 2             ...                         2 6 ...
 *     page 3                                         3 7 ...
 *
 * Windows are aligned in memory, so one kernel's stream runs on into the next kernel's weights. */
#include "backend/kernels/stream.h"

enum {
    PAGE = 4096,
    DISTANCE = 2048, /* for a single page. Tuned on Zen 3, where it makes a product with one row a third faster */
};

/* A window leaves the first cache before it is read, so weights that come from the second would come twice.
 * A Xeon's second cache is up to four times the size that the planners count on. */
int weight_stream_pages(const KernelContext *ctx)
{
    const Machine *machine = &ctx->target->machine;
    return ctx->model_bytes > 4 * machine->l2_bytes ? machine->open_pages : 1;
}

int64_t stream_lead(int pages)
{
    return pages > 1 ? (int64_t)pages * PAGE : DISTANCE;
}

int64_t stream_grain(int pages)
{
    return (int64_t)pages * CACHE_LINE;
}

/* The place in the next window's first page that is as far into that page as the pointer is into its own window. */
static Expr *in_next_window(Builder *b, Expr *pointer, int pages)
{
    Expr *window = ex_int(b, U64, (int64_t)pages * PAGE);
    Expr *within = ex_binary(b, EX_REM, ex_convert(b, ex_let(b, pointer), U64), window);
    Expr *ahead = ex_add(b, ex_sub(b, window, within), ex_div(b, within, ex_int(b, U64, pages)));
    return ex_offset(b, pointer, U8, ex_convert(b, ahead, INDEX));
}

void prefetch_stream(Builder *b, int pages, Expr *pointer, int64_t bytes)
{
    for (int64_t done = 0; done < bytes; done += stream_grain(pages)) {
        Expr *here = ex_offset(b, pointer, U8, ix(b, done));
        Expr *ahead = pages > 1 ? in_next_window(b, here, pages) : ex_offset(b, here, U8, ix(b, DISTANCE));
        for (int page = 0; page < pages; page++)
            st_prefetch(b, ex_offset(b, ahead, U8, ix(b, page * PAGE)));
    }
}
