/* Numbers as text. Whatever could shift the values unnoticed, such as an empty field, is refused. */
#include <errno.h>
#include <math.h>

#include "frontend/tensors/text_table.h"

/* Whether the text could be a spreadsheet's "1,5;2,5": semicolons or tabs between fields of one comma at most. */
static bool may_have_decimal_commas(const char *text)
{
    if (!strchr(text, ',') || !strpbrk(text, ";\t") || strpbrk(text, ".["))
        return false;
    for (const char *comma = strchr(text, ','); comma; comma = strchr(comma + 1, ',')) {
        size_t digits = strspn(comma + 1, "0123456789");
        if (!digits || comma[1 + digits] == ',')
            return false;
    }
    return true;
}

/* One way to split a text, and how it suits the request. */
typedef struct Reading {
    TextTable table;
    Error misfit; /* of its rows */
    bool fits;
} Reading;

static bool try_reading(Arena *arena, const char *text, bool decimal_commas, const TensorRequest *request,
                        Reading *reading, Error *err)
{
    if (!split_table(arena, text, decimal_commas, &reading->table, err))
        return false;
    reading->fits = fit_table(arena, &reading->table, request, &reading->misfit) &&
                    shape_for_count(request, reading->table.words.len, &(Ints){0});
    return true;
}

/* "1,2;3,4" is two numbers or four. The shape of the input decides, if it can. NULL on failure. */
static const Reading *choose_reading(Arena *arena, const char *text, const TensorRequest *request, Error *err)
{
    Reading *plain = NEW(arena, Reading);
    Reading *decimal = NEW(arena, Reading);
    if (!try_reading(arena, text, false, request, plain, err))
        return NULL;
    if (!may_have_decimal_commas(text))
        return plain;
    if (!try_reading(arena, text, true, request, decimal, err))
        return NULL;
    if (plain->fits && decimal->fits && plain->table.words.len != decimal->table.words.len) {
        fail(err, "it holds %d numbers if its commas are decimal commas, and %d if not", decimal->table.words.len,
             plain->table.words.len);
        fail_note(err, "write decimal points, or give the input's size with -dim or -input-shape");
        return NULL;
    }
    return decimal->fits || (!plain->fits && decimal->misfit.failed) ? decimal : plain;
}

/* Digits are read as an integer, since a double would round those past 2^53. */
static bool read_integer(const char *word, double real, Elem elem, Scalar *value)
{
    char *end = NULL;
    errno = 0;
    *value = word[0] == '-' ? (Scalar){.i = strtoll(word, &end, 10)} : (Scalar){.u = strtoull(word, &end, 10)};
    if (*end && real == floor(real) && fabs(real) <= 0x1p53)
        value->i = (int64_t)real;
    else if (*end || errno)
        return false;
    return real < 0 ? value->i >= elem_lowest(elem) : value->u <= elem_highest(elem);
}

static bool read_word(Word word, Elem elem, Scalar *value, Error *err)
{
    double real = 0;
    if (!read_real(word.text, &real))
        return fail(err, "'%.40s' on line %d is not a number", word.text, word.line);
    if (is_float(elem))
        *value = scalar_from_double(elem, real);
    return is_float(elem) || read_integer(word.text, real, elem, value) ||
           fail(err, "'%.40s' on line %d is not a value of %s", word.text, word.line, elem_name(elem));
}

static bool has_fractions(const TextTable *table)
{
    double real = 0;
    for (int i = 0; i < table->words.len; i++)
        if (read_real(table->words.at[i].text, &real) && real != floor(real))
            return true;
    return false;
}

static bool read_words(Arena *arena, const TextTable *table, const TensorRequest *request, Tensor *tensor, Error *err)
{
    Elem elem = request->quantization.scale != 0 && has_fractions(table) ? F32 : request->elem;
    *tensor = tensor_new(arena, type_new(elem_info(elem)->compute, INTS(table->words.len)));
    Scalar value = {0};
    for (int i = 0; i < table->words.len && read_word(table->words.at[i], elem, &value, err); i++)
        tensor_set(tensor, i, value);
    return !err->failed;
}

bool parse_numbers(Arena *arena, const char *text, const TensorRequest *request, Tensor *tensor, Error *err)
{
    Arena scratch = {0};
    const Reading *reading = choose_reading(&scratch, text, request, err);
    if (reading && read_words(arena, &reading->table, request, tensor, err)) {
        const char *start = text + strspn(text, " \t\n[]");
        if (reading->misfit.failed)
            *err = reading->misfit;
        else if (!reading->table.words.len && (*start || !ints_contain(request->shape, 0)))
            fail(err, "there is no number in '%.*s'", (int)min_i64(40, (int64_t)strcspn(start, "\n")), start);
    }
    if (reading && reading->misfit.note[0]) /* a word that is no number may stand in a column too many */
        fail_note(err, "%s", reading->misfit.note);
    arena_free(&scratch);
    return !err->failed;
}
