/* The text of -dump-loops. Two kernels with the same text are the same kernel, so it leaves nothing out. */
#include "ir/loop/loop.h"

static const struct {
    const char *name, *infix;
} kinds[] = {
    [EX_CONST] = {"const", NULL},
    [EX_VAR] = {"var", NULL},
    [EX_SYMBOL] = {"symbol", NULL},
    [EX_OFFSET] = {"offset", "+"},
    [EX_LOAD] = {"load", NULL},
    [EX_ADD] = {"add", "+"},
    [EX_SUB] = {"sub", "-"},
    [EX_MUL] = {"mul", "*"},
    [EX_DIV] = {"div", "/"},
    [EX_REM] = {"rem", "%"},
    [EX_AND] = {"and", "&"},
    [EX_OR] = {"or", "|"},
    [EX_XOR] = {"xor", "^"},
    [EX_SHL] = {"shl", "<<"},
    [EX_SHR] = {"shr", ">>"},
    [EX_EQ] = {"eq", "=="},
    [EX_NE] = {"ne", "!="},
    [EX_LT] = {"lt", "<"},
    [EX_LE] = {"le", "<="},
    [EX_SELECT] = {"select", NULL},
    [EX_ANY] = {"any", NULL},
    [EX_FMA] = {"fma", NULL},
    [EX_SQRT] = {"sqrt", NULL},
    [EX_LIBM] = {"libm", NULL},
    [EX_CONVERT] = {"convert", NULL},
    [EX_BITCAST] = {"bitcast", NULL},
    [EX_SPLAT] = {"splat", NULL},
    [EX_SHUFFLE] = {"shuffle", NULL},
    [EX_DOT_I16] = {"dot_i16", NULL},
    [EX_DOT_I8] = {"dot_i8", NULL},
    [EX_DOT_U8] = {"dot_u8", NULL},
    [EX_DOT_HALVES] = {"dot_halves", NULL},
    [EX_DOT_ACROSS] = {"dot_across", NULL},
    [EX_DOT_MATRIX] = {"dot_matrix", NULL},
    [EX_DOT_BF16] = {"dot_bf16", NULL},
    [EX_WIDEN_F16] = {"widen_f16", NULL},
    [EX_NARROW_F16] = {"narrow_f16", NULL},
    [EX_NARROW_BF16] = {"narrow_bf16", NULL},
    [EX_WIDEN_I8] = {"widen_i8", NULL},
    [EX_MUL_Q31] = {"mul_q31", NULL},
    [EX_MUL_Q31_ROUND] = {"mul_q31_round", NULL},
    [EX_SHR_ROUND] = {"shr_round", NULL},
};

const char *expr_kind_name(ExprKind kind)
{
    return kinds[kind].name;
}

const char *expr_kind_infix(ExprKind kind)
{
    return kinds[kind].infix;
}

static void print_type(FILE *out, const Expr *e)
{
    fputs(elem_info(e->elem)->name, out);
    if (e->lanes > 1)
        fprintf(out, "x%d", e->lanes);
}

static void print_expr(FILE *out, const Expr *e, bool nested);

static void print_list(FILE *out, Expr *const *items, int count)
{
    fputc('(', out);
    for (int i = 0; i < count && items[i]; i++) {
        fputs(i ? ", " : "", out);
        print_expr(out, items[i], false);
    }
    fputc(')', out);
}

static void print_element(FILE *out, const Expr *pointer, const Expr *index, const Expr *actual, int active, int lanes)
{
    print_expr(out, pointer, true);
    fputc('[', out);
    print_expr(out, index, false);
    if (actual) {
        fputs(", first ", out);
        print_expr(out, actual, false);
    } else if (active < lanes) {
        fprintf(out, ", first %d", active);
    }
    fputc(']', out);
}

static void print_constant(FILE *out, const Expr *e)
{
    if (e->elem != INDEX) {
        print_type(out, e);
        fputc('(', out);
    }
    print_scalar(out, e->elem, e->value);
    fputs(e->elem != INDEX ? ")" : "", out);
}

static void print_expr(FILE *out, const Expr *e, bool nested)
{
    if (e->kind == EX_CONST) {
        print_constant(out, e);
    } else if (e->kind == EX_VAR) {
        fprintf(out, "%s.%d", e->name, e->id);
    } else if (e->kind == EX_SYMBOL) {
        fprintf(out, "@%s", e->name);
    } else if (e->kind == EX_LOAD) {
        print_element(out, e->arg[0], e->arg[1], e->arg[2], e->active, e->lanes);
    } else if (kinds[e->kind].infix) {
        bool is_sum = e->kind == EX_ADD || e->kind == EX_OFFSET;
        fputs(nested ? "(" : "", out);
        print_expr(out, e->arg[0], !is_sum);
        fprintf(out, " %s ", kinds[e->kind].infix);
        print_expr(out, e->arg[1], !is_sum);
        fputs(nested ? ")" : "", out);
    } else {
        fputs(e->kind == EX_LIBM ? e->name : kinds[e->kind].name, out);
        print_list(out, e->arg, COUNT_OF(e->arg));
        for (int i = 0; e->mask && i < e->lanes; i++)
            fprintf(out, " %d", e->mask[i]);
    }
}

static void print_definition(FILE *out, const Expr *var)
{
    fputs(var->is_mutable ? "var " : "", out);
    print_expr(out, var, false);
    fputs(": ", out);
    print_type(out, var);
}

static void print_call(FILE *out, const Stmt *s)
{
    if (s->var) {
        print_definition(out, s->var);
        fputs(" = ", out);
    }
    if (s->kind == ST_DISPATCH)
        fprintf(out, "dispatch up to %d of ", s->tasks);
    fputs(s->callee->name, out);
    print_list(out, s->args.at, s->args.len);
}

static void print_head(FILE *out, const Stmt *s)
{
    switch (s->kind) {
    case ST_LET: print_definition(out, s->var); break;
    case ST_SET: print_expr(out, s->var, false); break;
    case ST_STORE: print_element(out, s->pointer, s->index, s->end, s->active, s->value->lanes); break;
    case ST_COPY:
        fputs("copy", out);
        print_list(out, (Expr *[]){s->pointer, s->source, s->value}, 3);
        return;
    case ST_PREFETCH:
        fputs("prefetch", out);
        print_list(out, &s->pointer, 1);
        return;
    case ST_HOOK:
        fputs("hook", out);
        print_list(out, (Expr *[]){s->pointer, s->value}, 2);
        return;
    case ST_FOR:
    case ST_PARALLEL:
        fprintf(out, "%sfor %s.%d in range", s->kind == ST_PARALLEL ? "parallel " : "", s->var->name, s->var->id);
        print_list(out, (Expr *[]){s->begin, s->end}, 2);
        return;
    case ST_WHILE: fputs("while ", out); break;
    case ST_IF: fputs("if ", out); break;
    case ST_RETURN: fputs("return ", out); break;
    case ST_CALL:
    case ST_DISPATCH: print_call(out, s); return;
    }
    fputs(s->var || s->pointer ? " = " : "", out);
    print_expr(out, s->value, false);
}

static void print_block(FILE *out, const Block *block, int indent)
{
    fputs(" {\n", out);
    EACH (const Stmt, s, *block) {
        fprintf(out, "%*s", indent + 2, "");
        print_head(out, s);
        if (s->body.len || s->otherwise.len)
            print_block(out, &s->body, indent + 2);
        if (s->otherwise.len) {
            fputs(" else", out);
            print_block(out, &s->otherwise, indent + 2);
        }
        fputc('\n', out);
    }
    fprintf(out, "%*s}", indent, "");
}

void function_print(FILE *out, const Function *fn)
{
    if (fn->comment)
        fprintf(out, "// %s\n", fn->comment);
    fprintf(out, "function %s", fn->name);
    print_list(out, fn->params.at, fn->params.len);
    print_block(out, &fn->body, 0);
    fputc('\n', out);
}
