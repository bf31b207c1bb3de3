/* Turns the bytes of a text file into UTF-8. */
#include <iconv.h>

#include "frontend/tensors/tensor_file.h"

static bool starts_with(const Blob *file, const char *mark)
{
    return file->size >= strlen(mark) && memcmp(file->data, mark, strlen(mark)) == 0;
}

/* A file is UTF-16 if its byte order mark says so, and UTF-8 otherwise. A byte that is not UTF-8 is Latin-1, and a
 * broken UTF-16 character becomes '?'. `out` has room for two bytes for each of the file's. Returns where it ends. */
static char *to_utf8(const Blob *file, char *out)
{
    bool is_utf16 = starts_with(file, "\xff\xfe") || starts_with(file, "\xfe\xff");
    iconv_t unicode = iconv_open("UTF-8", is_utf16 ? "UTF-16" : "UTF-8");
    iconv_t latin1 = iconv_open("UTF-8", "ISO-8859-1");
    if ((intptr_t)unicode == -1 || (intptr_t)latin1 == -1)
        out_of_memory();
    char *in = (char *)file->data;
    size_t unit = is_utf16 ? 2 : 1;
    size_t left = file->size;
    size_t room = 2 * left;
    while (left && iconv(unicode, &in, &left, &out, &room) == (size_t)-1 && left >= unit) {
        char *stray = is_utf16 ? "?" : in;
        iconv(latin1, &stray, &(size_t){1}, &out, &room);
        in += unit;
        left -= unit;
    }
    iconv_close(unicode);
    iconv_close(latin1);
    return out;
}

char *decode_text(Arena *arena, const Blob *file)
{
    static const char byte_order_mark[] = "\uFEFF";
    char *text = (char *)blob_new(arena, 2 * file->size + 1)->data;
    const char *decoded_end = to_utf8(file, text);
    if (decoded_end != text + strlen(text)) /* it holds a zero byte */
        return NULL;
    char *end = text;
    size_t skipped = strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0 ? strlen(byte_order_mark) : 0;
    for (const char *c = text + skipped; *c; c++) {
        if (*c != '\r')
            *end++ = *c;
        else if (c[1] != '\n')
            *end++ = '\n';
    }
    *end = '\0';
    return text;
}
