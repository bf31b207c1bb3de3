/* Tables, which print as aligned text, CSV or JSON. A cell stays text in all three, whatever a model put in it. */
#ifndef NNCC_TOOLS_REPORT_TABLE_H
#define NNCC_TOOLS_REPORT_TABLE_H

#include <cJSON.h>

#include "ir/support/text.h"
#include "ir/type.h"

typedef enum Format { FORMAT_TEXT, FORMAT_CSV, FORMAT_JSON } Format;
#define FORMAT_CHOICES "text|csv|json"

typedef struct Column {
    const char *name;
    bool is_number;
} Column;

/* Set arena and columns, and zero the rest. */
typedef struct Table {
    Arena *arena;
    const Column *columns; /* ends with an empty row */
    Strings cells;         /* row by row; NULL where the value is unknown */
} Table;

/* Each adds the next cell. A negative number is unknown. */
void table_text(Table *table, const char *text);
void table_shape(Table *table, Ints shape);
void table_int(Table *table, int64_t value);
void table_real(Table *table, double value, int decimals);

void table_print(FILE *out, const Table *table, Format format);
/* An array with one object a row. The caller deletes it. */
cJSON *table_json(const Table *table);

/* Prints valid UTF-8 that is safe on a terminal and inside an HTML script element, and deletes the value. */
void print_json(FILE *out, cJSON *json, bool indented);
/* What print_text would write. */
const char *printable(Arena *arena, const char *text);

#endif
