/* A FlexBuffer is read from its end: the root's value, its type and its width. Each offset points backwards. A map is a
 * vector of values with a byte of type for each behind them, and before them its keys' offset and width, and its
 * length. */
#include "frontend/tflite/flexbuffer.h"

#include "ir/tensor.h"

enum { FLEX_INT = 1, FLEX_UINT = 2, FLEX_FLOAT = 3, FLEX_MAP = 9, FLEX_BOOL = 26 };

typedef struct Reader {
    const unsigned char *data;
    int64_t size;
    bool is_damaged;
} Reader;

static uint64_t read_unsigned(Reader *r, int64_t at, int64_t width)
{
    r->is_damaged |= width < 1 || width > 8 || at < 0 || at > r->size - width;
    uint64_t value = 0;
    for (int64_t i = 0; !r->is_damaged && i < width; i++)
        value |= (uint64_t)r->data[at + i] << 8 * i;
    return value;
}

/* An offset, a length or a width, none of which can be larger than the buffer. */
static int64_t read_size(Reader *r, int64_t at, int64_t width)
{
    uint64_t value = read_unsigned(r, at, width);
    r->is_damaged |= value > (uint64_t)r->size;
    return r->is_damaged ? 0 : (int64_t)value;
}

static bool read_number(Reader *r, int64_t at, int64_t width, int type, double *value)
{
    Scalar bits = {.u = read_unsigned(r, at, width)};
    if (r->is_damaged)
        return false;
    uint64_t sign = type == FLEX_INT ? UINT64_C(1) << (8 * width - 1) : 0;
    float single = 0;
    memcpy(&single, &(uint32_t){(uint32_t)bits.u}, sizeof single);
    if (type == FLEX_FLOAT)
        *value = width == 4 ? single : bits.f;
    else
        *value = sign ? (double)(int64_t)((bits.u ^ sign) - sign) : (double)bits.u;
    return type == FLEX_FLOAT ? width >= 4 : type == FLEX_INT || type == FLEX_UINT || type == FLEX_BOOL;
}

bool flex_number(FlatVector bytes, const char *key, double *value)
{
    if (bytes.len < 3)
        return false;
    Reader r = {bytes.buffer->file->data + bytes.start, bytes.len};
    int64_t root_width = read_size(&r, r.size - 1, 1);
    uint64_t root_type = read_unsigned(&r, r.size - 2, 1);
    int64_t root = r.size - 2 - root_width;
    int64_t values = root - read_size(&r, root, root_width);
    int64_t width = INT64_C(1) << (root_type & 3);
    int64_t count = read_size(&r, values - width, width);
    int64_t key_width = read_size(&r, values - 2 * width, width);
    int64_t keys = values - 3 * width - read_size(&r, values - 3 * width, width);
    int64_t length = (int64_t)strlen(key) + 1;
    for (int64_t i = 0; i < count && root_type >> 2 == FLEX_MAP && !r.is_damaged; i++) {
        int64_t text = keys + i * key_width - read_size(&r, keys + i * key_width, key_width);
        if (r.is_damaged || text < 0 || text > r.size - length || memcmp(r.data + text, key, (size_t)length) != 0)
            continue;
        int type = (int)(read_unsigned(&r, values + count * width + i, 1) >> 2);
        return read_number(&r, values + i * width, width, type, value);
    }
    return false;
}
