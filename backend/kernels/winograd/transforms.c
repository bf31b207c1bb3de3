/* The matrices of F(m, r) by Toom and Cook's construction, and code that applies them. */
#include <math.h>

#include "backend/kernels/winograd/winograd.h"

/* The rounding error grows quickly with the number of points. Six is F(4, 3) or F(2, 5). */
enum { MAX_POINTS_IN_PHASE = 6 };

/* Row n holds the points to use when n finite ones are needed; one more point is always infinity. Points come in pairs
 * p and -p, whose transforms share terms (see are_mirrored). 5/8 and 3/2 give half the error of the usual 1 and 2. */
static const double finite_points[MAX_POINTS_IN_PHASE][MAX_POINTS_IN_PHASE - 1] = {
    [1] = {0}, [2] = {0, -1}, [3] = {0, 1, -1}, [4] = {0.625, -0.625, 1.5, -1.5}, [5] = {0, 0.625, -0.625, 1.5, -1.5},
};

/* The same for integers. */
static const double whole_points[MAX_POINTS_IN_PHASE][MAX_POINTS_IN_PHASE - 1] = {
    [1] = {0}, [2] = {0, -1}, [3] = {0, 1, -1}, [4] = {0, 1, -1, 2}, [5] = {0, 1, -1, 2, -2},
};

/* The coefficients of the product of (x - p) over all the points but one. */
static void vanishing_polynomial(const double *points, int count, int except, double *coefficients)
{
    int degree = 0;
    coefficients[0] = 1;
    for (int i = 0; i < count; i++) {
        if (i == except)
            continue;
        coefficients[++degree] = 0;
        for (int power = degree; power >= 0; power--)
            coefficients[power] = (power ? coefficients[power - 1] : 0) - points[i] * coefficients[power];
    }
}

/* A strided filter is a sum of unstrided ones, its phases: the taps phase, phase + stride, ... see only every stride-th
 * input. This appends the points of one phase to B, G and A. A phase of one tap needs no transform. Each row of G is
 * still to be divided by its point's divisor. */
static void add_phase(WinogradAxis *a, int phase, int stride, int taps, bool is_integer, double *divisors)
{
    int finite = a->outputs + taps - 2;
    const double *points = (is_integer ? whole_points : finite_points)[taps > 1 ? finite : 0];
    for (int j = 0; j <= finite; j++) {
        int point = a->points++;
        divisors[point] = 1;
        if (taps == 1) {
            a->input.at[point][phase + j * stride] = a->kernel.at[point][phase] = a->output.at[j][point] = 1;
            continue;
        }
        double polynomial[MAX_POINTS_IN_PHASE] = {0};
        vanishing_polynomial(points, finite, j, polynomial);
        double at_point = 0;
        for (int power = finite; power >= 0; power--) {
            a->input.at[point][phase + power * stride] = polynomial[power];
            at_point = j < finite ? at_point * points[j] + polynomial[power] : 0;
        }
        divisors[point] = j < finite ? at_point : 1;
        for (int t = 0; t < taps; t++)
            a->kernel.at[point][phase + t * stride] = j < finite ? pow(points[j], t) : t == taps - 1;
        for (int i = 0; i < a->outputs; i++)
            a->output.at[i][point] = j < finite ? pow(points[j], i) : i == a->outputs - 1;
    }
}

/* Floats are divided in G. For integers, A is multiplied by the least common multiple of the divisors, and divided. */
static void apply_divisors(WinogradAxis *a, const double *divisors, bool is_integer)
{
    for (int point = 0; is_integer && point < a->points; point++) {
        int64_t divisor = llabs((int64_t)divisors[point]);
        a->scale *= divisor / gcd_i64(a->scale, divisor);
    }
    for (int point = 0; point < a->points; point++)
        for (int i = 0; i < MAX_POINTS; i++)
            if (is_integer)
                a->output.at[i][point] *= (double)a->scale / divisors[point];
            else
                a->kernel.at[point][i] /= divisors[point];
}

bool make_winograd_axis(int outputs, int64_t kernel, int64_t stride, bool is_integer, WinogradAxis *a)
{
    bool is_long = stride == 1 && kernel >= MAX_POINTS_IN_PHASE; /* too long even for two outputs */
    int64_t slices = is_long ? ceil_div(kernel, MAX_POINTS_IN_PHASE + 1 - outputs) : 1;
    kernel = ceil_div(kernel, slices);
    int64_t inputs = (outputs - 1) * stride + kernel;
    if (inputs > MAX_POINTS || stride > kernel || outputs + ceil_div(kernel, stride) - 1 > MAX_POINTS_IN_PHASE)
        return false;
    *a = (WinogradAxis){.outputs = outputs, .inputs = (int)inputs, .slices = (int)slices, .scale = 1};
    double divisors[MAX_POINTS] = {0};
    for (int phase = 0; phase < stride; phase++)
        add_phase(a, phase, (int)stride, (int)ceil_div(kernel - phase, stride), is_integer, divisors);
    apply_divisors(a, divisors, is_integer);
    a->input.rows = a->kernel.rows = a->output.columns = a->points;
    a->input.columns = a->inputs;
    a->kernel.columns = (int)kernel;
    a->output.rows = outputs;
    return true;
}

/* The value of the term is scale * value; value is NULL for zero. */
typedef struct Term {
    Expr *value;
    double scale;
} Term;

static Expr *add_scaled(Builder *b, Expr *sum, Expr *x, double scale)
{
    if (!sum)
        return scale == 1 ? x : ex_mul(b, x, ex_like(b, x, scale));
    if (fabs(scale) == 1)
        return scale > 0 ? ex_add(b, sum, x) : ex_sub(b, sum, x);
    return ex_fma(b, x, ex_like(b, x, scale), sum);
}

/* The sum of row[j] * x[j]. It starts from a coefficient of 1 if there is one, which saves a multiplication. If
 * `factored`, the first coefficient is made 1 by leaving it to the caller, as the term's scale. */
static Term dot(Builder *b, const double *row, Expr *const *x, int count, bool factored)
{
    int first = -1;
    for (int j = 0; j < count; j++)
        if (row[j] != 0 && (first < 0 || row[j] == 1))
            first = j;
    if (first < 0)
        return (Term){0};
    double scale = factored ? row[first] : 1;
    Expr *sum = add_scaled(b, NULL, x[first], row[first] / scale);
    for (int j = 0; j < count; j++)
        if (j != first && row[j] != 0)
            sum = add_scaled(b, sum, x[j], row[j] / scale);
    return (Term){sum, scale};
}

/* Whether two rows or columns differ only in some of their signs, as those of the points p and -p do. With only two
 * terms, sharing them would save nothing. */
static bool are_mirrored(const double *a, const double *b, int count, int step)
{
    const double rounding_error = 1e-12; /* far above that of making the matrices, far below any coefficient */
    int equal = 0;
    int opposite = 0;
    for (int i = 0; i < count * step; i += step) {
        if (fabs(fabs(a[i]) - fabs(b[i])) > rounding_error)
            return false;
        equal += a[i] * b[i] > 0;
        opposite += a[i] * b[i] < 0;
    }
    return equal && opposite && equal + opposite > 2;
}

/* Mirrored columns need only the sum and the difference of their inputs. */
static void share_columns(Builder *b, Transform *t, Expr **x)
{
    for (int j = 0; j + 1 < t->columns; j++) {
        if (!are_mirrored(&t->at[0][j], &t->at[0][j + 1], t->rows, MAX_POINTS))
            continue;
        Expr *sum = ex_add(b, x[j], x[j + 1]);
        x[j + 1] = ex_sub(b, x[j], x[j + 1]);
        x[j] = sum;
        for (int i = 0; i < t->rows; i++) {
            bool equal = t->at[i][j] * t->at[i][j + 1] > 0;
            t->at[i][j + 1] = equal ? 0 : t->at[i][j];
            t->at[i][j] = equal ? t->at[i][j] : 0;
        }
        j++;
    }
}

/* Mirrored rows are the sum and the difference of the same two parts. */
static void apply_mirrored(Builder *b, const double *row, const double *mirror, Expr *const *x, int count, Expr **y,
                           int step)
{
    double equal[MAX_POINTS];
    double opposite[MAX_POINTS];
    for (int j = 0; j < count; j++) {
        equal[j] = row[j] * mirror[j] > 0 ? row[j] : 0;
        opposite[j] = row[j] - equal[j];
    }
    Expr *even = dot(b, equal, x, count, false).value;
    Term odd = dot(b, opposite, x, count, even && is_float(even->elem));
    y[0] = add_scaled(b, even, odd.value, odd.scale);
    y[step] = add_scaled(b, even, odd.value, -odd.scale);
}

void apply_transform(Builder *b, const Transform *transform, Expr *const *given, Expr **y, int step)
{
    Transform t = *transform;
    Expr *x[MAX_POINTS] = {0};
    for (int j = 0; j < t.columns; j++)
        x[j] = given[j * step];
    if (t.rows < t.columns)
        share_columns(b, &t, x);
    for (int i = 0; i < t.rows; i++) {
        if (i + 1 < t.rows && are_mirrored(t.at[i], t.at[i + 1], t.columns, 1)) {
            apply_mirrored(b, t.at[i], t.at[i + 1], x, t.columns, &y[i * step], step);
            i++;
        } else {
            y[i * step] = dot(b, t.at[i], x, t.columns, false).value;
        }
    }
}
