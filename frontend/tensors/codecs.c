/* Decodes PNG with libpng and JPEG with libjpeg. Both report a failure by a long jump. */
#include "frontend/tensors/picture.h"

#include <jpeglib.h>
#include <png.h>
#include <setjmp.h>

#include <jerror.h>

static bool is_png(const Blob *file)
{
    return file->size >= 8 && png_sig_cmp(file->data, 0, 8) == 0;
}

bool is_picture(const Blob *file)
{
    return is_png(file) || (file->size >= 3 && memcmp(file->data, "\xff\xd8\xff", 3) == 0);
}

static bool allocate_pixels(Arena *arena, Extent size, int full, Picture *picture, Error *err)
{
    if (size.height * size.width > MAX_PIXELS)
        return fail(err, "the picture's %" PRId64 "x%" PRId64 " pixels are past the limit of %d", size.height,
                    size.width, MAX_PIXELS);
    *picture = picture_new(arena, size, full);
    return true;
}

static unsigned char *row_bytes(const Picture *picture, int64_t row)
{
    return (unsigned char *)(picture->pixels + row * picture->size.width * RGBA);
}

/* A decoder of 8 bits fills the first half of each row. Spread its bytes, from the last, over the whole row. */
static void widen_rows(const Picture *picture)
{
    int64_t length = picture->size.width * RGBA;
    for (int64_t row = 0; row < picture->size.height; row++)
        for (int64_t i = length - 1; i >= 0; i--)
            picture->pixels[row * length + i] = row_bytes(picture, row)[i];
}

static void read_png_bytes(png_structp png, png_bytep bytes, size_t size)
{
    Blob *rest = png_get_io_ptr(png);
    if (size > rest->size)
        png_error(png, "the file is cut short");
    memcpy(bytes, rest->data, size);
    rest->data += size;
    rest->size -= size;
}

static void on_png_error(png_structp png, png_const_charp message)
{
    fail(png_get_error_ptr(png), "it is not a valid PNG picture: %s", message);
    png_longjmp(png, 1);
}

static void ignore_png_warning(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

/* The values stay as they are stored, with no gamma correction, as in training. */
static void read_png(Arena *arena, png_structp png, png_infop info, Picture *picture, Error *err)
{
    if (setjmp(png_jmpbuf(png)))
        return;
    png_read_info(png, info);
    png_set_expand(png);
    png_set_swap(png); /* PNG's 16 bits are big-endian */
    png_set_gray_to_rgb(png);
    png_set_add_alpha(png, UINT16_MAX, PNG_FILLER_AFTER);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    Extent size = {png_get_image_height(png, info), png_get_image_width(png, info)};
    if (!allocate_pixels(arena, size, png_get_bit_depth(png, info) == 16 ? UINT16_MAX : UINT8_MAX, picture, err))
        return;
    for (int64_t row = 0; row < passes * size.height; row++)
        png_read_row(png, row_bytes(picture, row % size.height), NULL);
    if (picture->full == UINT8_MAX)
        widen_rows(picture);
}

/* Exif data may also come after the pixels. Damage there does not spoil them, so it is no error. */
static void read_png_end(png_structp png, png_infop info, Error *ignored)
{
    png_set_error_fn(png, ignored, on_png_error, ignore_png_warning);
    if (!setjmp(png_jmpbuf(png)))
        png_read_end(png, info);
}

static int png_orientation(Arena *arena, png_structp png, png_infop info)
{
    png_uint_32 size = 0;
    png_bytep exif = NULL;
    read_png_end(png, info, NEW(arena, Error));
    return png_get_eXIf_1(png, info, &size, &exif) ? exif_orientation(arena, exif, size) : 0;
}

static bool decode_png(Arena *arena, const Blob *file, Picture *picture, Error *err)
{
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, err, on_png_error, ignore_png_warning);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    if (!info)
        out_of_memory();
    Blob rest = *file;
    png_set_read_fn(png, &rest, read_png_bytes);
    read_png(arena, png, info, picture, err);
    if (!err->failed)
        turn_upright(arena, picture, png_orientation(arena, png, info));
    png_destroy_read_struct(&png, &info, NULL);
    return !err->failed;
}

typedef struct JpegErrors {
    struct jpeg_error_mgr manager;
    jmp_buf escape;
    Error *err;
} JpegErrors;

static void on_jpeg_error(j_common_ptr jpeg)
{
    JpegErrors *errors = (JpegErrors *)jpeg->err;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    fail(errors->err, "it is not a valid JPEG picture: %s", message);
    longjmp(errors->escape, 1);
}

/* Where data is missing, libjpeg only warns, and goes on with grey. */
static void on_jpeg_message(j_common_ptr jpeg, int level)
{
    if (level < 0 && (jpeg->err->msg_code == JWRN_JPEG_EOF || jpeg->err->msg_code == JWRN_HIT_MARKER))
        on_jpeg_error(jpeg);
}

static int jpeg_orientation(Arena *arena, const struct jpeg_decompress_struct *jpeg)
{
    int orientation = 0;
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker && !orientation; marker = marker->next)
        orientation = exif_orientation(arena, marker->data, marker->data_length);
    return orientation;
}

/* JPEG files hold inks inverted: 255 is none. */
static void inks_to_rgba(const Picture *picture)
{
    for (int64_t i = 0; i < picture->size.height * picture->size.width; i++) {
        uint16_t *pixel = picture->pixels + i * RGBA;
        for (int c = 0; c < 3; c++)
            pixel[c] = (uint16_t)((pixel[c] * pixel[3] + 127) / 255);
        pixel[3] = 255;
    }
}

static void read_jpeg(Arena *arena, struct jpeg_decompress_struct *jpeg, const Blob *file, Picture *picture)
{
    JpegErrors *errors = (JpegErrors *)jpeg->err;
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, file->data, file->size);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(jpeg, TRUE);
    if (!allocate_pixels(arena, (Extent){jpeg->image_height, jpeg->image_width}, UINT8_MAX, picture, errors->err))
        return;
    if (jpeg->out_color_space != JCS_CMYK)
        jpeg->out_color_space = JCS_EXT_RGBA;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height)
        jpeg_read_scanlines(jpeg, &(JSAMPROW){row_bytes(picture, jpeg->output_scanline)}, 1);
    widen_rows(picture);
    if (jpeg->out_color_space == JCS_CMYK)
        inks_to_rgba(picture);
    turn_upright(arena, picture, jpeg_orientation(arena, jpeg));
}

/* On its own, so that the jump has no variable to clobber. */
static void try_jpeg(Arena *arena, struct jpeg_decompress_struct *jpeg, const Blob *file, Picture *picture)
{
    if (!setjmp(((JpegErrors *)jpeg->err)->escape))
        read_jpeg(arena, jpeg, file, picture);
}

static bool decode_jpeg(Arena *arena, const Blob *file, Picture *picture, Error *err)
{
    JpegErrors errors = {.err = err};
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors.manager)};
    errors.manager.error_exit = on_jpeg_error;
    errors.manager.emit_message = on_jpeg_message;
    try_jpeg(arena, &jpeg, file, picture);
    jpeg_destroy_decompress(&jpeg);
    return !err->failed;
}

bool decode_picture(Arena *arena, const Blob *file, Picture *picture, Error *err)
{
    return is_png(file) ? decode_png(arena, file, picture, err) : decode_jpeg(arena, file, picture, err);
}
