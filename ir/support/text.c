/* Mangling, escaping and small parsers. Nothing here depends on the locale. */
#include "ir/support/text.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

char *mangle(Arena *arena, const char *name)
{
    char *result = arena_printf(arena, "%s%s", !name[0] || is_digit(name[0]) ? "A" : "", name);
    for (char *c = result; *c; c++)
        if (!is_digit(*c) && !(*c >= 'a' && *c <= 'z') && !(*c >= 'A' && *c <= 'Z'))
            *c = '_';
    return result;
}

const char *unique_name(Map *taken, const char *name)
{
    const char *base = mangle(taken->arena, name);
    const char *result = base;
    /* Each name keeps its last suffix, so that many equal names take linear time. */
    int *suffix = map_get(taken, base);
    while (suffix && map_get(taken, result))
        result = arena_printf(taken->arena, "%s__%d", base, ++*suffix);
    map_put(taken, result, NEW(taken->arena, int));
    return result;
}

int next_character(const char *text, uint32_t *code)
{
    enum { LONGEST = 4, LAST_CODE = 0x10ffff };
    *code = (unsigned char)*text;
    if (isascii(*text))
        return 1;
    iconv_t decoder = iconv_open("WCHAR_T", "UTF-8");
    if ((intptr_t)decoder == -1)
        out_of_memory();
    wchar_t character = 0;
    char *in = (char *)text;
    iconv(decoder, &in, &(size_t){strnlen(text, LONGEST)}, &(char *){(char *)&character}, &(size_t){sizeof character});
    iconv_close(decoder);
    *code = (uint32_t)character;
    return *code <= LAST_CODE ? (int)(in - text) : 0;
}

const char *skip_character(const char *text)
{
    return text + max_i64(1, next_character(text, &(uint32_t){0}));
}

/* U+202A to U+202E and U+2066 to U+2069 change the direction of the text after them. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x202a && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void print_text(FILE *out, const char *text)
{
    while (*text) {
        uint32_t code = 0;
        int length = next_character(text, &code);
        if (length == 0 || is_control(code)) {
            fprintf(out, "\\x%02x", (unsigned char)*text++);
        } else {
            fwrite(text, 1, (size_t)length, out);
            text += length;
        }
    }
}

void print_c_string(FILE *out, const char *text)
{
    fputc('"', out);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        /* '?' could start a trigraph, and '*' could open or close a comment. */
        if (*c < 0x20 || *c > 0x7e || strchr("\"\\?*", *c))
            fprintf(out, "\\%03o", *c);
        else
            fputc(*c, out);
    }
    fputc('"', out);
}

const char *shell_word(Arena *arena, const char *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_=.,:/+-";
    if (*text && !text[strspn(text, plain)])
        return text;
    Capture capture;
    FILE *out = capture_begin(&capture);
    fputc('\'', out);
    for (; *text; text++)
        fprintf(out, *text == '\'' ? "'\\%c'" : "%c", *text);
    fputc('\'', out);
    return capture_end(&capture, arena);
}

int edit_distance(const char *a, const char *b)
{
    size_t columns = strlen(b);
    int *row = heap_alloc((columns + 1) * sizeof *row);
    for (size_t j = 0; j <= columns; j++)
        row[j] = (int)j;
    for (; *a; a++) {
        int diagonal = row[0]++;
        for (size_t j = 1; j <= columns; j++) {
            int replace = diagonal + (*a != b[j - 1]);
            diagonal = row[j];
            row[j] = (int)min_i64(replace, min_i64(row[j], row[j - 1]) + 1);
        }
    }
    int distance = row[columns];
    free(row);
    return distance;
}

bool parse_int(const char *text, int64_t *value)
{
    char *end = NULL;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && !*end && errno == 0;
}

FILE *capture_begin(Capture *capture)
{
    *capture = (Capture){0};
    capture->file = open_memstream(&capture->data, &capture->size);
    if (!capture->file)
        out_of_memory();
    return capture->file;
}

char *capture_end(Capture *capture, Arena *arena)
{
    if (fclose(capture->file) != 0 || !capture->data)
        out_of_memory();
    arena_defer(arena, free, capture->data);
    return capture->data;
}

const char *join_strings(Arena *arena, Strings parts, const char *separator)
{
    size_t size = 1;
    EACH (const char, part, parts)
        size += strlen(part) + strlen(separator);
    char *text = arena_alloc(arena, size);
    char *end = text;
    for (int i = 0; i < parts.len; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), parts.at[i]);
    return text;
}
