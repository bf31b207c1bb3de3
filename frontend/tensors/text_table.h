/* Text as rows of words, on its way to becoming a tensor. */
#ifndef NNCC_FRONTEND_TENSORS_TEXT_TABLE_H
#define NNCC_FRONTEND_TENSORS_TEXT_TABLE_H

#include "frontend/tensors/tensor_file.h"

typedef struct Word {
    const char *text;
    int line;
} Word;

/* A line, or the contents of an innermost pair of brackets, which may take several lines. */
typedef struct TextRow {
    int first, width; /* in the table's words */
    int line;
    /* Signs of an empty cell, which may also be mere layout: ",1,2", "1,2," and two tabs between words. */
    bool starts_empty, ends_empty, skips_tab;
    const char *comma_cell; /* a quoted cell such as "1,200.5", whose parts have become words; or NULL */
} TextRow;

/* Without headings, comments, blank lines and an unnamed index column. */
typedef struct TextTable {
    LIST(Word) words;
    LIST(TextRow) rows;
    int heading_width; /* the cells in the heading just above the numbers, or 0 */
    bool has_brackets;
} TextTable;

/* text_table.c. With `decimal_commas`, a comma is a decimal point, and separates nothing. */
bool split_table(Arena *arena, const char *text, bool decimal_commas, TextTable *table, Error *err);
/* A whole word as strtod reads it, or true or false. */
bool read_real(const char *word, double *value);

/* table_shape.c. Drops a heading of numbers, and fails if the rows are at odds with the requested shape. It is for the
 * caller to check the count of all words. */
bool fit_table(Arena *arena, TextTable *table, const TensorRequest *request, Error *err);

#endif
