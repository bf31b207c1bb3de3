/* Builds tables and prints them in each format. */
#include "tools/report/table.h"

#include <math.h>

#include "ir/support/text.h"

/* A longer cell pushes the rest of its own row along, so that one long name does not widen every row. */
enum { WIDEST_COLUMN = 60 };

void table_text(Table *table, const char *text)
{
    PUSH(table->arena, table->cells, text);
}

void table_shape(Table *table, Ints shape)
{
    table_text(table, arena_printf(table->arena, "%s", shape_text(shape).text));
}

void table_int(Table *table, int64_t value)
{
    table_text(table, value < 0 ? NULL : arena_printf(table->arena, "%" PRId64, value));
}

void table_real(Table *table, double value, int decimals)
{
    table_text(table, value >= 0 && isfinite(value) ? arena_printf(table->arena, "%.*f", decimals, value) : NULL);
}

const char *printable(Arena *arena, const char *text)
{
    const char *c = text;
    while (*c >= ' ' && *c <= '~')
        c++;
    if (!*c)
        return text;
    Capture capture;
    print_text(capture_begin(&capture), text);
    return capture_end(&capture, arena);
}

static int column_count(const Table *table)
{
    int count = 1;
    while (table->columns[count].name)
        count++;
    return count;
}

/* The headings come before cell 0. */
static const char *cell_text(const Table *table, int index, const char *unknown)
{
    if (index < 0)
        return table->columns[index + column_count(table)].name;
    return table->cells.at[index] ? printable(table->arena, table->cells.at[index]) : unknown;
}

static int character_count(const char *text)
{
    int count = 0;
    for (; *text; text = skip_character(text))
        count++;
    return count;
}

static void print_aligned(FILE *out, const Table *table)
{
    int columns = column_count(table);
    int64_t *widths = NEW_ARRAY(table->arena, int64_t, columns);
    for (int i = -columns; i < table->cells.len; i++) {
        int64_t *width = &widths[(i + columns) % columns];
        *width = max_i64(*width, min_i64(character_count(cell_text(table, i, "?")), WIDEST_COLUMN));
    }
    for (int row = -columns; row < table->cells.len; row += columns) {
        int spaces = 0; /* held back, so that no line ends in them */
        for (int i = 0; i < columns; i++) {
            const char *text = cell_text(table, row + i, "?");
            int slack = (int)max_i64(0, widths[i] - character_count(text));
            spaces += table->columns[i].is_number ? slack : 0;
            if (*text) {
                fprintf(out, "%*s%s", spaces, "", text);
                spaces = 0;
            }
            spaces += 2 + (table->columns[i].is_number ? 0 : slack);
        }
        fputc('\n', out);
    }
}

/* A spreadsheet runs a cell that starts like a formula, even in quotes, unless an apostrophe comes first. */
static void print_csv_cell(FILE *out, const char *text, bool is_number)
{
    char first = text[strspn(text, " ")];
    const char *quote = strpbrk(text, "\",;") ? "\"" : "";
    fprintf(out, "%s%s", quote, !is_number && first && strchr("=+-@", first) ? "'" : "");
    for (; *text; text++)
        fprintf(out, *text == '"' ? "\"%c" : "%c", *text);
    fputs(quote, out);
}

static void print_csv(FILE *out, const Table *table)
{
    int columns = column_count(table);
    for (int i = -columns; i < table->cells.len; i++) {
        print_csv_cell(out, cell_text(table, i, ""), table->columns[(i + columns) % columns].is_number);
        fputc((i + 1) % columns ? ',' : '\n', out);
    }
}

cJSON *table_json(const Table *table)
{
    int columns = column_count(table);
    cJSON *rows = cJSON_CreateArray();
    for (int first = 0; first < table->cells.len; first += columns) {
        cJSON *row = cJSON_CreateObject();
        for (int i = 0; i < columns; i++) {
            const Column *column = &table->columns[i];
            const char *text = table->cells.at[first + i];
            if (!text)
                cJSON_AddNullToObject(row, column->name);
            else if (column->is_number)
                cJSON_AddRawToObject(row, column->name, text); /* a double would round large counts */
            else
                cJSON_AddStringToObject(row, column->name, text);
        }
        cJSON_AddItemToArray(rows, row);
    }
    return rows;
}

/* cJSON escapes only the controls below a space. The characters that are escaped here occur only inside strings. */
void print_json(FILE *out, cJSON *json, bool indented)
{
    char *text = indented ? cJSON_Print(json) : cJSON_PrintUnformatted(json);
    if (!text)
        out_of_memory();
    for (const char *c = text; *c;) {
        uint32_t code = 0;
        int length = next_character(c, &code);
        if (length == 0)
            fputs("\\ufffd", out);
        else if (code == '<' || (code >= 0x7f && code < 0xa0))
            fprintf(out, "\\u%04" PRIx32, code);
        else
            fwrite(c, 1, (size_t)length, out);
        c += length ? length : 1;
    }
    fputc('\n', out);
    cJSON_free(text);
    cJSON_Delete(json);
}

void table_print(FILE *out, const Table *table, Format format)
{
    switch (format) {
    case FORMAT_TEXT: print_aligned(out, table); break;
    case FORMAT_CSV: print_csv(out, table); break;
    case FORMAT_JSON: print_json(out, table_json(table), true); break;
    }
}
