/* Runs the loop IR by walking it. It folds constants, and is the reference for the two compiled back ends. */
#include <math.h>

#include "ir/loop/loop.h"
#include "ir/tensor.h"

typedef struct Frame {
    Scalar **vars; /* by id: the lanes of each */
    int64_t *budget;
    int status;
} Frame;

/* An operand's lanes. A constant has one value, with step 0. */
typedef struct Lanewise {
    const Scalar *at;
    ptrdiff_t step;
} Lanewise;

static const struct {
    const char *name;
    double (*unary)(double);
} libm[] = {
    {"exp", exp},   {"log", log},     {"log1p", log1p}, {"erf", erf},     {"sin", sin},     {"cos", cos},
    {"tan", tan},   {"asin", asin},   {"acos", acos},   {"atan", atan},   {"sinh", sinh},   {"cosh", cosh},
    {"tanh", tanh}, {"asinh", asinh}, {"acosh", acosh}, {"atanh", atanh}, {"expm1", expm1},
};

static double call_libm(const char *name, double x, double y)
{
    for (int i = 0; i < COUNT_OF(libm); i++)
        if (streq(name, libm[i].name))
            return libm[i].unary(x);
    assert(streq(name, "pow") || streq(name, "fmod"));
    return streq(name, "pow") ? pow(x, y) : fmod(x, y);
}

/* An index or address tree. An address is an integer here, since that of a prefetch may lie anywhere. */
static int64_t eval_tree(const Frame *f, const Expr *e)
{
    switch (e->kind) {
    case EX_CONST: return e->value.i;
    case EX_VAR: return f->vars[e->id]->i;
    case EX_OFFSET:
    case EX_ADD: return eval_tree(f, e->arg[0]) + eval_tree(f, e->arg[1]);
    case EX_MUL: return eval_tree(f, e->arg[0]) * eval_tree(f, e->arg[1]);
    case EX_DIV: return eval_tree(f, e->arg[0]) / eval_tree(f, e->arg[1]);
    case EX_REM: return eval_tree(f, e->arg[0]) % eval_tree(f, e->arg[1]);
    default: UNREACHABLE();
    }
}

static unsigned char *eval_pointer(const Frame *f, const Expr *e)
{
    return (Scalar){.i = eval_tree(f, e)}.pointer;
}

static Lanewise operand(const Frame *f, const Expr *e, Scalar *spare)
{
    if (e && e->kind == EX_VAR)
        return (Lanewise){f->vars[e->id], e->lanes > 1};
    spare->i = e ? eval_tree(f, e) : 0;
    return (Lanewise){spare, 0};
}

#define X (x.at[i * x.step])
#define Y (y.at[i * y.step])
#define Z (z.at[i * z.step])
#define EACH_LANE(statement)                                                                                           \
    for (int i = 0; i < e->lanes; i++)                                                                                 \
        (statement);                                                                                                   \
    break

static void eval_float(const Expr *e, Scalar *r, Lanewise x, Lanewise y, Lanewise z)
{
    switch (e->kind) {
    case EX_ADD: EACH_LANE(r[i].f = X.f + Y.f);
    case EX_SUB: EACH_LANE(r[i].f = X.f - Y.f);
    case EX_MUL: EACH_LANE(r[i].f = X.f * Y.f);
    case EX_DIV: EACH_LANE(r[i].f = X.f / Y.f);
    case EX_FMA: EACH_LANE(r[i].f = X.f * Y.f + Z.f);
    case EX_SQRT: EACH_LANE(r[i].f = sqrt(X.f));
    case EX_LIBM: EACH_LANE(r[i].f = call_libm(e->name, X.f, Y.f));
    case EX_EQ: EACH_LANE(r[i].i = X.f == Y.f);
    case EX_NE: EACH_LANE(r[i].i = X.f != Y.f);
    case EX_LT: EACH_LANE(r[i].i = X.f < Y.f);
    case EX_LE: EACH_LANE(r[i].i = X.f <= Y.f);
    default: UNREACHABLE();
    }
}

static void eval_integer(const Expr *e, Scalar *r, Lanewise x, Lanewise y)
{
    bool sign = is_signed(e->arg[0]->elem);
    switch (e->kind) {
    case EX_OFFSET:
    case EX_ADD: EACH_LANE(r[i].u = X.u + Y.u);
    case EX_SUB: EACH_LANE(r[i].u = X.u - Y.u);
    case EX_MUL: EACH_LANE(r[i].u = X.u * Y.u);
    case EX_DIV: EACH_LANE(r[i].u = sign ? (uint64_t)(X.i / Y.i) : X.u / Y.u);
    case EX_REM: EACH_LANE(r[i].u = sign ? (uint64_t)(X.i % Y.i) : X.u % Y.u);
    case EX_AND: EACH_LANE(r[i].u = X.u & Y.u);
    case EX_OR: EACH_LANE(r[i].u = X.u | Y.u);
    case EX_XOR: EACH_LANE(r[i].u = X.u ^ Y.u);
    case EX_SHL: EACH_LANE(r[i].u = X.u << Y.u);
    case EX_SHR: EACH_LANE(r[i].u = sign ? (uint64_t)(X.i >> Y.u) : X.u >> Y.u);
    case EX_WIDEN_I8: EACH_LANE(r[i].i = (uint16_t)(int8_t)(X.i >> 8 * Y.i) + 65536 * (int8_t)(X.i >> (8 * Y.i + 16)));
    case EX_MUL_Q31: EACH_LANE(r[i].i = X.i * Y.i >> 31);
    case EX_MUL_Q31_ROUND: EACH_LANE(r[i].i = (X.i * Y.i + (1 << 30)) >> 31);
    case EX_SHR_ROUND: EACH_LANE(r[i].i = (X.i + (INT64_C(1) << Y.i >> 1)) >> Y.i);
    case EX_EQ: EACH_LANE(r[i].i = X.u == Y.u);
    case EX_NE: EACH_LANE(r[i].i = X.u != Y.u);
    case EX_LT: EACH_LANE(r[i].i = sign ? X.i < Y.i : X.u < Y.u);
    case EX_LE: EACH_LANE(r[i].i = sign ? X.i <= Y.i : X.u <= Y.u);
    default: UNREACHABLE();
    }
}

static int64_t dot(ExprKind kind, Scalar x, Scalar y)
{
    int32_t words[] = {(int32_t)x.i, (int32_t)y.i};
    int64_t sum = 0;
    for (int i = 0; i < 4 / elem_size(dot_factor(kind, 0)); i++)
        sum += read_scalar(dot_factor(kind, 0), &words[0], i).i * read_scalar(dot_factor(kind, 1), &words[1], i).i;
    return sum;
}

static int32_t add_to_halves(Scalar x, Scalar y, Scalar sums)
{
    uint64_t low = sums.u + (uint64_t)dot(EX_DOT_U8, (Scalar){.u = x.u & 0xffff}, y);
    uint64_t high = (sums.u >> 16) + (uint64_t)dot(EX_DOT_U8, (Scalar){.u = x.u & 0xffff0000}, y);
    return (int32_t)((low & 0xffff) | high << 16);
}

/* The products that one lane of a dot product takes. */
static int64_t lane_products(ExprKind kind, Lanewise x, Lanewise y, int lane)
{
    int words = kind == EX_DOT_ACROSS ? 4 : kind == EX_DOT_MATRIX ? 2 : 1;
    int x_first = kind == EX_DOT_MATRIX ? lane / 2 * 2 : lane;
    int y_first = kind == EX_DOT_MATRIX ? lane % 2 * 2 : lane;
    int64_t sum = 0;
    for (int i = 0; i < words; i++)
        sum += dot(kind, x.at[(x_first + i) * x.step], y.at[(y_first + i) * y.step]);
    return sum;
}

static float add_bfloat16_products(Scalar x, Scalar y, float sum)
{
    for (int shift = 16; shift >= 0; shift -= 16)
        sum = fmaf(bfloat16_to_float((uint16_t)(x.u >> shift)), bfloat16_to_float((uint16_t)(y.u >> shift)), sum);
    return sum;
}

static Scalar convert(Scalar x, Elem from, Elem to)
{
    if (is_float(from))
        return scalar_from_double(to, x.f);
    if (to == F32) /* not through double, which would round twice */
        return (Scalar){.f = is_signed(from) ? (float)x.i : (float)x.u};
    return to == F64 ? (Scalar){.f = scalar_to_double(from, x)} : x;
}

static void bitcast(const Expr *e, Scalar *r, Lanewise x)
{
    unsigned char bytes[MAX_LANES * sizeof(Scalar)];
    for (int i = 0; i < e->arg[0]->lanes; i++)
        write_scalar(e->arg[0]->elem, bytes, i, X);
    for (int i = 0; i < e->lanes; i++)
        r[i] = read_scalar(e->elem, bytes, i);
}

static Scalar pick_lane(Lanewise x, Lanewise y, int lanes, int lane)
{
    return lane < lanes ? x.at[lane * x.step] : y.at[(lane - lanes) * y.step];
}

static bool is_any_true(Lanewise x, int lanes)
{
    for (int i = 0; i < lanes; i++)
        if (X.i)
            return true;
    return false;
}

/* Arithmetic is done in 64 bits; this brings it back to the type. */
static void narrow(const Expr *e, Scalar *r)
{
    int spare = 64 - elem_bits(e->elem);
    bool sign = is_signed(e->elem);
    for (int i = 0; spare && i < e->lanes; i++) {
        if (e->elem == F32)
            r[i].f = (float)r[i].f;
        else
            r[i].u = sign ? (uint64_t)((int64_t)(r[i].u << spare) >> spare) : r[i].u << spare >> spare;
    }
}

static void eval(const Frame *f, const Expr *e, Scalar *r)
{
    Scalar spare[3];
    const Expr *first = e->arg[0] ? e->arg[0] : e;
    Lanewise x = operand(f, first, &spare[0]);
    Lanewise y = operand(f, e->arg[1], &spare[1]);
    Lanewise z = operand(f, e->arg[2], &spare[2]);
    switch (e->kind) {
    case EX_CONST:
    case EX_VAR:
    case EX_SPLAT: EACH_LANE(r[i] = X);
    case EX_LOAD:
        EACH_LANE(r[i] = i < (e->arg[2] ? Z.i : e->active) ? read_scalar(e->elem, X.pointer, Y.i + i) : (Scalar){0});
    case EX_SELECT: EACH_LANE(r[i] = X.i ? Y : Z);
    case EX_ANY: r->i = is_any_true(x, first->lanes); break;
    case EX_SHUFFLE: EACH_LANE(r[i] = pick_lane(x, y, e->arg[0]->lanes, e->mask[i]));
    case EX_BITCAST: bitcast(e, r, x); break;
    case EX_DOT_I16:
    case EX_DOT_I8:
    case EX_DOT_U8:
    case EX_DOT_ACROSS:
    case EX_DOT_MATRIX:
        for (int i = 0; i < e->lanes; i++)
            r[i].i = Z.i + lane_products(e->kind, x, y, i);
        narrow(e, r);
        break;
    case EX_DOT_HALVES:
        for (int i = 0; i < e->lanes; i++)
            r[i].i = add_to_halves(X, Y, Z);
        break;
    case EX_NARROW_BF16: EACH_LANE(r[i].u = bfloat16_from_float((float)X.f));
    case EX_DOT_BF16: EACH_LANE(r[i].f = add_bfloat16_products(X, Y, (float)Z.f));
    case EX_CONVERT:
        for (int i = 0; i < e->lanes; i++)
            r[i] = convert(X, first->elem, e->elem);
        narrow(e, r);
        break;
    default:
        if (is_float(first->elem))
            eval_float(e, r, x, y, z);
        else
            eval_integer(e, r, x, y);
        narrow(e, r);
    }
}

static void run_store(const Frame *f, const Stmt *s)
{
    Scalar spare;
    Lanewise x = operand(f, s->value, &spare);
    unsigned char *pointer = eval_pointer(f, s->pointer);
    int64_t index = eval_tree(f, s->index);
    int64_t active = s->end ? eval_tree(f, s->end) : s->active;
    for (int i = 0; i < active; i++)
        write_scalar(s->value->elem, pointer, index + i, X);
}

/* A dispatch runs as its one task. */
static void run_call(const Frame *f, const Stmt *s)
{
    Scalar *args = heap_alloc((size_t)(s->args.len + 2) * sizeof *args);
    for (int i = 0; i < s->args.len; i++)
        args[i].i = eval_tree(f, s->args.at[i]);
    args[s->args.len + 1].i = 1;
    int status = interpret(s->callee, args, f->budget);
    if (s->var)
        f->vars[s->var->id]->i = status;
    free(args);
}

static void run_hook(const Frame *f, const Stmt *s)
{
    Hook *hook = (Hook *)eval_pointer(f, s->pointer);
    hook->call(hook, (int32_t)eval_tree(f, s->value));
}

static bool run_block(Frame *f, const Block *block);

static bool run_iteration(Frame *f, const Stmt *loop)
{
    if (f->budget && --*f->budget < 0) {
        f->status = INTERPRET_OVER_BUDGET;
        return false;
    }
    return run_block(f, &loop->body);
}

/* Returns false when the function is to be left. */
static bool run_stmt(Frame *f, const Stmt *s)
{
    bool going = true;
    switch (s->kind) {
    case ST_LET:
    case ST_SET: eval(f, s->value, f->vars[s->var->id]); break;
    case ST_STORE: run_store(f, s); break;
    case ST_COPY:
        memcpy(eval_pointer(f, s->pointer), eval_pointer(f, s->source), (size_t)eval_tree(f, s->value));
        break;
    case ST_PREFETCH: break;
    case ST_PARALLEL: UNREACHABLE();
    case ST_FOR:
        for (int64_t i = eval_tree(f, s->begin), end = eval_tree(f, s->end); going && i < end; i++) {
            f->vars[s->var->id]->i = i;
            going = run_iteration(f, s);
        }
        break;
    case ST_WHILE:
        while (going && eval_tree(f, s->value))
            going = run_iteration(f, s);
        break;
    case ST_IF: return run_block(f, eval_tree(f, s->value) ? &s->body : &s->otherwise);
    case ST_CALL:
    case ST_DISPATCH: run_call(f, s); break;
    case ST_HOOK: run_hook(f, s); break;
    case ST_RETURN: f->status = (int)eval_tree(f, s->value); return false;
    }
    return going;
}

static bool run_block(Frame *f, const Block *block)
{
    for (int i = 0; i < block->len; i++)
        if (!run_stmt(f, block->at[i]))
            return false;
    return true;
}

int interpret(const Function *fn, const Scalar *args, int64_t *budget)
{
    Arena arena = {0};
    Frame frame = {.vars = NEW_ARRAY(&arena, Scalar *, fn->vars.len)};
    frame.budget = budget;
    EACH (const Expr, var, fn->vars)
        frame.vars[var->id] = NEW_ARRAY(&arena, Scalar, var->lanes);
    for (int i = 0; i < fn->params.len; i++)
        *frame.vars[fn->params.at[i]->id] = args[i];
    run_block(&frame, &fn->body);
    arena_free(&arena);
    return frame.status;
}
