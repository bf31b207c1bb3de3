/* nncc-run: compiles a model in memory and runs it. */
#include "frontend/tensors/tensor_file.h"
#include "ir/support/path.h"
#include "ir/support/text.h"
#include "tools/driver/emit.h"
#include "tools/driver/runner.h"
#include "tools/run/timing.h"

typedef struct Options {
    CompileOptions compile;
    Bindings inputs;
    const char *output_folder;
    bool bench;
    int runs;
    Format format;
} Options;

static const Flag run_flags[] = {
    {"input", FLAG_BINDING, offsetof(Options, inputs), "NAME=FILE", "an input's tensor file", 0},
    {"output-dir", FLAG_TEXT, offsetof(Options, output_folder), "DIR", "write one .npy for each output", 0},
    {"bench", FLAG_SWITCH, offsetof(Options, bench), NULL, "time whole runs", 0},
    {"profile", FLAG_SWITCH, offsetof(Options, compile.codegen.probes), NULL, "time each kernel", 0},
    {"runs", FLAG_COUNT, offsetof(Options, runs), "N", "how many runs to time; by default a second's worth", 0},
    {"format", FLAG_CHOICE, offsetof(Options, format), FORMAT_CHOICES, "how to print tables", 0},
    {0},
};

static void fill_input(Arena *arena, Runner *r, int index, Error *err)
{
    Type type = r->m->program->inputs.at[index]->type;
    Tensor values = tensor_new(arena, type_new(F32, type_shape(&type)));
    for (int64_t i = 0; is_float(type.elem) && i < type_count(&type); i++)
        tensor_set(&values, i, (Scalar){.f = (double)(hash_bytes(1, &i, sizeof i) % 2048) / 1024 - 1});
    values = tensor_cast(arena, &values, type.elem);
    runner_set_input(r, index, &values, err);
}

static bool print_timings(Arena *arena, const Runner *r, const Options *o, bool by_kernel, Error *err)
{
    Table table = {.arena = arena};
    const char *summary = NULL;
    if (!(by_kernel ? time_kernels : time_runs)(r, o->runs, &table, &summary, err))
        return false;
    if (by_kernel || o->format != FORMAT_TEXT)
        table_print(stdout, &table, o->format);
    if (o->format == FORMAT_TEXT)
        puts(summary);
    return true;
}

static bool run(Arena *arena, const Options *o, Error *err)
{
    const Module *m = compile_model(arena, &o->compile, err);
    Runner *r = m ? runner_new(m, BACKEND_CPU, err) : NULL;
    for (int i = 0; r && i < m->program->inputs.len; i++) {
        const char *name = m->program->inputs.at[i]->model_name;
        const Binding *input = find_binding(o->inputs, name);
        Tensor value;
        if (!input && (o->bench || o->compile.codegen.probes))
            fill_input(arena, r, i, err);
        else if (!input || !read_tensor_file(arena, input->text, NULL, &value, err) ||
                 !runner_set_input(r, i, &value, err))
            return fail(err, "input '%s' is not given", name);
    }
    if (!r || !runner_run(r, err) || (o->output_folder && !make_folders(arena, o->output_folder, err)))
        return false;
    if ((o->compile.codegen.probes && !print_timings(arena, r, o, true, err)) ||
        (o->bench && !print_timings(arena, r, o, false, err)))
        return false;
    Outputs outputs = {.arena = arena};
    for (int i = 0; o->output_folder && i < m->program->outputs.len; i++) {
        FILE *out = output_open(
            &outputs, arena_printf(arena, "%s/%s.npy", o->output_folder, m->program->outputs.at[i]->name), err);
        if (out)
            write_npy(out, &r->outputs[i]);
    }
    return outputs_commit(&outputs, err);
}

int main(int argc, char **argv)
{
    Options o = {0};
    const FlagGroup groups[] = {
        {"The model", model_flags, &o.compile},
        {"Running", run_flags, &o},
        {"Optimisation", optimization_flags, &o.compile},
        {"Quantisation", quantize_flags, &o.compile.quantize},
        {0},
    };
    Command command = {"nncc-run",
                       "[flags] MODEL",
                       "Compiles a model in memory and runs it.",
                       "  nncc-run net.onnx -input data=x.npy -output-dir out\n",
                       groups,
                       {0}};
    Arena arena = {0};
    Error err = {0};
    int status = 0;
    if (parse_command_line(&arena, &command, argc, argv, &status) &&
        !(status = take_model_operand(&command, &o.compile)))
        status = run(&arena, &o, &err) ? 0 : report_error(&command, &err);
    arena_free(&arena);
    return finish_command(&command, status);
}
