/* The flags of nncc-test, from its command line and from a case's own file. */
#include <ctype.h>

#include "frontend/tensors/tensor_file.h"
#include "tools/test/harness.h"

static const Flag test_flags[] = {
    {"backend", FLAG_CHOICE, offsetof(TestOptions, backend), "CPU|C|Interpreter",
     "how to run the models; by default CPU", 0},
    {"rtol", FLAG_REAL, offsetof(TestOptions, tolerance.rtol), "R", "the relative tolerance (1e-3)", 0},
    {"atol", FLAG_REAL, offsetof(TestOptions, tolerance.atol), "A", "the absolute tolerance (1e-5)", 0},
    {"find-divergence", FLAG_SWITCH, offsetof(TestOptions, find_divergence), NULL,
     "on a mismatch, name the first node that departs from the plain program", 0},
    {0},
};

const FlagGroup *test_flag_groups(Arena *arena, TestOptions *options)
{
    const FlagGroup groups[] = {
        {"Comparing", test_flags, options},
        {"The model", model_flags, &options->compile},
        {"Optimisation", optimization_flags, &options->compile},
        {"Quantisation", quantize_flags, &options->compile.quantize},
        {0},
    };
    return arena_copy(arena, groups, sizeof groups);
}

/* As a shell splits a line, with quotes but no expansion. It works in place. */
static void split_words(Arena *arena, char *text, Strings *words)
{
    while (*(text += strspn(text, " \t\r\n"))) {
        char *to = text;
        PUSH(arena, *words, to);
        for (char quote = 0; *text && (quote || !isspace((unsigned char)*text)); text++) {
            if (quote ? *text == quote : *text == '\'' || *text == '"')
                quote = quote ? '\0' : *text;
            else
                *to++ = *text;
        }
        text += *text != '\0';
        *to = '\0';
    }
}

bool read_flags_file(Arena *arena, const char *path, TestOptions *options, Error *err)
{
    const Blob *file = blob_from_file(arena, path, err);
    char *text = file ? decode_text(arena, file) : NULL;
    if (!text)
        return fail(err, "%s is not text", path);
    Strings words = {0};
    PUSH(arena, words, "nncc-test");
    split_words(arena, text, &words);
    PUSH(arena, words, NULL);
    Command command = {"nncc-test", "", "", "", test_flag_groups(arena, options)};
    Backend backend = options->backend;
    bool is_valid = parse_command_line(arena, &command, words.len - 1, (char **)words.at, &(int){0});
    options->backend = backend; /* these follow the command line */
    if (backend == BACKEND_INTERPRETER)
        options->compile.passes.level = OPT_NONE;
    return (is_valid && !command.operands.len) || fail(err, "%s must hold only flags of nncc-test", path);
}
