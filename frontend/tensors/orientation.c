/* Turns a photograph upright. A camera stores the sensor's rows as they are, and notes in Exif how it was held. */
#include <libexif/exif-data.h>

#include "frontend/tensors/picture.h"

int exif_orientation(Arena *arena, const unsigned char *exif, size_t size)
{
    /* libexif wants the mark that JPEG puts before the data, and that PNG leaves out. */
    static const char mark[] = "Exif\0";
    size_t added = size >= sizeof mark && memcmp(exif, mark, sizeof mark) == 0 ? 0 : sizeof mark;
    unsigned char *marked = arena_alloc(arena, added + size);
    memcpy(marked, mark, added);
    memcpy(marked + added, exif, size);

    ExifData *data = exif_data_new_from_data(marked, (unsigned)(added + size));
    if (!data)
        out_of_memory();
    const ExifEntry *entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    bool is_valid = entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort);
    int orientation = is_valid ? exif_get_short(entry->data, exif_data_get_byte_order(data)) : 0;
    exif_data_unref(data);
    return orientation;
}

/* Orientations 5 to 8 swap the axes. The flips are of the stored picture. */
void turn_upright(Arena *arena, Picture *picture, int orientation)
{
    if (orientation < 2 || orientation > 8)
        return;
    bool swap = orientation >= 5;
    bool flip_x = orientation == 2 || orientation == 3 || orientation >= 7;
    bool flip_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    Picture stored = *picture;
    Extent size = stored.size;
    *picture = picture_new(arena, swap ? (Extent){size.width, size.height} : size, stored.full);
    for (int64_t i = 0; i < size.height * size.width; i++) {
        int64_t y = flip_y ? size.height - 1 - i / size.width : i / size.width;
        int64_t x = flip_x ? size.width - 1 - i % size.width : i % size.width;
        int64_t place = swap ? x * size.height + y : y * size.width + x;
        memcpy(picture->pixels + place * RGBA, stored.pixels + i * RGBA, RGBA * sizeof *stored.pixels);
    }
}
