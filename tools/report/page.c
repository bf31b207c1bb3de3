/* -report: one HTML file that needs nothing else. It is page.html, the model's facts as JSON, and the scripts that
 * draw them. The scripts put text from the model only into text nodes. */
#include "ir/support/path.h"
#include "tools/report/model_info.h"

extern const char report_page_html[], report_layout_js[], report_page_js[];

static void add_text(cJSON *object, const char *key, const char *text)
{
    if (text)
        cJSON_AddStringToObject(object, key, text);
}

static void add_count(cJSON *object, const char *key, int64_t count)
{
    cJSON_AddNumberToObject(object, key, (double)count);
}

static cJSON *append_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

/* Each as [graph, number]. */
static void add_references(cJSON *object, const char *key, ListedTensors tensors)
{
    cJSON *array = cJSON_AddArrayToObject(object, key);
    EACH (const ListedTensor, tensor, tensors)
        if (tensor)
            cJSON_AddItemToArray(array, cJSON_CreateIntArray((int[]){tensor->graph, tensor->number}, 2));
}

static void add_op(cJSON *json, const ListedOp *op)
{
    add_text(json, "colour", op_colour(op->op_type));
    add_text(json, "problem", op->is_needed ? op->problem : NULL);
    cJSON_AddBoolToObject(json, "needed", op->is_needed);
    add_references(json, "inputs", op->inputs);
    add_references(json, "outputs", op->outputs);
    cJSON *subgraphs = cJSON_AddArrayToObject(json, "subgraphs");
    EACH (const ListedGraph, subgraph, op->subgraphs)
        cJSON_AddItemToArray(subgraphs, cJSON_CreateNumber(subgraph->number));
}

/* The rest of what is known of a node is in its row of the layer table. */
static void add_graph(cJSON *json, Arena *arena, const ListedGraph *graph)
{
    add_text(json, "name", graph->name);
    add_references(json, "inputs", graph->inputs);
    add_references(json, "outputs", graph->outputs);
    cJSON *tensors = cJSON_AddArrayToObject(json, "tensors");
    EACH (const ListedTensor, tensor, graph->tensors) {
        cJSON *item = append_object(tensors);
        add_text(item, "name", tensor->name);
        add_text(item, "type", listed_type(arena, tensor));
        add_text(item, "shape", listed_shape(arena, tensor));
        cJSON_AddBoolToObject(item, "stored", tensor->is_stored);
    }
    cJSON *ops = cJSON_AddArrayToObject(json, "ops");
    EACH (const ListedOp, op, graph->ops)
        add_op(append_object(ops), op);
}

/* Time is counted in steps: the instructions that compute or copy. */
static void add_memory_plan(cJSON *json, Arena *arena, const Program *p)
{
    cJSON *steps = cJSON_AddArrayToObject(json, "steps");
    int *steps_before = NEW_ARRAY(arena, int, p->code.len + 1);
    for (int i = 0; i < p->code.len; i++) {
        const Instr *instr = p->code.at[i];
        bool is_step = instr->kind == INSTR_COMPUTE || instr->kind == INSTR_COPY;
        steps_before[i + 1] = steps_before[i] + is_step;
        if (is_step)
            cJSON_AddItemToArray(steps, cJSON_CreateString(instr_kind_name(instr)));
    }
    cJSON *buffers = cJSON_AddArrayToObject(json, "buffers");
    const Lifetime *lives = program_lifetimes(arena, p);
    EACH (const Buffer, buffer, p->buffers) {
        Lifetime life = lives[buffer->id];
        if (buffer->kind != BUFFER_ACTIVATION || life.first < 0)
            continue;
        cJSON *item = append_object(buffers);
        add_text(item, "name", buffer->name);
        add_text(item, "type", type_text(&buffer->type).text);
        add_count(item, "offset", buffer->offset);
        add_count(item, "bytes", type_bytes(&buffer->type));
        add_count(item, "begin", steps_before[life.first]);
        add_count(item, "end", steps_before[life.last + 1]);
    }
}

static void add_module(cJSON *json, Arena *arena, const Module *m)
{
    add_text(json, "target", m->options.target->triple);
    add_text(json, "cpu", m->options.target->cpu);
    add_count(json, "threads", max_i64(m->options.threads, 1));
    add_count(json, "workspace_bytes", declared_workspace_size(m->program));
    add_count(json, "weight_bytes", stored_weight_bytes(m));
    add_memory_plan(json, arena, m->program);
}

static cJSON *page_data(const Survey *survey, const Table *kernels)
{
    Arena *arena = survey->arena;
    const Listing *listing = &survey->listing;
    Totals totals;
    Table layers = layer_table(survey, &totals);
    Table problems = problem_table(survey);
    cJSON *json = cJSON_CreateObject();
    add_text(json, "version", NNCC_VERSION);
    add_text(json, "file", path_file_name(survey->path));
    add_text(json, "format", listing->format);
    add_text(json, "producer", listing->producer);
    add_text(json, "opsets", join_strings(arena, listing->opsets, ", "));
    add_text(json, "sizes", join_strings(arena, listing->ranges, ", "));
    add_count(json, "file_bytes", listing->file_bytes + listing->external_bytes);
    add_count(json, "parameters", totals.parameters);
    add_count(json, "macs", totals.macs);
    add_count(json, "unknown", totals.unknown);
    cJSON_AddItemToObject(json, "layers", table_json(&layers));
    cJSON_AddItemToObject(json, "problems", table_json(&problems));
    cJSON *graphs = cJSON_AddArrayToObject(json, "graphs");
    EACH (const ListedGraph, graph, listing->graphs)
        add_graph(append_object(graphs), arena, graph);
    if (survey->module)
        add_module(cJSON_AddObjectToObject(json, "compiled"), arena, survey->module);
    if (kernels)
        cJSON_AddItemToObject(json, "kernels", table_json(kernels));
    return json;
}

void print_page(FILE *out, const Survey *survey, const Table *kernels)
{
    fprintf(out, "%s<script id=\"data\" type=\"application/json\">", report_page_html);
    print_json(out, page_data(survey, kernels), false);
    fprintf(out, "</script>\n<script>\n%s\n%s</script>\n</body>\n</html>\n", report_layout_js, report_page_js);
}
