/* Mangling, escaping and small parsers. Nothing here depends on the locale. */
#include "ir/support/text.h"

#include <errno.h>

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

int utf8_length(const char *text)
{
    const unsigned char *s = (const unsigned char *)text;
    if (s[0] < 0x80)
        return 1;
    int length = 2 + (s[0] >= 0xe0) + (s[0] >= 0xf0);
    uint32_t code = s[0] & (0x7FU >> length);
    for (int i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3FU);
    }
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    bool surrogate = code >= 0xd800 && code < 0xe000;
    return s[0] >= 0xc2 && s[0] <= 0xf4 && code >= least[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

/* Of a whole character. U+202A to U+202E and U+2066 to U+2069 change the direction of the text after them. */
static bool is_control(const unsigned char *s)
{
    if (s[0] == 0xe2)
        return (s[1] == 0x80 && s[2] >= 0xaa && s[2] <= 0xae) || (s[1] == 0x81 && s[2] >= 0xa6 && s[2] <= 0xa9);
    return s[0] < 0x20 || s[0] == 0x7f || (s[0] == 0xc2 && s[1] < 0xa0);
}

void print_text(FILE *out, const char *text)
{
    while (*text) {
        const unsigned char *s = (const unsigned char *)text;
        int length = utf8_length(text);
        if (length == 0 || is_control(s)) {
            fprintf(out, "\\x%02x", s[0]);
            text++;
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
