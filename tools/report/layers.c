/* -layerstats: what each node of the model holds, computes and moves. */
#include "tools/report/model_info.h"

int64_t listed_count(const ListedTensor *tensor)
{
    if (tensor->varies)
        return tensor->max_count;
    int64_t count = 1;
    for (int i = 0; i < tensor->shape.len; i++) {
        if (tensor->shape.at[i] < 0)
            return -1;
        count = sat_mul(count, tensor->shape.at[i]);
    }
    return tensor->has_shape ? count : -1;
}

int64_t listed_bytes(const ListedTensor *tensor)
{
    Elem elem = F32;
    int64_t count = listed_count(tensor);
    if (count < 0 || !tensor->elem_name || !elem_from_name(tensor->elem_name, &elem))
        return -1;
    return ceil_div(sat_mul(count, elem_bits(elem)), 8);
}

static const char *sizes_text(Arena *arena, const ListedTensor *tensor, const char *separator, bool with_symbols)
{
    Strings sizes = {0};
    for (int i = 0; i < tensor->shape.len; i++) {
        const char *unknown = with_symbols && tensor->symbols[i] ? tensor->symbols[i] : "?";
        PUSH(arena, sizes, tensor->shape.at[i] < 0 ? unknown : arena_printf(arena, "%" PRId64, tensor->shape.at[i]));
    }
    return join_strings(arena, sizes, separator);
}

const char *listed_shape(Arena *arena, const ListedTensor *tensor)
{
    if (!tensor->has_shape)
        return "?";
    if (tensor->varies)
        return arena_printf(arena, "[%s]", sizes_text(arena, tensor, ",", true));
    return tensor->shape.len ? sizes_text(arena, tensor, "x", false) : "scalar";
}

const char *listed_type(Arena *arena, const ListedTensor *tensor)
{
    const char *elem = tensor->elem_name ? tensor->elem_name : "?";
    return tensor->has_shape ? arena_printf(arena, "%s[%s]", elem, sizes_text(arena, tensor, ", ", true)) : elem;
}

static const char *shapes_text(Arena *arena, ListedTensors tensors)
{
    Strings shapes = {0};
    EACH (const ListedTensor, tensor, tensors)
        if (tensor)
            PUSH(arena, shapes, listed_shape(arena, tensor));
    return join_strings(arena, shapes, " ");
}

static int64_t add_known(int64_t a, int64_t b)
{
    return a < 0 || b < 0 ? -1 : sat_add(a, b);
}

/* Stored tensors of int64 are shapes, axes and indices, which nobody trained. */
static int64_t parameter_count(const ListedTensor *tensor)
{
    bool is_weight = tensor && tensor->is_stored && !(tensor->elem_name && streq(tensor->elem_name, "int64"));
    return is_weight ? listed_count(tensor) : 0;
}

static int64_t operand_bytes(ListedTensors tensors)
{
    int64_t bytes = 0;
    EACH (const ListedTensor, tensor, tensors)
        bytes = add_known(bytes, tensor ? listed_bytes(tensor) : 0);
    return bytes;
}

typedef struct Tally {
    Table table;
    Totals totals;
    Map counted; /* the weights so far, and the graphs whose work is already in that of the node that holds them */
} Tally;

static bool is_new(Tally *tally, const void *item)
{
    void **slot = map_slot(&tally->counted, (const void *)&item, sizeof item);
    bool was_absent = !*slot;
    *slot = tally;
    return was_absent;
}

static void add_layer(Tally *tally, const ListedOp *op, bool counts_macs)
{
    Table *table = &tally->table;
    Totals *totals = &tally->totals;
    int64_t parameters = 0;
    EACH (const ListedTensor, input, op->inputs) {
        parameters = add_known(parameters, parameter_count(input));
        if (parameter_count(input) > 0 && is_new(tally, input))
            totals->parameters = sat_add(totals->parameters, parameter_count(input));
    }
    int64_t bytes = add_known(operand_bytes(op->inputs), operand_bytes(op->outputs));
    table_text(table, op->name);
    table_text(table, op->op_type);
    table_text(table, shapes_text(table->arena, op->inputs));
    table_text(table, shapes_text(table->arena, op->outputs));
    table_int(table, parameters);
    table_int(table, op->macs);
    table_int(table, bytes);

    totals->nodes++;
    totals->macs = sat_add(totals->macs, counts_macs ? max_i64(op->macs, 0) : 0);
    totals->bytes = sat_add(totals->bytes, max_i64(bytes, 0));
    totals->unknown += op->macs < 0 || bytes < 0;
    for (int i = 0; (op->macs > 0 || !counts_macs) && i < op->subgraphs.len; i++)
        is_new(tally, op->subgraphs.at[i]);
}

Table layer_table(const Survey *survey, Totals *totals)
{
    static const Column columns[] = {
        {"node"},        {"op"}, {"input_shapes"}, {"output_shape"}, {"parameters", true}, {"macs", true},
        {"bytes", true}, {0}};
    Tally tally = {.table = {survey->arena, columns}, .counted = {.arena = survey->arena}};
    EACH (const ListedGraph, graph, survey->listing.graphs) {
        bool counts_macs = is_new(&tally, graph);
        EACH (const ListedOp, op, graph->ops)
            add_layer(&tally, op, counts_macs);
    }
    *totals = tally.totals;
    return tally.table;
}

/* "  macs        3663761408  (3.66 GMAC)" */
static void print_total(FILE *out, const char *name, int64_t value, const char *unit)
{
    static const char prefixes[] = "kMGTPE";
    fprintf(out, "  %-10s %15" PRId64, name, value);
    int power = 0;
    double scaled = (double)value / 1000;
    for (; scaled >= 1000; power++)
        scaled /= 1000;
    if (value >= 1000)
        fprintf(out, "  (%.2f %c%s)", scaled, prefixes[power], unit);
    fputc('\n', out);
}

void print_layers(FILE *out, const Survey *survey, Format format)
{
    Totals totals;
    Table table = layer_table(survey, &totals);
    table_print(out, &table, format);
    if (format != FORMAT_TEXT)
        return;
    fprintf(out, "\nTotal of %" PRId64 " node%s", totals.nodes, totals.nodes == 1 ? "" : "s");
    if (totals.unknown)
        fprintf(out, ", without what is unknown of %" PRId64, totals.unknown);
    if (survey->listing.ranges.len)
        fprintf(out, ", in the worst case of %s", join_strings(survey->arena, survey->listing.ranges, ", "));
    fputs(":\n", out);
    print_total(out, "parameters", totals.parameters, "");
    print_total(out, "macs", totals.macs, "MAC");
    print_total(out, "bytes", totals.bytes, "B");
}
