/* Tensor files: each is offered to every reader of ours, with and without a type and shape to fit. */
#include "frontend/tensors/tensor_file.h"

#include "fuzz.h"

void fuzz(Arena *arena, const Blob *file, Error *err)
{
    const TensorRequest requests[] = {
        {.elem = F16, .has_shape = true, .shape = INTS(-1, 3)},
        {.elem = I8, .quantization = {0.5F, 3}},
        {.elem = U64},
    };
    const TensorRequest *request = &requests[file->size % COUNT_OF(requests)];
    Tensor tensor;
    if (is_npy(file) ? decode_npy(arena, file, &tensor, err)
                     : decode_onnx_tensor(arena, file, "absent/x.pb", &tensor, err))
        tensor_widen(arena, &tensor);
    const char *text = decode_text(arena, file);
    if (text)
        parse_numbers(arena, text, request, &tensor, &(Error){0});
    read_tensor_file(arena, as_path(arena, file), request, &tensor, &(Error){0});
}
