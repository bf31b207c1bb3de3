/* Numbers as text, the way that editors, spreadsheets, numpy and JSON write them.
 *
 * Commas, semicolons, spaces, brackets and quotes all separate numbers. A # starts a comment, and lines of words before
 * the first number are headings. Whatever could shift the values unnoticed, such as an empty field, is refused. */
#include <errno.h>
#include <math.h>
#include <strings.h>

#include "frontend/tensors/tensor_file.h"
#include "ir/support/text.h"

static void put_character(FILE *out, uint32_t code)
{
    int rest = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    fputc((int)((rest ? (0xFF80U >> rest) & 0xFFU : 0) | code >> (6 * rest)), out);
    while (rest--)
        fputc((int)(0x80 | ((code >> (6 * rest)) & 0x3f)), out);
}

static uint32_t utf16_unit(const Blob *file, size_t at)
{
    bool big_endian = file->data[0] == 0xfe;
    return (uint32_t)file->data[at + !big_endian] << 8 | file->data[at + big_endian];
}

static void put_utf16(FILE *out, const Blob *file)
{
    for (size_t at = 2; at + 1 < file->size; at += 2) {
        uint32_t code = utf16_unit(file, at);
        if (code >> 10 == 0xd800 >> 10 && at + 3 < file->size) {
            at += 2;
            code = 0x10000 + ((code & 0x3ff) << 10 | (utf16_unit(file, at) & 0x3ff));
        }
        put_character(out, code);
    }
}

/* A byte that is not part of a UTF-8 character is taken as Latin-1. */
static void put_utf8(FILE *out, const char *text, size_t size)
{
    for (size_t at = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0; at < size;) {
        size_t length = (size_t)utf8_length(text + at);
        if (length)
            fwrite(text + at, 1, length, out);
        else
            put_character(out, (unsigned char)text[at]);
        at += length ? length : 1;
    }
}

char *decode_text(Arena *arena, const Blob *file)
{
    char *bytes = arena_alloc(arena, file->size + 1);
    if (file->size)
        memcpy(bytes, file->data, file->size);
    Capture capture;
    FILE *out = capture_begin(&capture);
    if (strncmp(bytes, "\xff\xfe", 2) == 0 || strncmp(bytes, "\xfe\xff", 2) == 0)
        put_utf16(out, file);
    else
        put_utf8(out, bytes, file->size);
    char *text = capture_end(&capture, arena);
    if (strlen(text) != capture.size)
        return NULL;
    char *end = text;
    for (const char *c = text; *c; c++) {
        if (*c != '\r')
            *end++ = *c;
        else if (c[1] != '\n')
            *end++ = '\n';
    }
    *end = '\0';
    return text;
}

typedef struct Word {
    const char *text;
    int line;
} Word;

typedef LIST(Word) Words;

/* Word processors and locales have a minus sign and a no-break space of their own. */
static char *plain_copy(Arena *arena, const char *text, bool decimal_commas)
{
    char *copy = arena_alloc(arena, strlen(text) + 1);
    for (char *end = copy; *text; end++) {
        int minus = strncmp(text, "\xe2\x88\x92", 3) == 0 ? 3 : 0;
        int space = strncmp(text, "\xc2\xa0", 2) == 0 ? 2 : 0;
        *end = *text;
        if (minus || space)
            *end = minus ? '-' : ' ';
        else if (decimal_commas && *text == ',')
            *end = '.';
        text += minus || space ? minus + space : 1;
    }
    return copy;
}

static bool read_real(const char *word, double *value)
{
    char *end = NULL;
    *value = strtod(word, &end);
    if (strcasecmp(word, "true") != 0 && strcasecmp(word, "false") != 0)
        return end != word && !*end;
    *value = strcasecmp(word, "true") == 0;
    return true;
}

/* A spreadsheet's #DIV/0! is no comment. Parentheses separate nothing either, since (1.5) may mean -1.5. */
static bool starts_comment(const char *text)
{
    return text[0] == '#' && (!text[1] || strchr(" \t#", text[1]));
}

static bool split_line(Arena *arena, const char *text, int line, Words *words, Error *err)
{
    static const char separators[] = ",; \t[]{}\"'";
    int first = words->len;
    int delimiters = 0; /* since the last word */
    bool has_gap = false;
    bool has_number = false;
    while (*text && !starts_comment(text)) {
        size_t length = strcspn(text, separators);
        delimiters += *text == ',' || *text == ';';
        if (length) {
            has_gap |= delimiters > 1 && words->len > first;
            delimiters = 0;
            PUSH(arena, *words, (Word){arena_strndup(arena, text, length), line});
            has_number |= read_real(words->at[words->len - 1].text, &(double){0}) || strchr("0123456789-", *text);
        }
        text += length ? length : 1;
    }
    if (first == 0 && !has_number)
        words->len = 0; /* a heading */
    return !has_gap || !words->len || fail(err, "line %d has an empty field", line);
}

static bool split_words(Arena *arena, const char *text, bool decimal_commas, Words *words, Error *err)
{
    *words = (Words){0};
    char *rest = plain_copy(arena, text, decimal_commas);
    for (int line = 1; rest; line++)
        if (!split_line(arena, strsep(&rest, "\n"), line, words, err))
            return false;
    return true;
}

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

/* "1,2;3,4" is two numbers or four. The size of the input decides, if it can. */
static bool choose_words(Arena *arena, const char *text, const TensorRequest *request, Words *words, Error *err)
{
    Words decimals = {0};
    Ints shape;
    if (!split_words(arena, text, false, words, err))
        return false;
    if (!may_have_decimal_commas(text) || !split_words(arena, text, true, &decimals, err) ||
        !shape_for_count(request, decimals.len, &shape))
        return !err->failed;
    if (decimals.len != words->len && shape_for_count(request, words->len, &shape)) {
        fail(err, "it holds %d numbers if its commas are decimal commas, and %d if not", decimals.len, words->len);
        return fail_note(err, "write decimal points, or give the input's size with -dim or -input-shape");
    }
    *words = decimals;
    return true;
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

static bool has_fractions(Words words)
{
    double real = 0;
    for (int i = 0; i < words.len; i++)
        if (read_real(words.at[i].text, &real) && real != floor(real))
            return true;
    return false;
}

bool parse_numbers(Arena *arena, const char *text, const TensorRequest *request, Tensor *tensor, Error *err)
{
    Arena scratch = {0};
    Words words;
    if (choose_words(&scratch, text, request, &words, err)) {
        Elem elem = request->quantization.scale != 0 && has_fractions(words) ? F32 : request->elem;
        *tensor = tensor_new(arena, type_new(elem_info(elem)->compute, INTS(words.len)));
        Scalar value = {0};
        for (int i = 0; i < words.len && read_word(words.at[i], elem, &value, err); i++)
            tensor_set(tensor, i, value);
        const char *start = text + strspn(text, " \t\n[]");
        if (!words.len && (*start || !ints_contain(request->shape, 0)))
            fail(err, "there is no number in '%.*s'", (int)min_i64(40, (int64_t)strcspn(start, "\n")), start);
    }
    arena_free(&scratch);
    return !err->failed;
}
