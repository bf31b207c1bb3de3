/* Says what a file really is, once it has failed to decode as a model. Since it is asked only then, it can never turn
 * a good model away. */
#include <ctype.h>

#include "frontend/frontend.h"

#define EXPORT_IT "export the model to ONNX or TFLite first"
#define MAGIC(text) (text), sizeof(text) - 1

static const struct Signature {
    size_t offset;
    const char *magic;
    size_t length;
    const char *what, *note;
} signatures[] = {
    {0, MAGIC("version https://git-lfs"), "a Git LFS pointer", "fetch the real file with 'git lfs pull'"},
    {0, MAGIC("PK\3\4"), "a zip archive, such as a PyTorch checkpoint or a Keras model", "unpack it, or " EXPORT_IT},
    {0, MAGIC("\x1f\x8b"), "compressed with gzip", "unpack it with gunzip"},
    {0, MAGIC("BZh"), "compressed with bzip2", "unpack it with bunzip2"},
    {0, MAGIC("\3757zXZ"), "compressed with xz", "unpack it with unxz"},
    {0, MAGIC("\x28\xb5\x2f\xfd"), "compressed with Zstandard", "unpack it with unzstd"},
    {257, MAGIC("ustar"), "a tar archive", "unpack it with tar"},
    {0, MAGIC("\x89HDF"), "an HDF5 file, such as a Keras model", EXPORT_IT},
    {0, MAGIC("\x80\2"), "a Python pickle, such as an old PyTorch checkpoint", EXPORT_IT},
    {0, MAGIC("\x80\3"), "a Python pickle", EXPORT_IT},
    {0, MAGIC("\x80\4"), "a Python pickle", EXPORT_IT},
    {0, MAGIC("\x80\5"), "a Python pickle", EXPORT_IT},
    {4, MAGIC("\0\0\0\0{\""), "a safetensors file, which holds only weights", EXPORT_IT},
    {0, MAGIC("GGUF"), "a GGUF file", EXPORT_IT},
    {4, MAGIC("ORTM"), "in onnxruntime's own format", "use the .onnx file that it was converted from"},
    {4, MAGIC("TFL3"), "a TFLite file", ""},
    {0, MAGIC("\x93NUMPY"), "a NumPy array", ""},
    {0, MAGIC("\x89PNG"), "a PNG picture", ""},
    {0, MAGIC("\xff\xd8\xff"), "a JPEG picture", ""},
    {0, MAGIC("\177ELF"), "an ELF object or program", ""},
};

static bool matches(const Blob *file, const struct Signature *s)
{
    return file->size >= s->offset + s->length && memcmp(file->data + s->offset, s->magic, s->length) == 0;
}

/* The first character after white space and a byte order mark, if the file opens as text; else 0. */
static int first_character(const Blob *file)
{
    enum { SAMPLE = 512 };
    int first = 0;
    size_t start = file->size > 3 && memcmp(file->data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    for (size_t i = start; i < file->size && i < SAMPLE; i++) {
        int c = file->data[i];
        if (iscntrl(c) && !isspace(c))
            return 0;
        first = first || isspace(c) ? first : c;
    }
    return first;
}

static bool read_varint(const Blob *file, size_t *at, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && *at < file->size; shift += 7) {
        unsigned char byte = file->data[(*at)++];
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Follows the outermost fields of what opens like a ModelProto, with its IR version. Each is a number, or else a length
 * and as many bytes. Returns how many bytes the last one lacks at least. */
static uint64_t missing_bytes(const Blob *file)
{
    enum { IR_VERSION_TAG = 8, WIRE_NUMBER = 0, WIRE_BYTES = 2, LAST_FIELD = 31 };
    for (size_t at = 0; file->data[0] == IR_VERSION_TAG && at < file->size;) {
        uint64_t tag = 0;
        uint64_t value = 0;
        bool has_tag = read_varint(file, &at, &tag);
        if (tag / 8 < 1 || tag / 8 > LAST_FIELD || (tag % 8 != WIRE_NUMBER && tag % 8 != WIRE_BYTES))
            return 0;
        if (!has_tag || !read_varint(file, &at, &value))
            return at == file->size;
        if (tag % 8 == WIRE_BYTES && value > file->size - at)
            return value - (file->size - at);
        at += tag % 8 == WIRE_BYTES ? value : 0;
    }
    return 0;
}

static bool refuse(Error *err, const char *what, const char *note)
{
    fail(err, "it is not an ONNX model: it is %s", what);
    return fail_note(err, "%s", note);
}

bool check_not_other_format(const Blob *file, Error *err)
{
    if (file->size == 0) {
        fail(err, "the file is empty");
        return fail_note(err, "download or export it again");
    }
    for (int i = 0; i < COUNT_OF(signatures); i++)
        if (matches(file, &signatures[i]))
            return refuse(err, signatures[i].what, signatures[i].note);
    switch (first_character(file)) {
    case 0: break;
    case '<': return refuse(err, "a web page, or other HTML or XML", "download the raw file, not the page about it");
    case '{': return refuse(err, "JSON text, perhaps a server's error message", "look at what it says");
    default: return refuse(err, "plain text", "look at what it says; a model must be in binary form");
    }
    uint64_t missing = missing_bytes(file);
    if (!missing)
        return true;
    fail(err, "the file is truncated: it has %zu bytes, and at least %" PRIu64 " more should follow", file->size,
         missing);
    return fail_note(err, "download or copy it again");
}
