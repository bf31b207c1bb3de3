/* Checks the types and scopes of a loop IR function. */
#include "ir/loop/loop.h"

typedef struct Verifier {
    bool *in_scope; /* by variable id */
    const Function *fn;
    Error *err;
} Verifier;

static bool same_type(const Expr *a, const Expr *b)
{
    return a->elem == b->elem && a->lanes == b->lanes;
}

static bool is_scalar(const Expr *e, Elem elem)
{
    return e->elem == elem && e->lanes == 1;
}

static bool is_access(const Expr *pointer, const Expr *index, const Expr *value, int active, const Expr *actual)
{
    if (actual && (!is_scalar(actual, INDEX) || value->lanes == 1))
        return false;
    return is_scalar(pointer, POINTER) && is_scalar(index, INDEX) && value->elem != BOOL && active >= 1 &&
           active <= value->lanes;
}

static bool is_shuffle(const Expr *e)
{
    for (int i = 0; i < e->lanes; i++)
        if (e->mask[i] < 0 || e->mask[i] >= 2 * e->arg[0]->lanes)
            return false;
    return same_type(e->arg[0], e->arg[1]) && e->elem == e->arg[0]->elem;
}

static bool is_well_typed(const Expr *e)
{
    const Expr *x = e->arg[0];
    const Expr *y = e->arg[1];
    switch (e->kind) {
    case EX_CONST:
    case EX_VAR:
    case EX_SYMBOL: return elem_info(e->elem)->compute == e->elem;
    case EX_OFFSET: return is_scalar(x, POINTER) && is_scalar(y, INDEX);
    case EX_LOAD: return is_access(x, y, e, e->active, e->arg[2]);
    case EX_ADD:
    case EX_SUB:
    case EX_MUL:
    case EX_DIV: return e->elem != BOOL && same_type(e, x) && same_type(e, y);
    case EX_REM:
    case EX_SHL:
    case EX_SHR: return is_integer(e->elem) && same_type(e, x) && same_type(e, y);
    case EX_AND:
    case EX_OR:
    case EX_XOR: return !is_float(e->elem) && same_type(e, x) && same_type(e, y);
    case EX_EQ:
    case EX_NE:
    case EX_LT:
    case EX_LE: return x->elem != BOOL && same_type(x, y) && e->lanes == x->lanes;
    case EX_SELECT: return x->elem == BOOL && x->lanes == e->lanes && same_type(e, y) && same_type(e, e->arg[2]);
    case EX_ANY: return is_scalar(e, BOOL) && x->elem == BOOL && x->lanes > 1;
    case EX_FMA: return is_float(e->elem) && same_type(e, x) && same_type(e, y) && same_type(e, e->arg[2]);
    case EX_DOT_I16:
    case EX_DOT_I8:
    case EX_DOT_HALVES:
    case EX_DOT_U8: return e->elem == I32 && same_type(e, x) && same_type(e, y) && same_type(e, e->arg[2]);
    case EX_DOT_ACROSS:
        return is_scalar(e, I32) && same_type(e, e->arg[2]) && x->elem == I32 && x->lanes == 4 && same_type(x, y);
    case EX_DOT_MATRIX:
        return e->elem == I32 && e->lanes == 4 && same_type(e, x) && same_type(e, y) && same_type(e, e->arg[2]);
    case EX_WIDEN_I8: return is_scalar(x, I32) && same_type(e, x) && y->kind == EX_CONST && y->value.u <= 1;
    case EX_MUL_Q31:
    case EX_MUL_Q31_ROUND:
    case EX_SHR_ROUND: return e->elem == I32 && same_type(e, x) && same_type(e, y);
    case EX_WIDEN_F16: return e->elem == F32 && x->elem == U16 && e->lanes == x->lanes;
    case EX_NARROW_F16:
    case EX_NARROW_BF16: return e->elem == U16 && x->elem == F32 && e->lanes == x->lanes;
    case EX_DOT_BF16:
        return e->elem == F32 && same_type(e, e->arg[2]) && x->elem == I32 && e->lanes == x->lanes && same_type(x, y);
    case EX_SQRT: return is_float(e->elem) && same_type(e, x);
    case EX_LIBM: return is_float(e->elem) && e->lanes == 1 && same_type(e, x) && (!y || same_type(e, y));
    case EX_CONVERT: return e->elem != BOOL && x->elem != BOOL && e->lanes == x->lanes;
    case EX_BITCAST: return x->elem != BOOL && e->lanes * elem_bits(e->elem) == x->lanes * elem_bits(x->elem);
    case EX_SPLAT: return is_scalar(x, e->elem) && e->elem != INDEX && e->elem != POINTER;
    case EX_SHUFFLE: return is_shuffle(e);
    }
    return false;
}

static void check_expr(Verifier *v, const Expr *e)
{
    if (!e)
        return;
    if (e->kind == EX_VAR && (e->id >= v->fn->vars.len || v->fn->vars.at[e->id] != e || !v->in_scope[e->id]))
        fail(v->err, "%s.%d is used outside its scope", e->name, e->id);
    if (!is_well_typed(e))
        fail(v->err, "the operands of a %s have the wrong types", expr_kind_name(e->kind));
    for (int i = 0; i < COUNT_OF(e->arg); i++)
        check_expr(v, e->arg[i]);
}

static bool arguments_match(const Stmt *s)
{
    if (s->args.len + (s->kind == ST_DISPATCH ? 2 : 0) != s->callee->params.len)
        return false;
    for (int i = 0; i < s->args.len; i++)
        if (!same_type(s->args.at[i], s->callee->params.at[i]))
            return false;
    return true;
}

static bool is_well_formed(const Verifier *v, const Stmt *s)
{
    switch (s->kind) {
    case ST_LET: return same_type(s->var, s->value);
    case ST_SET: return s->var->is_mutable && v->in_scope[s->var->id] && same_type(s->var, s->value);
    case ST_STORE: return is_access(s->pointer, s->index, s->value, s->active, s->end);
    case ST_COPY: return is_scalar(s->pointer, POINTER) && is_scalar(s->source, POINTER) && is_scalar(s->value, INDEX);
    case ST_PREFETCH: return is_scalar(s->pointer, POINTER);
    case ST_FOR: return is_scalar(s->begin, INDEX) && is_scalar(s->end, INDEX);
    case ST_PARALLEL: return false; /* it should have become a dispatch */
    case ST_WHILE: return is_scalar(s->value, BOOL) && s->value->is_mutable;
    case ST_IF: return is_scalar(s->value, BOOL);
    case ST_CALL:
    case ST_DISPATCH: return arguments_match(s);
    case ST_HOOK: return is_scalar(s->pointer, POINTER) && is_scalar(s->value, I32);
    case ST_RETURN: return is_scalar(s->value, v->fn->returns_number ? I64 : I32) && !v->fn->is_task;
    }
    return false;
}

static void check_block(Verifier *v, const Block *block)
{
    EACH (const Stmt, s, *block) {
        const Expr *operands[] = {s->value, s->pointer, s->index, s->source, s->begin, s->end};
        for (int i = 0; i < COUNT_OF(operands); i++)
            check_expr(v, operands[i]);
        EACH (const Expr, arg, s->args)
            check_expr(v, arg);
        if (!is_well_formed(v, s))
            fail(v->err, "a statement of kind %d is malformed", (int)s->kind);

        if (s->kind == ST_DISPATCH)
            function_verify(s->callee, v->err);
        if (s->var)
            v->in_scope[s->var->id] = true;
        check_block(v, &s->body);
        check_block(v, &s->otherwise);
        if (s->kind == ST_FOR && s->var)
            v->in_scope[s->var->id] = false;
    }
    EACH (const Stmt, s, *block)
        if (s->var && s->kind != ST_SET)
            v->in_scope[s->var->id] = false;
}

bool function_verify(const Function *fn, Error *err)
{
    Verifier v = {.in_scope = heap_alloc((size_t)fn->vars.len), .fn = fn, .err = err};
    EACH (const Expr, param, fn->params)
        v.in_scope[param->id] = true;
    check_block(&v, &fn->body);
    free(v.in_scope);
    return !err->failed || fail_within(err, "internal error in function %s", fn->name);
}
