/* -analyze: the whole file as text, with the numbering of TensorFlow Lite's Model Analyzer.
 * T#5 is a tensor of the main graph, and T#2_5 one of subgraph 2. */
#include "ir/support/text.h"
#include "tools/report/model_info.h"

enum { FIRST_VALUES = 5, MAX_INLINE = 8 };

static void print_field(FILE *out, const char *label, const char *text)
{
    fputs(label, out);
    print_text(out, text);
    fputc('\n', out);
}

static void print_values(FILE *out, const Tensor *value, int64_t most)
{
    Arena arena = {0};
    int64_t count = min_i64(type_fixed_count(&value->type), most);
    Tensor first = tensor_widen(&arena, &(Tensor){type_new(value->type.elem, INTS(count)), value->blob});
    fputc('[', out);
    for (int64_t i = 0; i < count; i++) {
        fputs(i ? ", " : "", out);
        if (is_float(first.type.elem))
            fprintf(out, "%g", tensor_get_double(&first, i));
        else
            print_scalar(out, first.type.elem, tensor_get(&first, i));
    }
    fputs(count < type_fixed_count(&value->type) ? ", ...]" : "]", out);
    arena_free(&arena);
}

static void print_reference(FILE *out, const ListedTensor *tensor)
{
    if (tensor->graph)
        fprintf(out, "T#%d_%d", tensor->graph, tensor->number);
    else
        fprintf(out, "T#%d", tensor->number);
}

static void print_operands(FILE *out, ListedTensors tensors, bool with_values)
{
    for (int i = 0; i < tensors.len; i++) {
        const ListedTensor *tensor = tensors.at[i];
        fputs(i ? ", " : "", out);
        if (!tensor) {
            fputc('-', out);
            continue;
        }
        print_reference(out, tensor);
        const Tensor *value = &tensor->value;
        if (with_values && value->blob && is_integer(value->type.elem) && type_fixed_count(&value->type) <= MAX_INLINE)
            print_values(out, value, MAX_INLINE);
    }
}

static void print_signature(FILE *out, ListedTensors inputs, ListedTensors outputs)
{
    fputc('(', out);
    print_operands(out, inputs, true);
    fputs(") -> [", out);
    print_operands(out, outputs, false);
    fputc(']', out);
}

static void print_op(FILE *out, const ListedOp *op, int number)
{
    fprintf(out, "  Op#%d ", number);
    print_text(out, op->op_type);
    print_signature(out, op->inputs, op->outputs);
    for (int i = 0; i < op->subgraphs.len; i++)
        fprintf(out, "%sSubgraph#%d", i ? ", " : " with ", op->subgraphs.at[i]->number);
    fputs(op->name[0] ? "  // " : "", out);
    print_text(out, op->name);
    fputs(op->is_needed ? "\n" : "  (no output needs it)\n", out);
    if (op->gpu_warning)
        print_field(out, "GPU COMPATIBILITY WARNING: ", op->gpu_warning);
    if (op->problem && op->is_needed)
        print_field(out, "    WILL NOT COMPILE: ", op->problem);
    if (op->note && op->is_needed)
        print_field(out, "    note: ", op->note);
}

static void print_tensor(FILE *out, Arena *arena, const ListedTensor *tensor)
{
    fputs("  ", out);
    print_reference(out, tensor);
    fputc('(', out);
    print_text(out, tensor->name);
    const char *type = listed_type(arena, tensor);
    fputs(") shape:", out);
    print_text(out, tensor->has_shape ? strchr(type, '[') : "?");
    fprintf(out, ", type:%s", tensor->elem_name ? tensor->elem_name : "?");
    if (tensor->quantization.scale != 0)
        fprintf(out, ", scale:%g, zero_point:%d", tensor->quantization.scale, tensor->quantization.zero_point);
    if (listed_bytes(tensor) >= 0)
        fprintf(out, ", %s%" PRId64 " bytes", tensor->varies ? "at most " : "", listed_bytes(tensor));
    fputs(tensor->is_stored ? ", stored" : "", out);
    if (tensor->value.blob) {
        fputs(", data:", out);
        print_values(out, &tensor->value, FIRST_VALUES);
    }
    fputc('\n', out);
}

static void print_graph(FILE *out, Arena *arena, const ListedGraph *graph)
{
    fprintf(out, "\nSubgraph#%d ", graph->number);
    print_text(out, graph->name ? graph->name : "");
    print_signature(out, graph->inputs, graph->outputs);
    fputc('\n', out);
    for (int i = 0; i < graph->ops.len; i++)
        print_op(out, graph->ops.at[i], i);
    fprintf(out, "\nTensors of Subgraph#%d\n", graph->number);
    EACH (const ListedTensor, tensor, graph->tensors)
        print_tensor(out, arena, tensor);
}

static void print_interface(FILE *out, Arena *arena, const char *label, ListedTensors tensors)
{
    EACH (const ListedTensor, tensor, tensors)
        print_field(out, label, arena_printf(arena, "%s: %s", tensor->name, listed_type(arena, tensor)));
}

static void print_share(FILE *out, const char *label, int64_t bytes, const Listing *listing)
{
    fprintf(out, "%24s: %10" PRId64 " bytes (%5.2f %%)\n", label, bytes,
            100 * (double)bytes / (double)max_i64(listing->file_bytes, 1));
}

static void print_sizes(FILE *out, const Listing *listing)
{
    fprintf(out, "\n%24s: %10" PRId64 " bytes\n", "Model size", listing->file_bytes);
    print_share(out, "Non-data buffer size", listing->file_bytes - listing->data_bytes, listing);
    print_share(out, "Total data buffer size", listing->data_bytes, listing);
    print_share(out, "(Zero value buffers)", listing->zero_bytes, listing);
    if (listing->external_bytes)
        fprintf(out, "%24s: %10" PRId64 " bytes\n", "Data in other files", listing->external_bytes);
}

void print_analysis(FILE *out, const Survey *survey)
{
    Arena *arena = survey->arena;
    const Listing *listing = &survey->listing;
    print_field(out, "Model:     ", survey->path);
    print_field(out, "Format:    ", listing->format);
    print_field(out, "Producer:  ", listing->producer ? listing->producer : "unknown");
    if (listing->opsets.len)
        print_field(out, "Opsets:    ", join_strings(arena, listing->opsets, ", "));
    EACH (const char, signature, listing->signatures)
        print_field(out, "Signature: ", signature);
    EACH (const char, range, listing->ranges)
        print_field(out, "Size:      ", range);
    print_interface(out, arena, "Input:     ", listing->graphs.at[0]->inputs);
    print_interface(out, arena, "Output:    ", listing->graphs.at[0]->outputs);
    EACH (const ListedOp, problem, listing->problems) {
        print_field(out, "WILL NOT COMPILE: ", problem->problem);
        if (problem->note)
            print_field(out, "  note: ", problem->note);
    }
    EACH (const ListedGraph, graph, listing->graphs)
        print_graph(out, arena, graph);
    print_sizes(out, listing);
}

void print_gpu_summary(FILE *out, const Survey *survey)
{
    int total = 0;
    fputc('\n', out);
    EACH (const ListedGraph, graph, survey->listing.graphs) {
        int count = 0;
        for (int i = 0; i < graph->ops.len; i++) {
            if (graph->ops.at[i]->gpu_warning && count++)
                fprintf(out, ", Op#%d", i);
            else if (graph->ops.at[i]->gpu_warning)
                fprintf(out, "In Subgraph#%d, the GPU delegate would refuse Op#%d", graph->number, i);
        }
        fputs(count ? "\n" : "", out);
        total += count;
    }
    if (!total)
        fputs("The model looks compatible with the GPU delegate, by the rules of TensorFlow 2.17.\n", out);
}
