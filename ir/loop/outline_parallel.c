/* Turns parallel loops into tasks for a thread pool.
 *
 * Which task runs an iteration changes nothing that the iteration computes, so results do not depend on the number
 * of threads. */
#include "ir/loop/build.h"

/* task(params..., task, tasks): for i from count * task / tasks up to count * (task + 1) / tasks: body */
static Function *task_function(Arena *arena, const Function *fn, const Stmt *loop, int number)
{
    Builder b = builder_new(arena, arena_printf(arena, "%s_task%d", fn->name, number));
    /* The body moves as it is, so its variables keep their ids. */
    EACH (Expr, var, fn->vars)
        PUSH(arena, b.fn->vars, var);
    EACH (Expr, param, fn->params)
        PUSH(arena, b.fn->params, param);
    PUSH(arena, b.fn->params, loop->task);
    Expr *tasks = builder_param(&b, INDEX, "tasks");

    Stmt share = {.kind = ST_FOR, .var = loop->var, .body = loop->body};
    /* In a local, a count that varies is no size to the builder, which could else ask for another parameter. */
    Expr *count = loop->end->kind == EX_CONST ? loop->end : ex_local(&b, "count", loop->end);
    share.begin = ex_div(&b, ex_mul(&b, loop->task, count), tasks);
    share.end = ex_div(&b, ex_mul(&b, ix_plus(&b, loop->task, 1), count), tasks);
    *stmt_append(&b, ST_FOR) = share;
    b.fn->is_task = true;
    b.fn->variant = fn->variant;
    tasks->uses = share.begin->uses = share.end->uses = 1;
    return b.fn;
}

/* A loop that turns out to have one iteration runs where it is called. */
static Expr *pool_for_loop(Builder *b, Expr *pool, const Stmt *loop)
{
    if (loop->end->low > 1)
        return pool;
    Expr *end = ex_local(b, "count", loop->end);
    Expr *is_shared = ex_lt(b, ix(b, 1), end);
    Expr *chosen = ex_select(b, is_shared, pool, ex_const(b, POINTER, (Scalar){0}));
    end->uses = is_shared->uses = chosen->uses = 1;
    return chosen;
}

bool function_split_parallel(Arena *arena, Function *fn, int threads, Functions *tasks)
{
    Builder b = {.arena = arena, .fn = fn};
    Block before = fn->body;
    fn->body = (Block){0};
    PUSH(arena, b.open, &fn->body);
    Expr *pool = NULL;
    int number = 0;
    EACH (Stmt, stmt, before) {
        if (stmt->kind == ST_PARALLEL) {
            pool = pool ? pool : var_new(&b, POINTER, 1, "pool");
            PUSH(arena, *tasks, task_function(arena, fn, stmt, number++));
            *stmt = (Stmt){
                .kind = ST_DISPATCH,
                .callee = tasks->at[tasks->len - 1],
                .args = fn->params,
                .pointer = pool_for_loop(&b, pool, stmt),
                .tasks = (int)min_i64(threads, stmt->end->high),
            };
        }
        PUSH(arena, fn->body, stmt);
    }
    if (pool) {
        pool->uses = number;
        PUSH(arena, fn->params, pool);
    }
    return pool != NULL;
}
