/* Decodes the tables of TFLite's schema, version 3. The enums give the numbers of the fields that are read. */
#include "frontend/tflite/schema.h"

#include "ir/support/text.h"

enum { MODEL_VERSION, MODEL_CODES, MODEL_GRAPHS, MODEL_DESCRIPTION, MODEL_BUFFERS, MODEL_SIGNATURES = 7 };
enum { BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE };
enum { CODE_BYTE, CODE_CUSTOM, CODE_BUILTIN = 3 };
enum { GRAPH_TENSORS, GRAPH_INPUTS, GRAPH_OUTPUTS, GRAPH_OPERATORS, GRAPH_NAME };
enum { TENSOR_SHAPE, TENSOR_TYPE, TENSOR_BUFFER, TENSOR_NAME, TENSOR_QUANTIZATION, TENSOR_IS_VARIABLE };
enum { TENSOR_SPARSITY = 6, TENSOR_SIGNATURE, TENSOR_EXTERNAL_BUFFER = 10 };
enum { QUANTIZATION_SCALES = 2, QUANTIZATION_ZERO_POINTS, QUANTIZATION_DETAILS, QUANTIZATION_AXIS = 6 };
enum { OPERATOR_CODE, OPERATOR_INPUTS, OPERATOR_OUTPUTS, OPERATOR_OPTIONS_KIND, OPERATOR_OPTIONS };
enum { OPERATOR_CUSTOM_OPTIONS = 5, OPERATOR_SECOND_KIND = 11, OPERATOR_SECOND_OPTIONS };
enum { SIGNATURE_INPUTS, SIGNATURE_OUTPUTS, SIGNATURE_KEY, SIGNATURE_GRAPH = 4 };
enum { ALIAS_NAME, ALIAS_TENSOR };

enum { SCHEMA_VERSION = 3, BUILTIN_CUSTOM = 32, TYPE_RESOURCE = 13 };

/* By the schema's TensorType. Those that the graph lacks have a name of their own. */
static const struct {
    Elem elem;
    const char *unsupported;
} tensor_types[] = {
    {F32, NULL},     {F16, NULL},       {I32, NULL}, {U8, NULL},  {I64, NULL},        {U8, "string"}, {BOOL, NULL},
    {I16, NULL},     {U8, "complex64"}, {I8, NULL},  {F64, NULL}, {U8, "complex128"}, {U64, NULL},    {I32, NULL},
    {U8, "variant"}, {U32, NULL},       {U16, NULL}, {I4, NULL},  {BF16, NULL},
};

typedef struct Decoder {
    Arena *arena;
    Error *err;
    TfliteModel *model;
    LIST(TfliteOperator) codes; /* each has only its type */
} Decoder;

static bool has_index(Decoder *d, const char *what, int64_t index, int count)
{
    if (index >= 0 && index < count)
        return true;
    fail(d->err, "it refers to %s %" PRId64 ", but has %d", what, index, count);
    return false;
}

Ints decode_ints(FlatVector vector)
{
    Ints list = {0};
    if (vector.len > MAX_RANK)
        fail(vector.buffer->err, "a rank of %d is past the limit of %d", vector.len, MAX_RANK);
    for (int i = 0; i < vector.len && i < MAX_RANK; i++)
        ints_push(&list, flat_int_at(vector, i));
    return list;
}

bool is_builtin(const TfliteOperator *source, const char *type, int inputs)
{
    bool is = source && !source->is_custom && streq(source->type, type) && source->inputs.len == inputs;
    for (int i = 0; is && i < inputs; i++)
        is = source->inputs.at[i] != NULL;
    return is;
}

Quantization tensor_quantization(const TfliteTensor *tensor)
{
    if (!tensor->scales.len || !is_integer(tensor->type.elem))
        return (Quantization){0};
    int64_t zero_point = tensor->zero_points.len ? flat_int_at(tensor->zero_points, 0) : 0;
    return (Quantization){flat_float_at(tensor->scales, 0), (int32_t)zero_point};
}

/* A FlatBuffer ends at 2 GiB, so large models keep their weights after it. The offsets 0 and 1 mean "not there". */
static Blob *decode_buffer(Decoder *d, FlatTable table)
{
    FlatVector data = flat_vector(table, BUFFER_DATA, 1);
    int64_t offset = flat_int(table, BUFFER_OFFSET, 8, 0);
    int64_t size = flat_int(table, BUFFER_SIZE, 8, 0);
    if (data.len)
        return blob_slice(d->arena, table.buffer->file, (size_t)data.start, (size_t)data.len);
    if (offset == 0 || offset == 1 || size == 0 || !flat_claim(table.buffer, offset, size))
        return NULL;
    return blob_slice(d->arena, table.buffer->file, (size_t)offset, (size_t)size);
}

/* Codes outgrew their byte. Old files have only the byte, and new ones keep it at 127 at most. */
static TfliteOperator decode_code(Decoder *d, FlatTable table)
{
    int64_t code = max_i64(flat_int(table, CODE_BYTE, 1, 0), flat_int(table, CODE_BUILTIN, 4, 0));
    if (code == BUILTIN_CUSTOM)
        return (TfliteOperator){.type = flat_string(d->arena, table, CODE_CUSTOM), .is_custom = true};
    return (TfliteOperator){.type = builtin_name(d->arena, code)};
}

static void decode_type(Decoder *d, FlatTable table, TfliteTensor *tensor)
{
    int64_t code = flat_int(table, TENSOR_TYPE, 1, 0);
    bool is_known = code >= 0 && code < COUNT_OF(tensor_types);
    const char *unsupported = is_known ? tensor_types[code].unsupported : arena_printf(d->arena, "%" PRId64, code);
    Ints shape = decode_ints(flat_vector(table, TENSOR_SHAPE, 4));
    Ints signature = decode_ints(flat_vector(table, TENSOR_SIGNATURE, 4));
    tensor->type = type_new(is_known ? tensor_types[code].elem : U8, shape);
    tensor->is_resource = code == TYPE_RESOURCE;
    d->model->has_resources |= tensor->is_resource;
    tensor->type_name = unsupported ? unsupported : tensor->is_resource ? "resource" : elem_name(tensor->type.elem);
    tensor->signature = signature.len == shape.len ? signature : shape;
    if (unsupported)
        tensor->problem = arena_printf(d->arena, "the element type %s is not supported", unsupported);
}

static const char *storage_problem(FlatTable tensor, FlatTable quantization)
{
    if (flat_table(tensor, TENSOR_SPARSITY).start)
        return "sparse weights are not supported";
    if (flat_int(tensor, TENSOR_EXTERNAL_BUFFER, 4, 0))
        return "weights in another file are not supported";
    if (flat_int(quantization, QUANTIZATION_DETAILS, 1, 0))
        return "block-wise and custom quantisation are not supported";
    return NULL;
}

/* Tensors go by number in the file, so their names may be missing or repeat. */
static const char *distinct_name(Map *taken, const char *name, int number)
{
    while (!name[0] || map_get(taken, name))
        name = arena_printf(taken->arena, "%s_%d", name[0] ? name : "tensor", number);
    map_put(taken, name, taken);
    return name;
}

static TfliteTensor *decode_tensor(Decoder *d, FlatTable table, int number, Map *names)
{
    TfliteTensor *tensor = NEW(d->arena, TfliteTensor);
    FlatTable quantization = flat_table(table, TENSOR_QUANTIZATION);
    tensor->number = number;
    tensor->name = distinct_name(names, flat_string(d->arena, table, TENSOR_NAME), number);
    tensor->scales = flat_vector(quantization, QUANTIZATION_SCALES, 4);
    tensor->zero_points = flat_vector(quantization, QUANTIZATION_ZERO_POINTS, 8);
    tensor->quantized_axis = flat_int(quantization, QUANTIZATION_AXIS, 4, 0);
    tensor->problem = storage_problem(table, quantization);
    tensor->is_variable = flat_int(table, TENSOR_IS_VARIABLE, 1, 0);
    decode_type(d, table, tensor);
    int64_t buffer = flat_int(table, TENSOR_BUFFER, 4, 0);
    if (buffer != 0 && has_index(d, "buffer", buffer, d->model->buffers.len))
        tensor->data = d->model->buffers.at[buffer];
    return tensor;
}

static TfliteTensors decode_operands(Decoder *d, const TfliteGraph *graph, FlatVector numbers, bool optional)
{
    TfliteTensors tensors = {0};
    for (int i = 0; i < numbers.len; i++) {
        int64_t number = flat_int_at(numbers, i);
        if (optional && number == -1)
            PUSH(d->arena, tensors, NULL);
        else if (has_index(d, "tensor", number, graph->tensors.len))
            PUSH(d->arena, tensors, graph->tensors.at[number]);
    }
    return tensors;
}

static TfliteOperator *decode_operator(Decoder *d, const TfliteGraph *graph, FlatTable table)
{
    TfliteOperator *op = NEW(d->arena, TfliteOperator);
    int64_t code = flat_int(table, OPERATOR_CODE, 4, 0);
    if (has_index(d, "operator code", code, d->codes.len))
        *op = d->codes.at[code];
    op->inputs = decode_operands(d, graph, flat_vector(table, OPERATOR_INPUTS, 4), true);
    op->outputs = decode_operands(d, graph, flat_vector(table, OPERATOR_OUTPUTS, 4), false);
    op->name = op->outputs.len ? op->outputs.at[0]->name : op->type;
    op->options_kind = (uint8_t)flat_int(table, OPERATOR_OPTIONS_KIND, 1, 0);
    op->options = flat_table(table, OPERATOR_OPTIONS);
    if (!op->options_kind) {
        op->options_kind = SECOND_OPTIONS + (uint8_t)flat_int(table, OPERATOR_SECOND_KIND, 1, 0);
        op->options = flat_table(table, OPERATOR_SECOND_OPTIONS);
    }
    op->custom_options = flat_vector(table, OPERATOR_CUSTOM_OPTIONS, 1);
    op->last_option = flat_last_field(op->options);
    op->macs = -1;
    EACH (TfliteTensor, input, op->inputs)
        if (input)
            input->readers++;
    EACH (TfliteTensor, output, op->outputs)
        output->source = op;
    return op;
}

static TfliteGraph *decode_graph(Decoder *d, FlatTable table, int number)
{
    TfliteGraph *graph = NEW(d->arena, TfliteGraph);
    Map names = {.arena = d->arena};
    graph->number = number;
    graph->name = flat_string(d->arena, table, GRAPH_NAME);
    FlatVector tensors = flat_tables(table, GRAPH_TENSORS);
    for (int i = 0; i < tensors.len && !d->err->failed; i++)
        PUSH(d->arena, graph->tensors, decode_tensor(d, flat_table_at(tensors, i), i, &names));
    graph->inputs = decode_operands(d, graph, flat_vector(table, GRAPH_INPUTS, 4), false);
    graph->outputs = decode_operands(d, graph, flat_vector(table, GRAPH_OUTPUTS, 4), false);
    FlatVector operators = flat_tables(table, GRAPH_OPERATORS);
    for (int i = 0; i < operators.len && !d->err->failed; i++)
        PUSH(d->arena, graph->operators, decode_operator(d, graph, flat_table_at(operators, i)));
    return graph;
}

static void print_aliases(Decoder *d, FILE *out, const TfliteGraph *graph, FlatVector aliases)
{
    for (int i = 0; i < aliases.len && !d->err->failed; i++) {
        FlatTable alias = flat_table_at(aliases, i);
        int64_t number = flat_int(alias, ALIAS_TENSOR, 4, 0);
        if (has_index(d, "tensor", number, graph->tensors.len))
            fprintf(out, "%s%s = %.200s", i ? ", " : "", flat_string(d->arena, alias, ALIAS_NAME),
                    graph->tensors.at[number]->name);
    }
}

/* "serving_default(image = input_1) -> (scores = Identity)": the caller's names, and the tensors behind them. */
static const char *decode_signature(Decoder *d, FlatTable table)
{
    int64_t number = flat_int(table, SIGNATURE_GRAPH, 4, 0);
    if (!has_index(d, "subgraph", number, d->model->graphs.len))
        return "";
    Capture capture;
    FILE *out = capture_begin(&capture);
    fprintf(out, "%s(", flat_string(d->arena, table, SIGNATURE_KEY));
    print_aliases(d, out, d->model->graphs.at[number], flat_tables(table, SIGNATURE_INPUTS));
    fputs(") -> (", out);
    print_aliases(d, out, d->model->graphs.at[number], flat_tables(table, SIGNATURE_OUTPUTS));
    fputc(')', out);
    if (number)
        fprintf(out, " in subgraph %" PRId64, number);
    return capture_end(&capture, d->arena);
}

bool decode_tflite(Arena *arena, const Blob *file, TfliteModel *model, Error *err)
{
    Decoder d = {.arena = arena, .err = err, .model = model};
    FlatTable root = flat_root(arena, file, err);
    model->version = flat_int(root, MODEL_VERSION, 4, 0);
    model->description = flat_string(arena, root, MODEL_DESCRIPTION);
    if (model->version != SCHEMA_VERSION)
        fail(err, "its schema has version %" PRId64 ", not %d", model->version, SCHEMA_VERSION);

    FlatVector buffers = flat_tables(root, MODEL_BUFFERS);
    for (int i = 0; i < buffers.len && !err->failed; i++)
        PUSH(arena, model->buffers, decode_buffer(&d, flat_table_at(buffers, i)));
    FlatVector codes = flat_tables(root, MODEL_CODES);
    for (int i = 0; i < codes.len && !err->failed; i++)
        PUSH(arena, d.codes, decode_code(&d, flat_table_at(codes, i)));
    FlatVector graphs = flat_tables(root, MODEL_GRAPHS);
    for (int i = 0; i < graphs.len && !err->failed; i++)
        PUSH(arena, model->graphs, decode_graph(&d, flat_table_at(graphs, i), i));
    FlatVector signatures = flat_tables(root, MODEL_SIGNATURES);
    for (int i = 0; i < signatures.len && !err->failed; i++)
        PUSH(arena, model->signatures, decode_signature(&d, flat_table_at(signatures, i)));

    if (!model->graphs.len)
        fail(err, "it has no graph");
    return !err->failed || fail_within(err, "not a valid TFLite model");
}
