/* Holds the rows of a text to the shape of an input.
 *
 * The count of numbers alone proves little: four rows of four features and a target are also five rows of four. So a
 * row must be a row of the tensor, unless the text is plainly one long list that was wrapped into lines. */
#include "frontend/tensors/text_table.h"

/* A table may have an index and a target beside the input's columns. */
enum { MAX_EXTRA_COLUMNS = 2 };

/* The requested shape, as far as it matters to a table. */
typedef struct Wanted {
    int64_t columns; /* the last size that is not 1; negative if the last axis is open */
    bool is_open;    /* any size */
    bool is_vector;  /* so that line ends cannot put a number in the wrong column */
} Wanted;

static Wanted wanted_rows(const TensorRequest *request)
{
    Wanted wanted = {.columns = request->has_shape ? 1 : -1, .is_open = !request->has_shape};
    int long_axes = 0;
    for (int i = 0; i < request->shape.len; i++) {
        int64_t size = request->shape.at[i];
        long_axes += size != 1;
        wanted.is_open |= size < 0;
        if (size != 1)
            wanted.columns = size < 0 && i < request->shape.len - 1 ? 1 : size;
    }
    wanted.is_vector = long_axes <= 1 && (!wanted.is_open || wanted.columns < 0);
    return wanted;
}

/* Whether `width` numbers fill the last few axes exactly. */
static bool fills_last_axes(Ints shape, int64_t width)
{
    int64_t product = 1;
    for (int i = shape.len - 1; i >= 0 && product < width; i--)
        product = sat_mul(product, shape.at[i]);
    return product == width;
}

static const TextRow *first_uneven_row(const TextTable *t)
{
    for (const TextRow *row = t->rows.at; row < t->rows.at + t->rows.len; row++)
        if (row->width != t->rows.at->width || row->starts_empty != t->rows.at->starts_empty)
            return row;
    return NULL;
}

/* Whether `count` words, `step` apart from the first on, are whole numbers that go up by one. */
static bool counts_up(const TextTable *t, int count, int step)
{
    for (int i = 0; i < count; i++) {
        const char *word = t->words.at[(ptrdiff_t)i * step].text;
        if (word[strspn(word, "0123456789")] || strtod(word, NULL) != strtod(t->words.at->text, NULL) + i)
            return false;
    }
    return true;
}

/* pandas heads unnamed columns 0, 1, 2. Other runs, such as years, stand out only above numbers with points. */
static bool may_have_numeric_heading(const TextTable *t)
{
    int width = t->rows.at->width;
    if (t->rows.len < 2 || t->heading_width == width || t->has_brackets || t->rows.at[1].width != width ||
        !counts_up(t, width, 1) || counts_up(t, 2 * width, 1))
        return false;
    bool rest_has_points = true;
    for (int i = width; i < t->words.len; i++)
        rest_has_points &= strchr(t->words.at[i].text, '.') != NULL;
    bool from_zero = streq(t->words.at->text, "0");
    return width > 1 ? from_zero || rest_has_points : from_zero && rest_has_points;
}

/* The size of the input decides whether the first row is a heading, if it can. */
static bool drop_numeric_heading(TextTable *t, const TensorRequest *request, Error *err)
{
    Ints shape;
    int width = t->rows.at->width;
    if (!may_have_numeric_heading(t) || !shape_for_count(request, t->words.len - width, &shape))
        return true;
    if (shape_for_count(request, t->words.len, &shape)) {
        fail(err, "line %d counts up from %s, so it may be a header of column numbers, or data", t->rows.at->line,
             t->words.at->text);
        return fail_note(err, "remove the header, or give the input's size with -dim or -input-shape");
    }
    t->heading_width = width;
    t->words.at += width;
    t->words.len -= width;
    t->rows.at++;
    t->rows.len--;
    for (int i = 0; i < t->rows.len; i++)
        t->rows.at[i].first -= width;
    return true;
}

/* For rows that are not the tensor's: whether their line ends mean nothing. */
static bool is_wrapped_list(const TextTable *t, Wanted wanted)
{
    int width = t->rows.at->width;
    bool is_headed = t->heading_width > 1 && t->heading_width >= width;
    if (wanted.is_open) {
        bool has_index = t->rows.len > 2 && width > 1 && !first_uneven_row(t) && counts_up(t, t->rows.len, width);
        return wanted.is_vector && !is_headed && !has_index;
    }
    if (wanted.is_vector)
        return true;
    const TextRow *last = &t->rows.at[t->rows.len - 1];
    bool only_last_differs = first_uneven_row(t) == last && last->width < width;
    bool is_near = llabs(width - wanted.columns) <= MAX_EXTRA_COLUMNS && !only_last_differs;
    bool is_transposed = t->rows.len == wanted.columns && !first_uneven_row(t);
    return !is_headed && !is_near && !is_transposed && sat_mul(t->rows.len, wanted.columns) != t->words.len;
}

static bool shows_empty_cell(const TextRow *row)
{
    return row->starts_empty || row->ends_empty || row->skips_tab;
}

static bool refuse_empty_cell(const TextRow *row, Error *err)
{
    fail(err, "line %d has an empty field", row->line);
    return fail_note(err, "fill it in; nan is a value");
}

static bool refuse_uneven(const TextRow *first, const TextRow *other, Error *err)
{
    bool first_is_short = first->width == other->width ? first->starts_empty : first->width < other->width;
    const TextRow *shorter = first_is_short ? first : other;
    if (shows_empty_cell(shorter))
        return refuse_empty_cell(shorter, err);
    return fail(err, "line %d has a row of %d numbers, but line %d has one of %d", other->line, other->width,
                first->line, first->width);
}

static bool refuse_rows(Arena *arena, const TextTable *t, const TensorRequest *request, Error *err)
{
    const TextRow *first = t->rows.at;
    const TextRow *uneven = first_uneven_row(t);
    Wanted wanted = wanted_rows(request);
    if (uneven)
        return refuse_uneven(first, uneven, err);
    if (first->width < wanted.columns && shows_empty_cell(first))
        return refuse_empty_cell(first, err);
    fail(err, "it has %d row%s of %d columns, but the model takes %s", t->rows.len, t->rows.len == 1 ? "" : "s",
         first->width, request_text(arena, request));
    if (t->rows.len == wanted.columns && !wanted.is_open)
        return fail_note(err, "swap its rows and columns, or remove any index or target column");
    if (first->width > wanted.columns)
        return fail_note(err, "remove any column that is no input, such as an index or a target");
    return fail_note(err, "write each row of the input on one line");
}

/* Faults that can shift the numbers even in rows of the right width. */
static bool check_cells(const TextTable *t, Wanted wanted, bool rows_fit, Error *err)
{
    for (const TextRow *row = t->rows.at; row < t->rows.at + t->rows.len; row++) {
        int parts = 1;
        for (const char *c = row->comma_cell; c && *c; c++)
            parts += *c == ',';
        /* Quotes around a whole row are harmless. */
        if (row->comma_cell && (parts != row->width || !rows_fit)) {
            fail(err, "'%.40s' on line %d has a decimal comma or a thousands separator", row->comma_cell, row->line);
            return fail_note(err, "write numbers with a decimal point, and without separators");
        }
        if (wanted.columns < 0 && row->skips_tab)
            return refuse_empty_cell(row, err);
    }
    return true;
}

bool fit_table(Arena *arena, TextTable *t, const TensorRequest *request, Error *err)
{
    if (!t->rows.len)
        return true;
    if (!drop_numeric_heading(t, request, err))
        return false;
    Ints shape;
    Wanted wanted = wanted_rows(request);
    int width = t->rows.at->width;
    bool count_fits = shape_for_count(request, t->words.len, &shape);
    bool is_one_list = t->rows.len == 1 && (t->heading_width != width || wanted.is_vector);
    /* A single row under its heading is one sample, however many the input could take. */
    bool is_several_samples = t->rows.len == 1 && wanted.is_open && shape.len > 1 && shape.at[0] > 1;
    bool rows_fit = !first_uneven_row(t) && fills_last_axes(shape, width) && !is_several_samples;
    if (!check_cells(t, wanted, rows_fit, err))
        return false;
    if (is_one_list || rows_fit || (count_fits && is_wrapped_list(t, wanted)))
        return true;
    return refuse_rows(arena, t, request, err);
}
