/* Prints and saves the outputs of a run. */
#include "tools/run/results.h"

#include <ctype.h>
#include <math.h>

#include "frontend/tensors/tensor_file.h"
#include "ir/support/path.h"
#include "ir/support/text.h"

/* An output in its compute type. */
typedef struct Result {
    const Buffer *buffer;
    Type type; /* as it is stored, with the shape that the run gave it */
    Tensor tensor;
} Result;

static Result result_at(Arena *arena, const Runner *r, int index)
{
    return (Result){r->m->program->outputs.at[index], r->outputs[index].type, tensor_widen(arena, &r->outputs[index])};
}

static double real_at(const Result *result, int64_t index)
{
    Quantization q = result->buffer->quantization;
    double value = tensor_get_double(&result->tensor, index);
    return q.scale != 0 ? q.scale * (value - q.zero_point) : value;
}

/* NULL for what JSON cannot hold. */
static const char *number_text(Arena *arena, double value)
{
    return isfinite(value) ? arena_printf(arena, "%.7g", value) : NULL;
}

static const char *first_values(Arena *arena, const Result *result)
{
    enum { ALL_UP_TO = 32, FIRST = 8 };
    Elem elem = result->tensor.type.elem;
    int64_t count = type_fixed_count(&result->tensor.type);
    Capture capture;
    FILE *out = capture_begin(&capture);
    for (int64_t i = 0; i < (count <= ALL_UP_TO ? count : FIRST); i++) {
        fputs(i ? " " : "", out);
        if (labels_are_indexed(result->buffer))
            print_text(out, result->buffer->labels.at[tensor_get(&result->tensor, i).i]);
        else if (is_float(elem) || result->buffer->quantization.scale != 0)
            fprintf(out, "%.7g", real_at(result, i));
        else
            print_scalar(out, elem, tensor_get(&result->tensor, i));
    }
    fputs(count <= ALL_UP_TO ? "" : " ...", out);
    return capture_end(&capture, arena);
}

/* Of the finite values. */
typedef struct Range {
    double least, most, mean;
    int64_t others;
} Range;

static Range range_of(const Result *result, int64_t first, int64_t count)
{
    Range range = {INFINITY, -INFINITY};
    double sum = 0;
    for (int64_t i = first; i < first + count; i++) {
        double value = real_at(result, i);
        if (isfinite(value))
            range = (Range){fmin(range.least, value), fmax(range.most, value), .others = range.others};
        sum += isfinite(value) ? value : 0;
        range.others += !isfinite(value);
    }
    range.mean = count > range.others ? sum / (double)(count - range.others) : NAN;
    return range;
}

static void print_result(FILE *out, Arena *arena, const Result *result, Range range)
{
    print_text(out, result->buffer->model_name);
    fprintf(out, ": %s%s", type_text(&result->type).text,
            result->buffer->quantization.scale != 0 ? ", dequantised" : "");
    if (type_fixed_count(&result->tensor.type) > range.others + 1)
        fprintf(out, ", min %.7g, max %.7g, mean %.7g", range.least, range.most, range.mean);
    if (range.others)
        fprintf(out, ", %" PRId64 " not finite", range.others);
    fprintf(out, "\n  [%s]\n", first_values(arena, result));
}

void print_summary(FILE *out, const Runner *r, Format format)
{
    static const Column columns[] = {{"output"},           {"type"},      {"shape"},
                                     {"min", true},        {"max", true}, {"mean", true},
                                     {"not_finite", true}, {"values"},    {0}};
    Arena arena = {0};
    Table table = {&arena, columns};
    for (int i = 0; i < r->m->program->outputs.len; i++) {
        Result result = result_at(&arena, r, i);
        const Type *type = &result.type;
        Range range = range_of(&result, 0, type_fixed_count(type));
        if (format == FORMAT_TEXT)
            print_result(out, &arena, &result, range);
        table_text(&table, result.buffer->model_name);
        table_text(&table, elem_name(type->elem));
        table_shape(&table, type_fixed_shape(type));
        table_text(&table, number_text(&arena, range.least));
        table_text(&table, number_text(&arena, range.most));
        table_text(&table, number_text(&arena, range.mean));
        table_int(&table, range.others);
        table_text(&table, arena_printf(&arena, "[%s]", first_values(&arena, &result)));
    }
    if (format != FORMAT_TEXT)
        table_print(out, &table, format);
    arena_free(&arena);
}

/* The last axis that is longer than 1, so that 1x1000x1x1 has 1000. */
static int64_t class_count(const Type *type)
{
    int axis = type->rank - 1;
    while (axis > 0 && type_fixed_dim(type, axis) == 1)
        axis--;
    return type->rank ? type_fixed_dim(type, axis) : 1;
}

typedef struct Class {
    double score, probability;
    int64_t index;
} Class;

static int best_first(const void *a, const void *b)
{
    const Class *x = a;
    const Class *y = b;
    if (!isnan(x->score) != !isnan(y->score))
        return isnan(x->score) ? 1 : -1;
    int order = (x->score < y->score) - (x->score > y->score);
    return order ? order : (x->index > y->index) - (x->index < y->index);
}

/* Scores that are not already probabilities go through a softmax. */
static Class *rank_classes(Arena *arena, const Result *result, int64_t row, int64_t count)
{
    Range range = range_of(result, row * count, count);
    double slack = 0.01 + (result->buffer->quantization.scale != 0 ? 0.25 : 0);
    bool are_probabilities = range.least >= 0 && range.most <= 1 && fabs(range.mean * (double)count - 1) <= slack;
    Class *classes = NEW_ARRAY(arena, Class, count);
    double total = 0;
    for (int64_t i = 0; i < count; i++) {
        double score = real_at(result, row * count + i);
        classes[i] = (Class){score, are_probabilities ? score : exp(score - range.most), i};
        total += classes[i].probability;
    }
    for (int64_t i = 0; !are_probabilities && i < count; i++)
        classes[i].probability /= total;
    qsort(classes, (size_t)count, sizeof *classes, best_first);
    return classes;
}

static void add_top_rows(Table *table, const Result *result, int top, Strings labels)
{
    int64_t count = class_count(&result->tensor.type);
    for (int64_t row = 0; row * count < type_fixed_count(&result->tensor.type); row++) {
        Arena scratch = {0};
        const Class *classes = rank_classes(&scratch, result, row, count);
        for (int64_t i = 0; i < min_i64(top, count); i++) {
            table_text(table, result->buffer->model_name);
            table_int(table, row);
            table_int(table, classes[i].index);
            table_text(table, number_text(table->arena, classes[i].score));
            table_real(table, classes[i].probability, 4);
            table_text(table, labels.len ? labels.at[classes[i].index] : "");
        }
        arena_free(&scratch);
    }
}

bool print_top(FILE *out, const Runner *r, int count, const char *labels, Format format, Error *err)
{
    static const Column columns[] = {
        {"output"}, {"row", true}, {"class", true}, {"score", true}, {"probability", true}, {"label"}, {0}};
    Arena arena = {0};
    Table table = {&arena, columns};
    /* With labels, only the outputs that they fit are classes. */
    Error misfit = {0};
    for (int i = 0; i < r->m->program->outputs.len; i++) {
        Result result = result_at(&arena, r, i);
        Strings names = result.buffer->labels;
        Error cause = {0};
        if (labels_are_indexed(result.buffer) || !type_fixed_count(&result.type))
            continue;
        if (!labels || read_labels(&arena, labels, class_count(&result.tensor.type), &names, &cause))
            add_top_rows(&table, &result, count, names);
        else if (!misfit.failed)
            misfit = cause;
    }
    if (misfit.failed && !table.cells.len)
        *err = misfit;
    else
        table_print(out, &table, format);
    arena_free(&arena);
    return !err->failed;
}

/* The output's own name, as far as that is a harmless file name, and different from those before it. */
static const char *file_name(Map *taken, const char *name)
{
    char *base = arena_printf(taken->arena, "%.200s", name[0] ? name : "output");
    for (char *c = base; *c; c++)
        if (!isalnum((unsigned char)*c) && (c == base || !strchr(".-", *c)))
            *c = '_';
    const char *result = base;
    for (int suffix = 1; map_get(taken, result); suffix++)
        result = arena_printf(taken->arena, "%s__%d", base, suffix);
    map_put(taken, result, base);
    return arena_printf(taken->arena, "%s.npy", result);
}

bool save_outputs(Outputs *outputs, const Runner *r, const char *folder, Error *err)
{
    Arena *arena = outputs->arena;
    Map taken = {.arena = arena};
    make_folders(arena, folder, err);
    for (int i = 0; i < r->m->program->outputs.len && !err->failed; i++) {
        const char *name = file_name(&taken, r->m->program->outputs.at[i]->model_name);
        FILE *out = output_open(outputs, path_join(arena, folder, name), err);
        if (out)
            write_npy(out, &r->outputs[i]);
    }
    return !err->failed;
}
