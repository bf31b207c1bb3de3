/* The builder's functions, variables, blocks and statements. */
#include "ir/loop/build.h"

Builder builder_new(Arena *arena, const char *name)
{
    Builder b = {.arena = arena, .fn = NEW(arena, Function)};
    b.fn->name = name;
    b.task = ix(&b, 0);
    PUSH(arena, b.open, &b.fn->body);
    return b;
}

Function *builder_finish(Builder *b)
{
    assert(b->open.len == 1);
    function_finish(b->fn);
    EACH (Expr, size, b->fn->sizes)
        if (size->uses)
            PUSH(b->arena, b->fn->params, size);
    return b->fn;
}

Expr *expr_new(Builder *b, ExprKind kind, Elem elem, int lanes)
{
    assert(lanes <= MAX_LANES && (lanes & (lanes - 1)) == 0);
    Expr *e = NEW(b->arena, Expr);
    *e = (Expr){.kind = kind, .elem = elem, .lanes = lanes, .low = INT64_MIN, .high = INT64_MAX};
    return e;
}

Expr *var_new(Builder *b, Elem elem, int lanes, const char *name)
{
    Expr *var = expr_new(b, EX_VAR, elem, lanes);
    var->name = name;
    var->id = b->fn->vars.len;
    var->depth = b->open.len;
    PUSH(b->arena, b->fn->vars, var);
    return var;
}

Stmt *stmt_append(Builder *b, StmtKind kind)
{
    Stmt *stmt = NEW(b->arena, Stmt);
    stmt->kind = kind;
    PUSH(b->arena, *b->open.at[b->open.len - 1], stmt);
    return stmt;
}

Expr *builder_param(Builder *b, Elem elem, const char *name)
{
    Expr *param = var_new(b, elem, 1, name);
    param->depth = 1;
    PUSH(b->arena, b->fn->params, param);
    return param;
}

static Expr *define(Builder *b, const char *name, Expr *value)
{
    Stmt *let = stmt_append(b, ST_LET);
    let->value = value;
    let->var = var_new(b, value->elem, value->lanes, name);
    return let->var;
}

Expr *ex_let(Builder *b, Expr *value)
{
    bool is_index = value->elem == INDEX;
    if (value->kind == EX_CONST || (value->kind == EX_VAR && !value->is_mutable) ||
        (is_index && ix_is_size(value, &(Dim){0})))
        return value;
    Expr *var = define(b, "t", value);
    var->low = value->low;
    var->high = value->high;
    if (is_index)
        index_set_last(b, var, ix_last(value));
    return var;
}

static int deepest_variable(const Expr *x)
{
    if (x->kind == EX_VAR || x->kind == EX_CONST)
        return x->kind == EX_VAR && !x->size ? x->depth : 1;
    return (int)max_i64(deepest_variable(x->arg[0]), deepest_variable(x->arg[1]));
}

Expr *index_hoist(Builder *b, Expr *x)
{
    int depth = deepest_variable(x);
    if (depth >= b->open.len)
        return x;
    /* The last statement of that block is the one that is open. A task can read nothing that is outside its loop. */
    Block *outer = b->open.at[depth - 1];
    if (outer == b->open.at[b->open.len - 1] || outer->at[outer->len - 1]->kind == ST_PARALLEL)
        return x;
    Stmt *open = outer->at[--outer->len];
    PUSH(b->arena, b->open, outer);
    Expr *var = ex_let(b, x);
    b->open.len--;
    PUSH(b->arena, *outer, open);
    var->depth = depth;
    return var;
}

Expr *ex_local(Builder *b, const char *name, Expr *initial)
{
    Expr *var = define(b, name, initial);
    var->is_mutable = true;
    return var;
}

Expr *ix_assume_dim(Builder *b, Expr *x, Dim count)
{
    Dim last = dim_sub(count, 1);
    if (x->low >= 0 && dim_at_most(ix_last(x), last))
        return x;
    Expr *var = define(b, "t", x);
    var->low = 0;
    var->high = dim_max(last);
    index_set_last(b, var, last);
    return var;
}

void st_set(Builder *b, Expr *local, Expr *value)
{
    value = ex_splat(b, value, local->lanes);
    if (value == local)
        return;
    Stmt *set = stmt_append(b, ST_SET);
    set->var = local;
    set->value = value;
}

void st_store_part(Builder *b, Expr *pointer, Expr *index, Expr *value, Lanes lanes)
{
    *stmt_append(b, ST_STORE) = (Stmt){.kind = ST_STORE,
                                       .pointer = pointer,
                                       .index = index,
                                       .value = value,
                                       .active = lanes.active,
                                       .end = lanes.actual};
}

void st_store(Builder *b, Expr *pointer, Expr *index, Expr *value)
{
    st_store_part(b, pointer, index, value, FULL(value->lanes));
}

void st_copy(Builder *b, Expr *to, Expr *from, Expr *bytes)
{
    *stmt_append(b, ST_COPY) = (Stmt){.kind = ST_COPY, .pointer = to, .source = from, .value = bytes};
}

void st_prefetch(Builder *b, Expr *pointer)
{
    *stmt_append(b, ST_PREFETCH) = (Stmt){.kind = ST_PREFETCH, .pointer = pointer};
}

Expr *st_call(Builder *b, const Function *callee, Exprs args)
{
    Stmt *call = stmt_append(b, ST_CALL);
    call->callee = callee;
    call->args = args;
    call->var = callee->returns_status ? var_new(b, I32, 1, "status") : NULL;
    return call->var;
}

void st_hook(Builder *b, Expr *hook, Expr *value)
{
    *stmt_append(b, ST_HOOK) = (Stmt){.kind = ST_HOOK, .pointer = hook, .value = value};
}

void st_return(Builder *b, Expr *status)
{
    stmt_append(b, ST_RETURN)->value = status;
    *(status->elem == I64 ? &b->fn->returns_number : &b->fn->returns_status) = true;
}

const char *function_result_c_type(const Function *fn)
{
    return fn->returns_status ? "int" : fn->returns_number ? "int64_t" : "void";
}

/* A block that needs no statement goes on filling the one around it. */
static void open_inline(Builder *b)
{
    Block *current = b->open.at[b->open.len - 1];
    PUSH(b->arena, b->open, current);
}

Expr *loop_open(Builder *b, StmtKind kind, const char *name, Expr *begin, Expr *end)
{
    if (begin->low >= end->high)
        return NULL;
    if (begin->kind == EX_CONST && end->kind == EX_CONST && end->value.i == begin->value.i + 1) {
        open_inline(b);
        return begin;
    }
    end = ex_let(b, end);
    Stmt *loop = stmt_append(b, kind);
    loop->begin = begin;
    loop->end = end;
    loop->var = var_new(b, INDEX, 1, name);
    loop->var->depth++;
    loop->var->low = begin->low;
    loop->var->high = end->high - 1;
    index_set_last(b, loop->var, dim_sub(ix_last(end), 1));
    PUSH(b->arena, b->open, &loop->body);
    if (kind == ST_PARALLEL)
        b->task = loop->task = var_new(b, INDEX, 1, "task");
    return loop->var;
}

static int open_conditional(Builder *b, StmtKind kind, Expr *condition)
{
    Stmt *stmt = stmt_append(b, kind);
    stmt->value = condition;
    PUSH(b->arena, b->open, &stmt->body);
    return b->open.len - 1;
}

int if_open(Builder *b, Expr *condition)
{
    if (condition->kind != EX_CONST)
        return open_conditional(b, ST_IF, condition);
    int depth = b->open.len;
    if (condition->value.i)
        open_inline(b);
    return depth;
}

int while_open(Builder *b, Expr *local)
{
    return open_conditional(b, ST_WHILE, local);
}

void st_else(Builder *b)
{
    const Block *outer = b->open.at[b->open.len - 2];
    Stmt *branch = outer->at[outer->len - 1];
    assert(branch->kind == ST_IF && b->open.at[b->open.len - 1] == &branch->body);
    b->open.at[b->open.len - 1] = &branch->otherwise;
}

Expr *block_close(Builder *b)
{
    b->open.len--;
    if (b->open.at[b->open.len - 1] == &b->fn->body)
        b->task = ix(b, 0);
    return NULL;
}

int loops_open(Builder *b, Expr **coordinates, Shape shape)
{
    int depth = b->open.len;
    for (int axis = 0; axis < shape.len; axis++) {
        assert(dim_max(shape.at[axis]) > 0);
        coordinates[axis] = loop_open(b, ST_FOR, "i", ix(b, 0), ix(b, shape.at[axis]));
    }
    return depth;
}

int loops_close(Builder *b, int depth)
{
    while (b->open.len > depth)
        block_close(b);
    return 0;
}
