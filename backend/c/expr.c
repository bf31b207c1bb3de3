/* Loop IR expressions as C. Scalars are ISO C; vectors use the extensions of gcc and clang.
 *
 * A scalar bool is an int that is 0 or 1, and a vector of them has int32 lanes that are 0 or -1. Pointers are char *.
 * Signed arithmetic goes through unsigned types, where it wraps. */
#include <ctype.h>
#include <float.h>
#include <math.h>

#include "backend/c/c.h"

const char *c_scalar_type(Elem elem)
{
    return elem == BOOL ? "int" : elem_info(elem)->c_type;
}

void c_print_type(FILE *out, Elem elem, int lanes)
{
    if (lanes == 1)
        fputs(c_scalar_type(elem), out);
    else
        fprintf(out, "%sx%d", elem_info(elem == BOOL ? I32 : elem)->name, lanes);
}

static void print_cast(FILE *out, Elem elem, int lanes)
{
    fputc('(', out);
    c_print_type(out, elem, lanes);
    fputc(')', out);
}

/* Under x87 a literal keeps more digits than its type has, unless it is cast. */
static void print_real(FILE *out, Elem elem, double value)
{
    ShortText digits;
    snprintf(digits.text, sizeof digits.text, "%#.*g", elem == F32 ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG, value);
    if (strtold(digits.text, NULL) != value)
        print_cast(out, elem, 1);
    fprintf(out, "%s%s", digits.text, elem == F32 ? "f" : "");
}

void c_print_number(FILE *out, Elem elem, Scalar value)
{
    if (is_float(elem) && !isfinite(value.f))
        fprintf(out, "%s(%s)%s", value.f < 0 ? "-" : "", c_scalar_type(elem), isnan(value.f) ? "NAN" : "INFINITY");
    else if (is_float(elem))
        print_real(out, elem, value.f);
    else if (elem == POINTER)
        fputs("0", out);
    else if (!is_signed(elem))
        fprintf(out, "%" PRIu64 "%s", value.u, elem == U32 || elem == U64 ? "u" : "");
    else if (value.i == elem_lowest(elem))
        fprintf(out, "(%" PRId64 " - 1)", value.i + 1);
    else
        fprintf(out, "%" PRId64, value.i);
}

/* The integer type with lanes as wide as elem's. */
static Elem integer_like(Elem elem, bool with_sign)
{
    static const Elem types[][2] = {[1] = {U8, I8}, [2] = {U16, I16}, [4] = {U32, I32}, [8] = {U64, I64}};
    return types[elem == BOOL ? 4 : elem_size(elem)][with_sign];
}

static void print_operand(FILE *out, const Expr *e)
{
    bool is_leaf = e->kind == EX_VAR || (e->kind == EX_CONST && e->lanes == 1);
    fputs(is_leaf ? "" : "(", out);
    c_print_expr(out, e);
    fputs(is_leaf ? "" : ")", out);
}

static void print_as(FILE *out, Elem elem, const Expr *e)
{
    if (elem != e->elem || e->kind == EX_CONST)
        print_cast(out, elem, e->lanes);
    print_operand(out, e);
}

/* Prints the format with each '@' as the next operand of e. */
static void print_format(FILE *out, const char *format, const Expr *e)
{
    for (int next = 0; *format; format++) {
        if (*format == '@')
            print_operand(out, e->arg[next++]);
        else
            fputc(*format, out);
    }
}

/* A vector written lane by lane, which compilers turn back into one instruction. */
static void print_lanes(FILE *out, const Expr *e)
{
    if (e->lanes > 1)
        print_cast(out, e->elem, e->lanes);
    fputs(e->lanes > 1 ? "{" : "", out);
    for (int i = 0; i < e->lanes; i++) {
        const Expr *x = e->kind == EX_SHUFFLE ? e->arg[e->mask[i] / e->arg[0]->lanes] : e->arg[0];
        fputs(i ? ", " : "", out);
        if (e->elem == BOOL && (e->lanes > 1) != (x && x->lanes > 1))
            fputc('-', out);
        if (!x) {
            if (e->name) /* a number that depends on the C compiler's target */
                fputs(e->name, out);
            else
                c_print_number(out, e->elem, e->value);
            continue;
        }
        if (e->kind == EX_SQRT)
            fputs(e->elem == F32 ? "sqrtf(" : "sqrt(", out);
        print_operand(out, x);
        if (x->lanes > 1)
            fprintf(out, "[%d]", e->kind == EX_SHUFFLE ? e->mask[i] % x->lanes : i);
        fputs(e->kind == EX_SQRT ? ")" : "", out);
    }
    fputs(e->lanes > 1 ? "}" : "", out);
}

static void print_shuffle(FILE *out, const Expr *e)
{
    if (e->lanes == 1 || e->arg[0]->lanes == 1) {
        print_lanes(out, e);
        return;
    }
    fputs("NNCC_SHUFFLE(", out);
    c_print_type(out, e->elem, e->lanes);
    print_format(out, ", @, @", e);
    for (int i = 0; i < e->lanes; i++)
        fprintf(out, ", %d", e->mask[i]);
    fputc(')', out);
}

static void print_arithmetic(FILE *out, const Expr *e)
{
    if (e->kind == EX_MUL && is_float(e->elem)) {
        print_format(out, "NNCC_UNFUSED(@ * @)", e);
        return;
    }
    if (e->kind == EX_ADD && e->elem == F64 && e->lanes == 1) {
        print_format(out, "NNCC_ADD_F64(@, @)", e);
        return;
    }
    bool wraps = is_integer(e->elem) && e->elem != INDEX && (e->kind <= EX_MUL || e->kind == EX_SHL);
    Elem elem = e->elem;
    if (wraps) /* a narrow scalar would be promoted to int, which may overflow */
        elem = e->lanes == 1 && elem_bits(elem) < 32 ? U32 : integer_like(elem, false);
    if (elem != e->elem)
        print_cast(out, e->elem, e->lanes);
    fputs(elem != e->elem ? "(" : "", out);
    for (int i = 0; i < 2; i++) {
        if (i)
            fprintf(out, " %s ", expr_kind_infix(e->kind));
        if (is_integer(elem) && elem != INDEX)
            print_as(out, elem, e->arg[i]);
        else
            print_operand(out, e->arg[i]);
    }
    fputs(elem != e->elem ? ")" : "", out);
}

static bool is_limit(const Expr *x, bool highest)
{
    return x->kind == EX_CONST && (highest ? x->value.u == elem_highest(x->elem) : x->value.i == elem_lowest(x->elem));
}

/* Compilers warn of a comparison of integers that can go only one way. */
static bool is_foregone(const Expr *e)
{
    const Expr *x = e->arg[0];
    const Expr *y = e->arg[1];
    if (!is_integer(x->elem))
        return false;
    if (e->kind == EX_LT || e->kind == EX_LE)
        return x == y || is_limit(x, e->kind == EX_LT) || is_limit(y, e->kind == EX_LE);
    return x == y;
}

static void print_comparison(FILE *out, const Expr *e)
{
    if (e->lanes == 1 && is_foregone(e)) {
        print_format(out, e->kind == EX_EQ || e->kind == EX_LE ? "((void)@, (void)@, 1)" : "((void)@, (void)@, 0)", e);
        return;
    }
    fputs(e->lanes > 1 ? "__builtin_convertvector(" : "", out);
    print_operand(out, e->arg[0]);
    fprintf(out, " %s ", expr_kind_infix(e->kind));
    print_operand(out, e->arg[1]);
    if (e->lanes > 1)
        fprintf(out, ", i32x%d)", e->lanes);
}

static void print_select(FILE *out, const Expr *e)
{
    if (e->lanes == 1) {
        print_format(out, "@ ? @ : @", e);
        return;
    }
    fputs("NNCC_SELECT(", out);
    c_print_type(out, e->elem, e->lanes);
    fputs(", ", out);
    c_print_type(out, integer_like(e->elem, true), e->lanes);
    print_format(out, ", @, @, @)", e);
}

/* Two lanes at a time, where there is a vector type for that. */
static void print_any(FILE *out, const Expr *e)
{
    int lanes = e->arg[0]->lanes;
    int words = lanes > 2 ? lanes / 2 : lanes;
    for (int i = 0; i < words; i++) {
        fputs(i ? " | (" : "((", out);
        print_cast(out, words < lanes ? I64 : I32, words);
        print_operand(out, e->arg[0]);
        fprintf(out, ")[%d]", i);
    }
    fputs(") != 0", out);
}

static void print_conversion(FILE *out, const Expr *e)
{
    if (e->lanes == 1) {
        print_as(out, e->elem, e->arg[0]);
        return;
    }
    /* gcc 12 takes a vector apart unless the width only doubles or halves. */
    Elem from = e->arg[0]->elem;
    bool in_two_steps = is_integer(from) && is_integer(e->elem) && elem_size(from) + elem_size(e->elem) == 5;
    print_format(
        out, in_two_steps ? "__builtin_convertvector(__builtin_convertvector(@, " : "__builtin_convertvector(@, ", e);
    if (in_two_steps)
        fprintf(out, "i16x%d), ", e->lanes);
    c_print_type(out, e->elem, e->lanes);
    fputc(')', out);
}

static void print_bitcast(FILE *out, const Expr *e)
{
    const Expr *x = e->arg[0];
    if (e->lanes > 1 && x->lanes > 1) {
        print_cast(out, e->elem, e->lanes);
        print_operand(out, x);
        return;
    }
    if (e->lanes == 1 && x->lanes == 1) {
        fprintf(out, "(nncc_bits){.%s = ", elem_info(x->elem)->name);
        print_operand(out, x);
        fprintf(out, "}.%s", elem_info(e->elem)->name);
        return;
    }
    fputs("((union { ", out);
    c_print_type(out, x->elem, x->lanes);
    fputs(" from; ", out);
    c_print_type(out, e->elem, e->lanes);
    print_format(out, " to; }){@}).to", e);
}

/* Each factor is shifted to the top of its lane, and back down with or without its sign. */
static void print_dot(FILE *out, const Expr *e)
{
    int bits = elem_bits(dot_factor(e->kind, 0));
    print_cast(out, I32, e->lanes);
    fputc('(', out);
    print_as(out, U32, e->arg[2]);
    for (int above = 0; above < 32; above += bits) {
        for (int i = 0; i < 2; i++) {
            fputs(i ? " * " : " + ", out);
            print_cast(out, U32, e->lanes);
            fputc('(', out);
            print_cast(out, is_signed(dot_factor(e->kind, i)) ? I32 : U32, e->lanes);
            fputc('(', out);
            print_as(out, U32, e->arg[i]);
            fprintf(out, " << %d) >> %d)", above, 32 - bits);
        }
    }
    fputc(')', out);
}

/* The id makes a name unique. A parameter of an exported function has the caller's type, and a name from the model. */
static void print_variable(FILE *out, const Expr *var)
{
    bool ends_in_digit = var->name[0] && isdigit((unsigned char)var->name[strlen(var->name) - 1]);
    if (var->c_type)
        fprintf(out, "(%s)p%d", c_scalar_type(var->elem), var->id);
    else
        fprintf(out, "%s%s%d", var->name, ends_in_digit ? "_" : "", var->id);
}

void c_print_address(FILE *out, Elem elem, const Expr *pointer, const Expr *index)
{
    fprintf(out, "(%s_memory *)", elem_info(elem)->name);
    print_operand(out, pointer);
    if (index->kind != EX_CONST || index->value.i != 0) {
        fputs(" + ", out);
        print_operand(out, index);
    }
}

void c_print_expr(FILE *out, const Expr *e)
{
    const char *macro = c_instruction_macro(e);
    if (macro) {
        fputs(macro, out);
        print_format(out, e->arg[2] ? "(@, @, @)" : e->arg[1] ? "(@, @)" : "(@)", e);
        return;
    }
    switch (e->kind) {
    case EX_VAR: print_variable(out, e); break;
    case EX_SYMBOL: fprintf(out, "(char *)%s", e->name); break;
    case EX_OFFSET: print_format(out, "@ + @", e); break;
    case EX_LOAD:
        fputs("*", out);
        if (e->lanes > 1)
            fprintf(out, "(%sx%d_memory *)", elem_info(e->elem)->name, e->lanes);
        fputc('(', out);
        c_print_address(out, e->elem, e->arg[0], e->arg[1]);
        fputc(')', out);
        break;
    case EX_EQ:
    case EX_NE:
    case EX_LT:
    case EX_LE: print_comparison(out, e); break;
    case EX_SELECT: print_select(out, e); break;
    case EX_ANY: print_any(out, e); break;
    case EX_FMA: print_format(out, "@ * @ + @", e); break;
    case EX_LIBM:
        fprintf(out, "%s%s", e->name, e->elem == F32 ? "f" : "");
        print_format(out, e->arg[1] ? "(@, @)" : "(@)", e);
        break;
    case EX_CONVERT: print_conversion(out, e); break;
    case EX_BITCAST: print_bitcast(out, e); break;
    case EX_DOT_I16:
    case EX_DOT_I8:
    case EX_DOT_U8: print_dot(out, e); break;
    case EX_CONST:
    case EX_SQRT:
    case EX_SPLAT: print_lanes(out, e); break;
    case EX_SHUFFLE: print_shuffle(out, e); break;
    default: print_arithmetic(out, e);
    }
}
