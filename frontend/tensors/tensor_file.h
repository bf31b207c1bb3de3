/* Tensors in files and on the command line. */
#ifndef NNCC_FRONTEND_TENSORS_TENSOR_FILE_H
#define NNCC_FRONTEND_TENSORS_TENSOR_FILE_H

#include "frontend/tensors/picture.h"

/* What the model expects, for the formats that do not say. */
typedef struct TensorRequest {
    Elem elem;
    bool has_shape;
    Ints shape;                    /* negative where any size will do */
    Quantization quantization;     /* if it has a scale, real numbers are taken too, and quantised */
    const PictureOptions *picture; /* NULL for the defaults */
    const char *name;              /* of the input, which picks its array from a .npz; may be NULL */
} TensorRequest;

/* Without a request, only the formats that describe themselves are read. With one, the result matches it. */
bool read_tensor_file(Arena *arena, const char *path, const TensorRequest *request, Tensor *tensor, Error *err);
/* A number, which fills the tensor, a comma list or the name of a tensor file. */
bool parse_tensor_argument(Arena *arena, const char *text, const TensorRequest *request, Tensor *tensor, Error *err);
/* Whether the name alone marks a file as a tensor or a picture. Text and the like can be told only by reading. */
bool has_tensor_extension(const char *path);
/* Like type_text, with a ? for each size that is open. */
const char *request_text(Arena *arena, const TensorRequest *request);
/* The requested shape with `count` elements, if there is exactly one. */
bool shape_for_count(const TensorRequest *request, int64_t count, Ints *shape);

/* npy.c */
bool is_npy(const Blob *file);
bool decode_npy(Arena *arena, const Blob *file, Tensor *tensor, Error *err);
/* A type that numpy lacks is written as its compute type. */
void write_npy(FILE *out, const Tensor *tensor);
/* The type in which a .npy file holds such elements. */
Elem npy_elem(Elem elem);

/* npz.c. The array with this name, or else the only one. */
bool is_zip(const Blob *file);
bool decode_npz(Arena *arena, const Blob *file, const char *name, Tensor *tensor, Error *err);
bool npz_holds(const char *path, const char *name);

/* text_file.c. A file's text as UTF-8 with \n line ends and no byte order mark, or NULL if it is not text. */
char *decode_text(Arena *arena, const Blob *file);

/* numbers.c. The numbers in a text, in a tensor of rank 1: of the request's compute type, or F32 if they are to be
 * quantised. Fails if its rows are at odds with the requested shape. */
bool parse_numbers(Arena *arena, const char *text, const TensorRequest *request, Tensor *tensor, Error *err);

/* picture.c. The result has the requested shape, and the requested type or F32 values that are yet to be quantised. */
bool picture_to_tensor(Arena *arena, const Picture *picture, const TensorRequest *request, Tensor *tensor, Error *err);

/* frontend/onnx/tensor.c: a serialised TensorProto. */
bool decode_onnx_tensor(Arena *arena, const Blob *file, const char *path, Tensor *tensor, Error *err);

#endif
