/* Takes model-compiler's flags, and writes a bundle's four files. */
#include "tools/driver/glow.h"

#include "ir/support/path.h"

#define AT(member) offsetof(GlowOptions, member)

const Flag glow_flags[] = {
    {"emit-bundle", FLAG_TEXT, AT(folder), "DIR", "write a Glow bundle into DIR", 0},
    {"bundle-api", FLAG_CHOICE, AT(api), "static|dynamic", "sizes as macros (the default), or in NAME_config", 0},
    {"main-entry-name", FLAG_TEXT, AT(entry), "NAME", "rename the bundle's function", 0},
    {"model-input", FLAG_REPEATS, AT(inputs), "NAME,TYPE,[1,3,224,224]", "as -input-shape; the type is checked", 0},
    {"onnx-define-symbol", FLAG_REPEATS, AT(symbols), "SYMBOL,N", "as -dim", 0},
    {"dump-llvm-ir", FLAG_SWITCH, AT(dump_llvm_ir), NULL, "print the LLVM IR", 0},
    {0},
};

#define LACKED(name, instead) {name, FLAG_REFUSED, 0, NULL, "is a Glow flag that nncc lacks; " instead, 0}
#define FIXED_SCHEME "-load-profile has one int8 scheme, and a model quantised elsewhere keeps its own"
#define OWN_LLVM "nncc runs LLVM itself, and -emit-llvm gives you the IR"
#define EXACT_TFLITE "a TFLite model is compiled as it is written"

const Flag glow_aliases[] = {
    {"network-name", FLAG_TEXT, offsetof(CompileOptions, codegen.name), "NAME", "as -name", 0},
    {"m", FLAG_TEXT, offsetof(CompileOptions, model), "MODEL", "as -model", 0},
    LACKED("assert-all-nodes-quantized", "-dump-graph shows which nodes are quantised"),
    LACKED("backend-opts", "use -O2 or -Os"),
    LACKED("backend-specific-opts", "use -O2 or -Os"),
    LACKED("bundle-api-verbose", "-dump-ir lists the constants"),
    LACKED("bundle-objects", "link your objects beside the bundle's"),
    LACKED("code-model", "a bundle's code is small, since its weights are passed in"),
    LACKED("convert-to-fp16", "convert the model before compiling it, or quantise it with -load-profile"),
    LACKED("do-not-lower-nodes-for-profiling", "profile with nncc-run -dump-profile"),
    LACKED("dump-graph-DAG-before-compile", "use -dump-graph-DAG"),
    LACKED("dump-graph-after-all-passes", "use -print-after=all"),
    LACKED("dump-ir-after-all-passes", "use -print-after=all"),
    LACKED("dump-llvm-asm", "use -emit-asm"),
    LACKED("dump-profile", "use nncc-run -dump-profile"),
    LACKED("enable-channelwise", FIXED_SCHEME),
    LACKED("enable-rowwise", FIXED_SCHEME),
    LACKED("instrument-debug", "look at a tensor with nncc-run -outputs=NAME"),
    LACKED("instrument-ir", "time each kernel with nncc-run -profile"),
    LACKED("iterations", "use nncc-run -bench"),
    LACKED("jit-specialize", "kernels are always specialised, and -Os gives the least code"),
    LACKED("llvm-compiler", OWN_LLVM),
    LACKED("llvm-compiler-opt", OWN_LLVM),
    LACKED("llvm-opt", OWN_LLVM),
    LACKED("llvm-save-asm", "use -emit-asm"),
    LACKED("march", "use -target and -mcpu"),
    LACKED("num-devices", "use -threads"),
    LACKED("optimize-ir", "use -O0, -Os or -O2"),
    LACKED("quantization-calibration", "use -calibration=minmax or -calibration=histogram"),
    LACKED("quantization-precision", FIXED_SCHEME),
    LACKED("quantization-precision-bias", FIXED_SCHEME),
    LACKED("quantization-schema", FIXED_SCHEME),
    LACKED("reuse-activation-memory-allocations", "activations always share memory"),
    LACKED("target-feature", "use -mattr"),
    LACKED("tflite-float-inputs", EXACT_TFLITE),
    LACKED("tflite-float-outputs", EXACT_TFLITE),
    LACKED("tflite-float-softmax", EXACT_TFLITE),
    LACKED("tflite-uint8-to-int8", EXACT_TFLITE),
    LACKED("time", "use nncc-run -bench"),
    {0},
};

/* NAME, NAME,TYPE,[SHAPE] or NAME,TYPE,SCALE,OFFSET,[SHAPE]. */
typedef struct ModelInput {
    const char *name;
    Elem elem;
    char *shape; /* as 1x3x224x224; NULL if there is only a name */
} ModelInput;

static bool parse_model_input(Arena *arena, const char *text, ModelInput *input)
{
    const char *type = text + strcspn(text, ",");
    *input = (ModelInput){.name = arena_strndup(arena, text, (size_t)(type - text))};
    if (!*type++)
        return true;
    const char *open = strstr(type, ",[");
    if (!open || text[strlen(text) - 1] != ']')
        return false;
    input->shape = arena_strndup(arena, open + 2, strlen(open) - 3);
    char *to = input->shape;
    for (const char *from = input->shape; *from; from++)
        if (*from != ' ')
            *to++ = (char)(*from == ',' ? 'x' : *from);
    *to = '\0';

    /* Glow's quantised types end in q: int8q. */
    size_t length = strcspn(type, ",");
    return elem_from_name(arena_strndup(arena, type, length - (length && type[length - 1] == 'q')), &input->elem);
}

static void bind(Arena *arena, Bindings *bindings, const char *name, const char *text)
{
    Binding binding = {.name = name, .text = text};
    PUSH(arena, *bindings, arena_copy(arena, &binding, sizeof binding));
}

int glow_translate(Arena *arena, const Command *command, const GlowOptions *glow, CompileOptions *options)
{
    EACH (const char, text, glow->symbols) {
        const char *comma = strrchr(text, ',');
        if (!comma)
            return report_usage(command, "-onnx-define-symbol takes SYMBOL,N, not '%s'", text);
        bind(arena, &options->import.dims, arena_strndup(arena, text, (size_t)(comma - text)), comma + 1);
    }
    EACH (const char, text, glow->inputs) {
        ModelInput input;
        if (!parse_model_input(arena, text, &input))
            return report_usage(command, "-model-input takes NAME,TYPE,[SHAPE], as in data,float,[1,3,8,8], not '%s'",
                                text);
        if (input.shape && input.shape[0])
            bind(arena, &options->import.shapes, input.name, input.shape);
    }
    if (glow->folder && options->passes.io_in_workspace)
        return report_usage(command, "a bundle has its own place for inputs and outputs: use -emit-obj with -io");
    if (glow->folder && options->codegen.self_test)
        return report_usage(command, "a bundle has only one function: use -emit-obj with -self-test");
    if (!glow->folder && (glow->entry || glow->api != BUNDLE_STATIC))
        return report_usage(command, "-main-entry-name and -bundle-api need -emit-bundle");
    return 0;
}

static bool check_model_input(const Program *p, const char *text, Error *err)
{
    ModelInput given;
    parse_model_input(p->arena, text, &given);
    EACH (const Buffer, input, p->inputs) {
        if (!streq(input->model_name, given.name) && !streq(input->name, given.name))
            continue;
        /* -convert-placeholders makes a float input an integer one. */
        bool is_converted = given.elem == F32 && input->quantization.scale != 0;
        return !given.shape || given.elem == input->type.elem || is_converted ||
               fail(err, "-model-input says that '%s' is %s, but the model takes %s", given.name, elem_name(given.elem),
                    elem_name(input->type.elem));
    }
    return fail(err, "-model-input names '%s', which is not an input of the model", given.name);
}

/* Glow leaves the choice to LLVM, which uses an FPU wherever the processor may have one. That would fault in firmware
 * which has not turned it on, so nncc keeps to gcc's default. */
static void warn_of_unused_fpu(Arena *arena, const TargetOptions *given, const Target *target)
{
    if (given->float_abi || target->arch != ARCH_ARM || target_has(target, "vfp2sp"))
        return;
    TargetOptions as_in_glow = *given;
    as_in_glow.float_abi = "softfp";
    Target glows = {0};
    if (target_resolve(arena, &as_in_glow, &glows, &(Error){0}) && target_has(&glows, "vfp2sp"))
        report_warning("nncc", "Glow would use this processor's FPU, but nncc computes floats in software; add "
                               "-float-abi=softfp for Glow's kind of code, or -float-abi=soft to keep this");
}

/* Glow knows a TFLite model by its name, and shifts its uint8 tensors to int8. */
static void warn_of_uint8(const Program *p)
{
    if (!strstr(p->name, ".tflite"))
        return;
    EACH (const Buffer, tensor, p->buffers)
        if ((tensor->kind == BUFFER_INPUT || tensor->kind == BUFFER_OUTPUT) && tensor->type.elem == U8)
            report_warning("nncc",
                           arena_printf(p->arena,
                                        "'%s' stays uint8, where Glow would have made it int8 with each value "
                                        "128 lower; firmware written for Glow must flip the top bit of each byte",
                                        tensor->model_name));
}

void glow_warn_of_differences(const Module *m, const CompileOptions *options)
{
    warn_of_unused_fpu(m->arena, &options->target, m->options.target);
    warn_of_uint8(m->program);
}

static bool write_bundle(Outputs *outputs, const Module *bundle, const GlowOptions *glow, Error *err)
{
    Arena *arena = bundle->arena;
    const char *stem = path_join(arena, glow->folder, bundle->options.name);
    if (!make_folders(arena, glow->folder, err) ||
        !emit_llvm(outputs, bundle, arena_printf(arena, "%s.o", stem), LLVM_OBJECT, err))
        return false;
    FILE *header = output_open(outputs, arena_printf(arena, "%s.h", stem), err);
    FILE *bytes = output_open(outputs, arena_printf(arena, "%s.weights.bin", stem), err);
    FILE *text =
        glow->api == BUNDLE_STATIC ? output_open(outputs, arena_printf(arena, "%s.weights.txt", stem), err) : NULL;
    if (err->failed)
        return false;
    bundle_print_header(header, bundle, glow->api);
    bundle_write_weights(bytes, bundle->program);
    if (text)
        bundle_print_weights(text, bundle->program);
    return true;
}

bool glow_emit(Outputs *outputs, const Module *m, const GlowOptions *glow, Error *err)
{
    EACH (const char, text, glow->inputs)
        if (!check_model_input(m->program, text, err))
            return false;
    if (glow->folder)
        m = bundle_module(m, glow->entry ? glow->entry : m->options.name, glow->api, err);
    return m && (!glow->folder || write_bundle(outputs, m, glow, err)) &&
           (!glow->dump_llvm_ir || llvm_emit(stdout, m, LLVM_IR, err));
}
