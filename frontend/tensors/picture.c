/* Turns a picture into a model's input: finds the axes, resizes and crops, orders the channels and normalises. */
#include <math.h>

#include "frontend/tensors/tensor_file.h"

Picture picture_new(Arena *arena, Extent size, int full)
{
    size_t bytes = (size_t)(size.height * size.width * RGBA) * sizeof(uint16_t);
    return (Picture){size, full, (uint16_t *)blob_new(arena, bytes)->data};
}

/* Where a shape has its channels, or -1 if it has none, and its height. The width follows the height. */
typedef struct Axes {
    int channel, height;
} Axes;

static bool is_channel_count(int64_t size)
{
    return size == 1 || size == 3 || size == RGBA;
}

static bool find_axes(Ints shape, const PictureOptions *options, Axes *axes)
{
    int rank = shape.len;
    *axes = (Axes){-1, 0};
    if (rank < 3)
        return rank == 2 && shape.at[0] != 1;
    int64_t first = shape.at[rank - 3];
    int64_t last = shape.at[rank - 1];
    bool is_first = options->layout == PICTURE_NCHW;
    if (options->layout == PICTURE_ANY_LAYOUT)
        is_first = is_channel_count(first) ? !(first == RGBA && (last == 1 || last == 3)) : !is_channel_count(last);
    *axes = is_first ? (Axes){rank - 3, rank - 2} : (Axes){rank - 1, rank - 3};
    for (int i = 0; i < rank - 3; i++)
        if (shape.at[i] > 1 || shape.at[i] == 0)
            return false;
    return shape.at[axes->channel] < 0 || is_channel_count(shape.at[axes->channel]);
}

/* N, which leaves the width 0, or HxW. */
static bool parse_extent(const char *flag, const char *text, Extent *extent, Error *err)
{
    enum { LONGEST = 1 << 14 };
    char *end = NULL;
    *extent = (Extent){strtoll(text, &end, 10), 0};
    bool has_width = *end == 'x';
    if (has_width)
        extent->width = strtoll(end + 1, &end, 10);
    return (!*end && extent->height > 0 && extent->width >= has_width &&
            max_i64(extent->height, extent->width) <= LONGEST) ||
           fail(err, "-%s takes N or HxW, from 1 to %d, not '%s'", flag, LONGEST, text);
}

/* The smallest size with the picture's proportions that covers the box. */
static Extent cover(Extent picture, Extent box)
{
    if (picture.width * box.height >= picture.height * box.width)
        return (Extent){box.height, picture.width * box.height / picture.height};
    return (Extent){picture.height * box.width / picture.width, box.width};
}

/* `wanted` is negative where the model takes any size. */
static bool choose_sizes(Extent own, Extent wanted, const PictureOptions *options, Extent *size, Extent *crop,
                         Error *err)
{
    bool stretches = options->crop && streq(options->crop, "none");
    *size = own;
    *crop = wanted;
    if ((options->resize && !parse_extent("resize", options->resize, size, err)) ||
        (options->crop && !stretches && !parse_extent("crop", options->crop, crop, err)))
        return false;
    crop->width = crop->width ? crop->width : crop->height;
    Extent box = {max_i64(crop->height, 0), max_i64(crop->width, 0)};
    if (options->imagenet) /* the middle 224 of 256 */
        box = (Extent){box.height * 8 / 7, box.width * 8 / 7};

    if (options->resize && !size->width)
        *size = cover(own, (Extent){size->height, size->height});
    else if (!options->resize && stretches)
        *size = (Extent){wanted.height > 0 ? wanted.height : own.height, wanted.width > 0 ? wanted.width : own.width};
    else if (!options->resize && (box.height || box.width))
        *size = cover(own, box);
    *size = (Extent){max_i64(size->height, 1), max_i64(size->width, 1)};
    crop->height = stretches || crop->height < 0 ? size->height : crop->height;
    crop->width = stretches || crop->width < 0 ? size->width : crop->width;
    if (sat_mul(crop->height, crop->width) > MAX_PIXELS)
        return fail(err, "the resized picture is past the limit of %d pixels", MAX_PIXELS);
    return (crop->height <= size->height && crop->width <= size->width) ||
           fail(err, "resized to %" PRId64 "x%" PRId64 ", it is smaller than the crop of %" PRId64 "x%" PRId64,
                size->height, size->width, crop->height, crop->width);
}

/* value = (pixel / full * white - mean) / std, for each channel in the model's order */
typedef struct Normalization {
    double white, mean[RGBA], std[RGBA];
    bool is_given;
} Normalization;

static bool parse_per_channel(Arena *arena, const char *flag, const char *text, int channels, double *values,
                              Error *err)
{
    Tensor numbers;
    if (!text)
        return true;
    if (!parse_tensor_argument(arena, text, &(TensorRequest){F64, true, INTS(channels)}, &numbers, err)) {
        error_clear(err);
        return fail(err, "-%s takes one number, or one for each of the input's %d channels, not '%s'", flag, channels,
                    text);
    }
    for (int c = 0; c < channels; c++)
        values[c] = tensor_get_double(&numbers, c);
    return true;
}

static bool choose_normalization(Arena *arena, const TensorRequest *request, const PictureOptions *options,
                                 int channels, int full, Normalization *n, Error *err)
{
    static const double imagenet_mean[] = {0.485, 0.456, 0.406};
    static const double imagenet_std[] = {0.229, 0.224, 0.225};
    *n = (Normalization){1, {0}, {1, 1, 1, 1}, options->imagenet || options->mean || options->std || options->white};
    if (options->imagenet && channels != 3)
        return fail(err, "-imagenet is for inputs with 3 channels, but this one has %d", channels);
    for (int c = 0; options->imagenet && c < 3; c++) {
        n->mean[c] = imagenet_mean[options->order == PICTURE_BGR ? 2 - c : c];
        n->std[c] = imagenet_std[options->order == PICTURE_BGR ? 2 - c : c];
    }
    if (!parse_per_channel(arena, "mean", options->mean, channels, n->mean, err) ||
        !parse_per_channel(arena, "std", options->std, channels, n->std, err))
        return false;
    bool in_bytes = !is_float(request->elem) && !(n->is_given && request->quantization.scale != 0);
    bool keeps_depth = in_bytes && elem_bits(request->elem) > 8;
    for (int c = 0; c < channels; c++) {
        in_bytes |= n->mean[c] > 1 || n->std[c] > 1; /* a mean of 127.5 can only be of bytes */
        if (n->std[c] == 0)
            return fail(err, "-std cannot be 0");
        if (!n->is_given && request->elem == I8)
            n->mean[c] = 128;
    }
    n->white = keeps_depth ? full : in_bytes ? 255 : 1;
    n->white = options->white ? options->white : n->white;
    return true;
}

static double channel_value(const uint16_t *pixel, int channel, int channels, const PictureOptions *options)
{
    if (channels == 1) /* the luma of ITU-R BT.601 */
        return floor(0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2] + 0.5);
    return pixel[options->order == PICTURE_BGR && channel < 3 ? 2 - channel : channel];
}

/* The axes of a dense layer's input say nothing, so it takes a grey picture with as many pixels. */
static bool is_flat(const TensorRequest *request)
{
    return request->has_shape && (request->shape.len == 1 ||
                                  (request->shape.len == 2 && request->shape.at[0] <= 1 && request->shape.at[1] > 0));
}

static Ints picture_shape(const TensorRequest *request, const PictureOptions *options)
{
    if (is_flat(request))
        return INTS(-1, -1);
    if (request->has_shape)
        return request->shape;
    return options->layout == PICTURE_NHWC ? INTS(1, -1, -1, 3) : INTS(1, 3, -1, -1);
}

static Tensor fill_tensor(Arena *arena, const Picture *picture, Type type, Axes axes, const Normalization *n,
                          const PictureOptions *options)
{
    Tensor tensor = tensor_new(arena, type);
    int64_t pixels = picture->size.height * picture->size.width;
    int channels = axes.channel < 0 ? 1 : (int)type_fixed_dim(&type, axes.channel);
    for (int64_t i = 0; i < pixels; i++) {
        for (int c = 0; c < channels; c++) {
            double level = channel_value(picture->pixels + i * RGBA, c, channels, options);
            double value = (level * n->white / picture->full - n->mean[c]) / n->std[c];
            tensor_set(&tensor, axes.channel < axes.height ? c * pixels + i : i * channels + c,
                       scalar_from_double(type.elem, is_float(type.elem) ? value : nearbyint(value)));
        }
    }
    return tensor;
}

/* int16 is the one type that takes the levels of a 16-bit picture as they are, and cannot hold them all. */
static bool check_levels(const Picture *picture, Elem elem, const Normalization *n, Error *err)
{
    for (int64_t i = 0; elem == I16 && !n->is_given && i < picture->size.height * picture->size.width * RGBA; i++) {
        if (i % RGBA < 3 && picture->pixels[i] > INT16_MAX) {
            fail(err, "it has a pixel of %d, which is not a value of int16", picture->pixels[i]);
            return fail_note(err, "shift its range with -mean=32768, or scale it with -white=32767");
        }
    }
    return true;
}

bool picture_to_tensor(Arena *arena, const Picture *picture, const TensorRequest *request, Tensor *tensor, Error *err)
{
    const PictureOptions *options = request->picture ? request->picture : &(PictureOptions){0};
    Ints shape = picture_shape(request, options);
    Axes axes;
    if (!find_axes(shape, options, &axes) || ints_contain(shape, 0))
        return fail(err, "it is one picture of %" PRId64 "x%" PRId64 " pixels, but the model takes %s",
                    picture->size.height, picture->size.width, request_text(arena, request));
    Extent size;
    Extent crop;
    if (!choose_sizes(picture->size, (Extent){shape.at[axes.height], shape.at[axes.height + 1]}, options, &size, &crop,
                      err))
        return false;
    shape.at[axes.height] = crop.height;
    shape.at[axes.height + 1] = crop.width;
    for (int i = 0; i < shape.len; i++)
        if (shape.at[i] < 0)
            shape.at[i] = i == axes.channel ? 3 : 1;
    Normalization n;
    int channels = axes.channel < 0 ? 1 : (int)shape.at[axes.channel];
    if (!choose_normalization(arena, request, options, channels, picture->full, &n, err) ||
        !check_levels(picture, request->elem, &n, err))
        return false;

    Picture resized = resize_and_crop(arena, picture, size, crop, options->filter);
    bool is_real = n.is_given && request->quantization.scale != 0;
    Type type = type_new(is_real ? F32 : elem_info(request->elem)->compute, shape);
    *tensor = fill_tensor(arena, &resized, type, axes, &n, options);
    if (is_flat(request) && shape_for_count(request, type_fixed_count(&type), &shape))
        tensor->type = type_new(type.elem, shape);
    if (!is_real)
        *tensor = tensor_cast(arena, tensor, request->elem);
    return true;
}
