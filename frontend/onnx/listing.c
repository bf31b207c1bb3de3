/* Describes an ONNX model for the reports. */
#include "frontend/listing.h"
#include "frontend/onnx/importer.h"

void list_onnx_model(Importer *im, const Onnx__ModelProto *model, const Blob *file)
{
    Listing *listing = im->options->listing;
    listing->format = arena_printf(im->arena, "ONNX, IR version %" PRId64, model->ir_version);
    listing->producer = model->producer_name;
    listing->file_bytes = (int64_t)file->size;
}
