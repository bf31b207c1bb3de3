/* Tensor files and labels: each is offered to every reader of ours, with and without a type and shape to fit. */
#include "frontend/tensors/tensor_file.h"

#include "fuzz.h"
#include "tools/run/results.h"

void fuzz(Arena *arena, const Blob *file, Error *err)
{
    const TensorRequest requests[] = {
        {.elem = F16, .has_shape = true, .shape = INTS(-1, 3)},
        {.elem = I8, .quantization = {0.5F, 3}},
        {.elem = U64},
        {.elem = F32, .has_shape = true, .shape = INTS(2, 3), .name = "x"},
        {.elem = U16, .has_shape = true, .shape = INTS(1, 3, 4, 4)},
    };
    const TensorRequest *request = &requests[file->size % COUNT_OF(requests)];
    Tensor tensor;
    if (is_npy(file) ? decode_npy(arena, file, &tensor, err)
                     : decode_onnx_tensor(arena, file, "absent/x.pb", &tensor, err))
        tensor_widen(arena, &tensor);
    const char *text = decode_text(arena, file);
    if (text)
        parse_numbers(arena, text, request, &tensor, &(Error){0});
    const char *path = as_path(arena, file);
    read_tensor_file(arena, path, request, &tensor, &(Error){0});
    npz_holds(path, "x");
    read_labels(arena, path, 3, &(Strings){0}, &(Error){0});
    /* Directly too, since a PNG's checksums keep the fuzzer from its Exif data. */
    if (file->size)
        exif_orientation(arena, file->data, file->size);
}
