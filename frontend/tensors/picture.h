/* Pictures, and how one becomes the input of a model. */
#ifndef NNCC_FRONTEND_TENSORS_PICTURE_H
#define NNCC_FRONTEND_TENSORS_PICTURE_H

#include "ir/tensor.h"

enum { RGBA = 4, MAX_PIXELS = 1 << 28 };

typedef struct Extent {
    int64_t height, width;
} Extent;

typedef struct Picture {
    Extent size;
    int full;         /* the value of a full channel: 255, or 65535 in a picture of 16 bits */
    uint16_t *pixels; /* red, green, blue and alpha, row by row */
} Picture;

typedef enum Filter { FILTER_BILINEAR, FILTER_BICUBIC } Filter;

/* As they are typed. All zero gives the defaults. */
typedef struct PictureOptions {
    const char *resize;     /* N for the shorter side, or HxW */
    const char *crop;       /* N, HxW or "none" */
    const char *mean, *std; /* one number, or one for each channel */
    double white;           /* the value of a full channel, before the mean and std */
    bool imagenet;
    Filter filter;
    enum { PICTURE_ANY_LAYOUT, PICTURE_NCHW, PICTURE_NHWC } layout;
    enum { PICTURE_RGB, PICTURE_BGR } order;
} PictureOptions;

/* picture.c. All black. */
Picture picture_new(Arena *arena, Extent size, int full);

/* codecs.c: PNG and JPEG. A photograph is turned upright as its Exif data says. */
bool is_picture(const Blob *file);
bool decode_picture(Arena *arena, const Blob *file, Picture *picture, Error *err);

/* orientation.c. Exif's orientation is from 1 to 8, or 0 if the data gives none. */
int exif_orientation(Arena *arena, const unsigned char *exif, size_t size);
void turn_upright(Arena *arena, Picture *picture, int orientation);

/* resize.c. Scales the picture to `size`, and returns the `crop` in the middle of that, which is no larger. */
Picture resize_and_crop(Arena *arena, const Picture *picture, Extent size, Extent crop, Filter filter);

#endif
