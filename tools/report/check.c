/* -check: whether a model compiles, and then what memory it takes. */
#include "ir/support/text.h"
#include "tools/report/model_info.h"

Table problem_table(const Survey *survey)
{
    static const Column columns[] = {{"node"}, {"op"}, {"problem"}, {"note"}, {0}};
    Table table = {survey->arena, columns};
    EACH (const ListedOp, op, survey->problems) {
        table_text(&table, op->name);
        table_text(&table, op->op_type);
        table_text(&table, op->problem);
        table_text(&table, op->note);
    }
    return table;
}

int64_t stored_weight_bytes(const Module *m)
{
    return m->options.separate_weights ? weights_file_size(m->program) : m->program->weights_size;
}

static Table size_table(const Survey *survey)
{
    static const Column columns[] = {{"target"}, {"cpu"}, {"workspace_bytes", true}, {"weight_bytes", true}, {0}};
    const Module *m = survey->module;
    Table table = {survey->arena, columns};
    table_text(&table, m ? m->options.target->triple : NULL);
    table_text(&table, m ? m->options.target->cpu : NULL);
    table_int(&table, m ? declared_workspace_size(m->program) : -1);
    table_int(&table, m ? stored_weight_bytes(m) : -1);
    return table;
}

static void print_check_json(FILE *out, const Survey *survey)
{
    Table sizes = size_table(survey);
    Table problems = problem_table(survey);
    cJSON *rows = table_json(&sizes);
    cJSON *json = cJSON_DetachItemFromArray(rows, 0);
    cJSON_Delete(rows);
    cJSON_AddBoolToObject(json, "compiles", survey->module != NULL);
    cJSON_AddItemToObject(json, "problems", table_json(&problems));
    add_interface_json(json, &survey->listing);
    print_json(out, json, true);
}

/* A note stands under its problem. One that serves several comes once, after them all. */
static void print_problems(FILE *out, const Survey *survey)
{
    Arena *arena = survey->arena;
    Map seen = {.arena = arena};
    Map is_shared = {.arena = arena};
    Strings shared = {0};
    EACH (const ListedOp, op, survey->problems) {
        if (!op->note || map_get(&is_shared, op->note))
            continue;
        if (map_get(&seen, op->note)) {
            map_put(&is_shared, op->note, &is_shared);
            PUSH(arena, shared, op->note);
        }
        map_put(&seen, op->note, &seen);
    }

    fprintf(out, "%s will not compile:\n", printable(arena, survey->path));
    EACH (const ListedOp, op, survey->problems) {
        fputs("  ", out);
        if (op->name)
            fprintf(out, "node '%s' (%s): ", printable(arena, op->name), printable(arena, op->op_type));
        fprintf(out, "%s\n", printable(arena, op->problem));
        /* A refusal of the file or of a flag is also the error, and has its note there. */
        if (op->note && !map_get(&is_shared, op->note) && !survey->refusal.failed)
            fprintf(out, "    note: %s\n", printable(arena, op->note));
    }
    EACH (const char, note, shared)
        fprintf(out, "note: %s\n", printable(arena, note));
}

static void print_sizes(FILE *out, const Survey *survey)
{
    const Module *m = survey->module;
    const Target *target = m->options.target;
    fprintf(out, "%s compiles for %s (%s)\n", printable(survey->arena, survey->path), target->triple, target->cpu);
    Strings ranges = survey->listing.ranges;
    if (ranges.len)
        fprintf(out, "  sizes:     %s\n", join_strings(survey->arena, ranges, ", "));
    fprintf(out, "  workspace: %" PRId64 " bytes%s\n", declared_workspace_size(m->program),
            ranges.len ? ", in the worst case" : "");
    fprintf(out, "  weights:   %" PRId64 " bytes\n", stored_weight_bytes(m));
}

bool print_check(FILE *out, const Survey *survey, Format format, Error *err)
{
    Table table = survey->module ? size_table(survey) : problem_table(survey);
    if (format == FORMAT_JSON)
        print_check_json(out, survey);
    else if (format == FORMAT_CSV)
        table_print(out, &table, format);
    else if (survey->module)
        print_sizes(out, survey);
    else
        print_problems(out, survey);
    if (survey->refusal.failed)
        *err = survey->refusal;
    return survey->module || fail(err, "%s: it will not compile, for %d reason%s", survey->path, survey->problems.len,
                                  survey->problems.len == 1 ? "" : "s");
}
