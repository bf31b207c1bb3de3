/* The table of scalar operations, and their expansion into machine operations. */
#include "ir/loop/scalar.h"

#include <math.h>

#include "ir/quant/rounding.h"

static const ScalarInfo infos[SCALAR_OP_COUNT] = {
    [S_NONE] = {"none", "none", 0, TAKES_ANY},
    [S_CAST] = {"cast", "convertto", 1, TAKES_ANY},
    [S_BITCAST] = {"bitcast", "bitcast", 1, TAKES_ANY},
    [S_NEG] = {"neg", "elementneg", 1, TAKES_NUMBERS},
    [S_ABS] = {"abs", "elementabs", 1, TAKES_NUMBERS},
    [S_SIGN] = {"sign", "elementsign", 1, TAKES_NUMBERS},
    [S_NOT] = {"not", "elementnot", 1, TAKES_BITS},
    [S_FLOOR] = {"floor", "elementfloor", 1, TAKES_FLOATS},
    [S_CEIL] = {"ceil", "elementceil", 1, TAKES_FLOATS},
    [S_ROUND] = {"round", "elementround", 1, TAKES_FLOATS},
    [S_SQRT] = {"sqrt", "elementsqrt", 1, TAKES_FLOATS},
    [S_EXP] = {"exp", "elementexp", 1, TAKES_FLOATS, .is_costly = true},
    [S_EXPM1] = {"expm1", "elementexpm1", 1, TAKES_FLOATS, .is_costly = true},
    [S_LOG] = {"log", "elementlog", 1, TAKES_FLOATS, .is_costly = true},
    [S_LOG1P] = {"log1p", "elementlog1p", 1, TAKES_FLOATS, .is_costly = true},
    [S_TANH] = {"tanh", "tanh", 1, TAKES_FLOATS, .is_costly = true},
    [S_ERF] = {"erf", "elementerf", 1, TAKES_FLOATS, .is_costly = true},
    [S_SIGMOID] = {"sigmoid", "sigmoid", 1, TAKES_FLOATS, .is_costly = true},
    [S_SOFTPLUS] = {"softplus", "softplus", 1, TAKES_FLOATS, .is_costly = true},
    [S_MISH] = {"mish", "mish", 1, TAKES_FLOATS, .is_costly = true},
    [S_GELU] = {"gelu", "gelu", 1, TAKES_FLOATS, .is_costly = true},
    [S_GELU_TANH] = {"gelu_tanh", "gelutanh", 1, TAKES_FLOATS, .is_costly = true},
    [S_SIN] = {"sin", "elementsin", 1, TAKES_FLOATS, .is_costly = true},
    [S_COS] = {"cos", "elementcos", 1, TAKES_FLOATS, .is_costly = true},
    [S_TAN] = {"tan", "elementtan", 1, TAKES_FLOATS, .is_costly = true},
    [S_ASIN] = {"asin", "elementasin", 1, TAKES_FLOATS, .is_costly = true},
    [S_ACOS] = {"acos", "elementacos", 1, TAKES_FLOATS, .is_costly = true},
    [S_ATAN] = {"atan", "elementatan", 1, TAKES_FLOATS, .is_costly = true},
    [S_SINH] = {"sinh", "elementsinh", 1, TAKES_FLOATS, .is_costly = true},
    [S_COSH] = {"cosh", "elementcosh", 1, TAKES_FLOATS, .is_costly = true},
    [S_ASINH] = {"asinh", "elementasinh", 1, TAKES_FLOATS, .is_costly = true},
    [S_ACOSH] = {"acosh", "elementacosh", 1, TAKES_FLOATS, .is_costly = true},
    [S_ATANH] = {"atanh", "elementatanh", 1, TAKES_FLOATS, .is_costly = true},
    [S_ADD] = {"add", "elementadd", 2, TAKES_NUMBERS},
    [S_SUB] = {"sub", "elementsub", 2, TAKES_NUMBERS},
    [S_MUL] = {"mul", "elementmul", 2, TAKES_NUMBERS},
    [S_DIV] = {"div", "elementdiv", 2, TAKES_NUMBERS},
    [S_REM] = {"rem", "elementfmod", 2, TAKES_NUMBERS},
    [S_POW] = {"pow", "elementpow", 2, TAKES_NUMBERS, .is_costly = true},
    [S_MAX] = {"max", "elementmax", 2, TAKES_NUMBERS},
    [S_MIN] = {"min", "elementmin", 2, TAKES_NUMBERS},
    [S_AND] = {"and", "elementand", 2, TAKES_BITS},
    [S_OR] = {"or", "elementor", 2, TAKES_BITS},
    [S_XOR] = {"xor", "elementxor", 2, TAKES_BITS},
    [S_SHL] = {"shl", "elementshl", 2, TAKES_INTEGERS},
    [S_SHR] = {"shr", "elementshr", 2, TAKES_INTEGERS},
    [S_EQ] = {"eq", "elementcmpeq", 2, TAKES_ANY, .gives_bool = true},
    [S_LT] = {"lt", "elementcmplt", 2, TAKES_NUMBERS, .gives_bool = true},
    [S_LE] = {"le", "elementcmplte", 2, TAKES_NUMBERS, .gives_bool = true},
    [S_SELECT] = {"select", "elementselect", 3, TAKES_ANY},
    [S_QUANTIZE] = {"quantize", "quantize", 3, TAKES_ANY},
    [S_DEQUANTIZE] = {"dequantize", "dequantize", 3, TAKES_ANY},
    [S_REQUANTIZE] = {"requantize", "rescalequantized", 3, TAKES_ANY},
    [S_SCALE_ONCE] = {"scale_once", "scaleonce", 3, TAKES_INTEGERS},
    [S_SCALE_TWICE] = {"scale_twice", "scaletwice", 3, TAKES_INTEGERS},
};

const ScalarInfo *scalar_info(ScalarOp op)
{
    return &infos[op];
}

bool scalar_accepts(ScalarOp op, Elem elem)
{
    switch (infos[op].takes) {
    case TAKES_NUMBERS: return elem != BOOL;
    case TAKES_FLOATS: return is_float(elem);
    case TAKES_INTEGERS: return is_integer(elem);
    case TAKES_BITS: return !is_float(elem);
    default: return true;
    }
}

Scalar scalar_identity(ScalarOp op, Elem elem)
{
    switch (op) {
    case S_MUL: return scalar_from_double(elem, 1);
    case S_MAX: return scalar_from_double(elem, -INFINITY);
    case S_MIN: return scalar_from_double(elem, INFINITY);
    case S_AND: return is_signed(elem) ? (Scalar){.i = -1} : (Scalar){.u = elem_highest(elem)};
    default: return scalar_from_double(elem, 0);
    }
}

Expr *scalar_negate(Builder *b, Expr *x)
{
    return ex_sub(b, ex_like(b, x, -0.0), x);
}

Expr *scalar_abs(Builder *b, Expr *x)
{
    if (!is_float(x->elem))
        return is_signed(x->elem) ? ex_max(b, x, scalar_negate(b, x)) : x;
    Elem bits = x->elem == F32 ? I32 : I64;
    return ex_bitcast(b, ex_and(b, ex_bitcast(b, x, bits), ex_int(b, bits, (int64_t)elem_highest(bits))), x->elem);
}

static Expr *sign(Builder *b, Expr *x)
{
    Expr *zero = ex_like(b, x, 0);
    Expr *not_positive = x;
    if (is_float(x->elem) || is_signed(x->elem))
        not_positive = ex_select(b, ex_lt(b, x, zero), ex_like(b, x, -1), x);
    return ex_select(b, ex_lt(b, zero, x), ex_like(b, x, 1), not_positive);
}

static Expr *round_towards(Builder *b, Expr *x, int direction)
{
    Expr *nearest = math_round(b, x);
    Expr *wrong_side = direction < 0 ? ex_lt(b, x, nearest) : ex_lt(b, nearest, x);
    return ex_select(b, wrong_side, ex_add(b, nearest, ex_like(b, x, direction)), nearest);
}

static Expr *float_to_integer(Builder *b, Expr *x, Elem elem)
{
    Elem wide = elem_bits(elem) < 32 ? I32 : elem;
    Expr *limit = ex_like(b, x, ldexp(1, elem_bits(wide) - is_signed(wide)));
    Expr *raised = ex_max(b, x, ex_like(b, x, (double)elem_lowest(wide)));
    Expr *fitting = ex_convert(b, ex_select(b, ex_lt(b, x, limit), raised, ex_like(b, x, 0)), wide);
    return ex_convert(b, ex_select(b, ex_le(b, limit, x), ex_int(b, wide, (int64_t)elem_highest(wide)), fitting), elem);
}

Expr *scalar_cast(Builder *b, Expr *x, Elem elem)
{
    if (x->elem == elem)
        return x;
    if (elem == BOOL)
        return ex_ne(b, x, ex_like(b, x, 0));
    if (x->elem == BOOL)
        return ex_select(b, x, ex_number(b, elem, 1), ex_number(b, elem, 0));
    return is_float(x->elem) && !is_float(elem) ? float_to_integer(b, x, elem) : ex_convert(b, x, elem);
}

/* The machine traps on a divisor of 0, and on the lowest value over -1. */
static Expr *integer_division(Builder *b, ExprKind kind, Expr *x, Expr *y)
{
    if (y->kind == EX_CONST && y->value.i > 0)
        return ex_binary(b, kind, x, y);
    Expr *by_zero = ex_eq(b, y, ex_like(b, y, 0));
    Expr *negates = is_signed(y->elem) ? ex_eq(b, y, ex_like(b, y, -1)) : ex_int(b, BOOL, false);
    Expr *result = ex_binary(b, kind, x, ex_select(b, ex_or(b, by_zero, negates), ex_like(b, y, 1), y));
    if (kind == EX_REM)
        return result;
    return ex_select(b, by_zero, ex_like(b, x, 0), ex_select(b, negates, scalar_negate(b, x), result));
}

/* By squaring. A negative power is the truncated reciprocal. */
static Expr *integer_power(Builder *b, Expr *x, Expr *y)
{
    int lanes = (int)max_i64(x->lanes, y->lanes);
    Expr *one = ex_splat(b, ex_number(b, x->elem, 1), lanes);
    Expr *result = ex_local(b, "power", one);
    Expr *square = ex_local(b, "square", ex_splat(b, x, lanes));
    Expr *rest = ex_local(b, "rest", ex_splat(b, y, lanes));
    FOR (b, bit, elem_bits(x->elem)) {
        st_set(b, result, ex_mul(b, result, ex_select(b, ex_eq(b, ex_and(b, rest, one), one), square, one)));
        st_set(b, square, ex_mul(b, square, square));
        st_set(b, rest, ex_shr(b, rest, 1));
    }
    if (!is_signed(x->elem))
        return ex_let(b, result);
    Expr *vanishes = ex_and(b, ex_lt(b, y, ex_like(b, y, 0)), ex_ne(b, scalar_abs(b, x), one));
    return ex_select(b, vanishes, ex_like(b, one, 0), result);
}

static Expr *shift(Builder *b, ExprKind kind, Expr *x, Expr *y)
{
    Expr *amount = ex_and(b, y, ex_like(b, y, elem_bits(y->elem) - 1));
    Expr *all_out = kind == EX_SHR && is_signed(x->elem) ? ex_shr(b, x, elem_bits(x->elem) - 1) : ex_like(b, x, 0);
    return ex_select(b, ex_eq(b, amount, y), ex_binary(b, kind, x, amount), all_out);
}

static Expr *extreme(Builder *b, ScalarOp op, Expr *x, Expr *y)
{
    if (x->kind == EX_CONST && y->kind != EX_CONST)
        return extreme(b, op, y, x);
    Expr *result = op == S_MAX ? ex_max(b, x, y) : ex_min(b, x, y);
    if (!is_float(y->elem) || (y->kind == EX_CONST && !isnan(y->value.f)))
        return result;
    return ex_select(b, ex_ne(b, y, y), y, result);
}

/* x * (1 + curve) / 2 */
static Expr *gate(Builder *b, Expr *x, Expr *curve)
{
    Expr *half = ex_mul(b, x, ex_like(b, x, 0.5));
    return ex_fma(b, half, curve, half);
}

/* (1 + tanh(u)) / 2 = sigmoid(2u), which does not cancel where x is far below 0. */
static Expr *gelu_tanh(Builder *b, Expr *x)
{
    double scale = 2 * sqrt(2 / M_PI);
    Expr *slope = ex_fma(b, ex_mul(b, x, x), ex_like(b, x, 0.044715 * scale), ex_like(b, x, scale));
    return ex_mul(b, x, math_sigmoid(b, ex_mul(b, x, slope)));
}

/* Whether a function that has both a formula and a namesake in libm takes the formula. */
static bool takes_formula(const Builder *b, const Expr *x)
{
    return b->inlines_libm && x->elem == F32;
}

static Expr *formula_or_call(Builder *b, ScalarOp op, Expr *x)
{
    static Expr *(*const formulas[SCALAR_OP_COUNT])(Builder *b, Expr *x) = {
        [S_SIN] = math_sin,     [S_COS] = math_cos,     [S_TAN] = math_tan,     [S_ASIN] = math_asin,
        [S_ACOS] = math_acos,   [S_ATAN] = math_atan,   [S_SINH] = math_sinh,   [S_COSH] = math_cosh,
        [S_ASINH] = math_asinh, [S_ACOSH] = math_acosh, [S_ATANH] = math_atanh,
    };
    assert(formulas[op]);
    return takes_formula(b, x) ? formulas[op](b, x) : ex_libm(b, infos[op].name, x, NULL);
}

static Expr *real_power(Builder *b, Expr *x, Expr *y)
{
    return takes_formula(b, x) ? math_pow(b, x, y) : ex_libm(b, "pow", x, y);
}

static Expr *real_remainder(Builder *b, Expr *x, Expr *y)
{
    return takes_formula(b, x) ? math_fmod(b, x, y) : ex_libm(b, "fmod", x, y);
}

static Expr *unary(Builder *b, ScalarOp op, Expr *x)
{
    switch (op) {
    case S_NEG: return scalar_negate(b, x);
    case S_ABS: return scalar_abs(b, x);
    case S_SIGN: return sign(b, x);
    case S_NOT: return ex_not(b, x);
    case S_FLOOR: return round_towards(b, x, -1);
    case S_CEIL: return round_towards(b, x, 1);
    case S_ROUND: return math_round(b, x);
    case S_SQRT: return ex_sqrt(b, x);
    case S_EXP: return math_exp(b, x);
    case S_EXPM1: return math_expm1(b, x);
    case S_LOG: return math_log(b, x);
    case S_LOG1P: return math_log1p(b, x);
    case S_TANH: return math_tanh(b, x);
    case S_ERF: return math_erf(b, x);
    case S_SIGMOID: return math_sigmoid(b, x);
    case S_SOFTPLUS: return math_softplus(b, x);
    case S_MISH: return math_mish(b, x);
    case S_GELU: return gate(b, x, math_erf(b, ex_mul(b, x, ex_like(b, x, M_SQRT1_2))));
    case S_GELU_TANH: return gelu_tanh(b, x);
    default: return formula_or_call(b, op, x);
    }
}

Expr *scalar_binary(Builder *b, ScalarOp op, Expr *x, Expr *y)
{
    bool real = is_float(x->elem);
    switch (op) {
    case S_ADD: return ex_add(b, x, y);
    case S_SUB: return ex_sub(b, x, y);
    case S_MUL: return ex_mul(b, x, y);
    case S_DIV: return real ? ex_div(b, x, y) : integer_division(b, EX_DIV, x, y);
    case S_REM: return real ? real_remainder(b, x, y) : integer_division(b, EX_REM, x, y);
    case S_POW: return real ? real_power(b, x, y) : integer_power(b, x, y);
    case S_MAX:
    case S_MIN: return extreme(b, op, x, y);
    case S_AND: return ex_and(b, x, y);
    case S_OR: return ex_or(b, x, y);
    case S_XOR: return ex_xor(b, x, y);
    case S_SHL: return shift(b, EX_SHL, x, y);
    case S_SHR: return shift(b, EX_SHR, x, y);
    case S_EQ: return x->elem == BOOL ? ex_not(b, ex_xor(b, x, y)) : ex_eq(b, x, y);
    case S_LT: return ex_lt(b, x, y);
    case S_LE: return ex_le(b, x, y);
    default: UNREACHABLE();
    }
}

Expr *scalar_apply(Builder *b, ScalarOp op, Expr *const *args)
{
    switch (op) {
    case S_SELECT: return ex_select(b, args[0], args[1], args[2]);
    case S_QUANTIZE: return quantized_from_real(b, args[0], args[1], args[2]);
    case S_DEQUANTIZE: return quantized_to_real(b, args[0], args[1], args[2]);
    case S_REQUANTIZE: return quantized_from_sum(b, args[0], args[1], args[2]);
    case S_SCALE_ONCE: return fixed_scale_once(b, args[0], args[1], args[2]);
    case S_SCALE_TWICE: return fixed_scale_twice(b, args[0], args[1], args[2]);
    default: return infos[op].arity == 1 ? unary(b, op, args[0]) : scalar_binary(b, op, args[0], args[1]);
    }
}

Expr *scalar_across(Builder *b, ScalarOp op, Expr *x)
{
    x = ex_let(b, x);
    while (x->lanes > 1) {
        int half = x->lanes / 2;
        Expr *low = ex_lanes(b, x, 0, half);
        x = scalar_binary(b, op, low, ex_lanes(b, x, half, half));
    }
    return x;
}
