/* Names and text from a model, made safe for the place where they are printed. */
#ifndef NNCC_IR_SUPPORT_TEXT_H
#define NNCC_IR_SUPPORT_TEXT_H

#include "ir/support/map.h"

/* Glow's rule: a byte outside [A-Za-z0-9_] becomes '_', and an empty name or a leading digit gets 'A' in front. */
char *mangle(Arena *arena, const char *name);
/* The mangled name, with __1, __2 and so on if `taken` holds it already. Adds the result to `taken`. */
const char *unique_name(Map *taken, const char *name);

/* Writes text for a terminal: control characters and broken UTF-8 become \xNN. */
void print_text(FILE *out, const char *text);
/* Writes a C string literal with its quotes, in ASCII. It is also safe inside a C comment. */
void print_c_string(FILE *out, const char *text);
/* The text as one word of a shell command: in quotes, if it needs them. */
const char *shell_word(Arena *arena, const char *text);
const char *join_strings(Arena *arena, Strings parts, const char *separator);
/* The length of the well-formed UTF-8 character at text, which becomes *code; or 0. */
int next_character(const char *text, uint32_t *code);
/* The text after its first character, or after its first byte if that starts none. */
const char *skip_character(const char *text);

/* The least number of single-character edits between two words, for "did you mean". */
int edit_distance(const char *a, const char *b);
/* A whole decimal integer with nothing after it. */
bool parse_int(const char *text, int64_t *value);

/* Collects what is printed to `file`. capture_end closes it and returns the text, which lives in the arena. */
typedef struct Capture {
    FILE *file;
    char *data;
    size_t size;
} Capture;

FILE *capture_begin(Capture *capture);
char *capture_end(Capture *capture, Arena *arena);

#endif
