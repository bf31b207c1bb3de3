/* Splits text into rows of words, the way that editors, spreadsheets, pandas, numpy and JSON write them.
 *
 * Commas, semicolons, spaces, brackets and quotes all separate words. A # starts a comment, and lines of words before
 * the first number are headings. */
#include "frontend/tensors/text_table.h"

#include <strings.h>

static const char delimiters[] = ",;\t";
static const char digits[] = "0123456789";

typedef struct Splitter {
    Arena *arena;
    TextTable *table;
    int line;
    int depth;                 /* of brackets */
    bool in_row;               /* whether the next word joins the last row */
    const char *index_heading; /* the heading above the numbers, if its first cell is empty */
    Error *err;
} Splitter;

bool read_real(const char *word, double *value)
{
    char *end = NULL;
    *value = strtod(word, &end);
    if (strcasecmp(word, "true") != 0 && strcasecmp(word, "false") != 0)
        return end != word && !*end;
    *value = strcasecmp(word, "true") == 0;
    return true;
}

/* Word processors and locales have a minus sign and a no-break space of their own. */
static char *plain_copy(Arena *arena, const char *text, bool decimal_commas)
{
    static const char minus[] = "\u2212";
    static const char space[] = "\u00a0";
    char *copy = arena_alloc(arena, strlen(text) + 1);
    for (char *end = copy; *text; end++) {
        if (strncmp(text, minus, strlen(minus)) == 0) {
            *end = '-';
            text += strlen(minus);
        } else if (strncmp(text, space, strlen(space)) == 0) {
            *end = ' ';
            text += strlen(space);
        } else {
            *end = (char)(decimal_commas && *text == ',' ? '.' : *text);
            text++;
        }
    }
    return copy;
}

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

/* Where the cell that starts here ends: at the next delimiter outside its quotes, or at the end of the line. */
static const char *cell_end(const char *cell)
{
    const char *quote = *cell == '"' ? strchr(cell + 1, '"') : NULL;
    cell = quote ? quote : cell;
    return cell + strcspn(cell, delimiters);
}

static int cell_count(const char *line)
{
    int count = 1;
    for (const char *end = cell_end(line); *end; end = cell_end(end + 1))
        count++;
    return count;
}

static bool starts_empty(const char *line)
{
    return is_one_of(line[strncmp(line, "\"\"", 2) == 0 ? 2 : 0], delimiters);
}

/* Whether the quotes that open here hold what may be one number: "1,5", "1,200.5" or "1,200,300". */
static bool quotes_comma_number(const char *quote)
{
    const char *end = quote + 1 + strspn(quote + 1, "+-.,0123456789");
    int commas = 0;
    bool in_thousands = true;
    for (const char *c = quote; c < end; c++) {
        commas += *c == ',';
        in_thousands &= *c != ',' || strspn(c + 1, digits) == 3;
    }
    return *end == '"' && is_one_of(end[-1], digits) && (commas == 1 || (commas && in_thousands));
}

/* A spreadsheet's #DIV/0! is no comment. Parentheses separate nothing either, since (1.5) may mean -1.5. */
static bool starts_comment(const char *text)
{
    return text[0] == '#' && (!text[1] || strchr(" \t#", text[1]));
}

static TextRow *add_word(Splitter *s, const char *text, size_t length)
{
    TextTable *t = s->table;
    if (!s->in_row)
        PUSH(s->arena, t->rows, (TextRow){.first = t->words.len, .line = s->line});
    s->in_row = true;
    PUSH(s->arena, t->words, (Word){arena_strndup(s->arena, text, length), s->line});
    TextRow *row = &t->rows.at[t->rows.len - 1];
    row->width++;
    return row;
}

static void follow_brackets(Splitter *s, char c)
{
    s->depth += is_one_of(c, "[{") - (s->depth && is_one_of(c, "]}"));
    s->in_row &= !is_one_of(c, "[{]}");
}

/* Returns false if a cell between two words is empty. */
static bool add_words(Splitter *s, const char *text)
{
    int commas = 0; /* and semicolons, since the last word */
    int tabs = 0;
    bool is_whole = true;
    bool in_quotes = false;
    const char *comma_cell = NULL;
    TextRow *row = NULL;
    while (*text && !starts_comment(text)) {
        size_t length = strcspn(text, ",; \t[]{}\"'");
        if (length) {
            bool is_first = !row;
            row = add_word(s, text, length);
            is_whole &= is_first || commas < 2;
            row->starts_empty |= is_first && commas && !s->depth;
            row->skips_tab |= !is_first && tabs > 1 && !commas;
            row->comma_cell = comma_cell ? comma_cell : row->comma_cell;
            s->table->has_brackets |= s->depth > 0;
            commas = tabs = 0;
            text += length;
            continue;
        }
        in_quotes ^= *text == '"';
        if (*text == '"' && in_quotes && quotes_comma_number(text))
            comma_cell = arena_strndup(s->arena, text + 1, strcspn(text + 1, "\""));
        commas += is_one_of(*text, ",;");
        tabs += *text == '\t';
        follow_brackets(s, *text++);
    }
    if (row && !s->depth)
        row->ends_empty = commas || tabs;
    s->in_row &= s->depth > 0;
    return is_whole;
}

/* Whether the words so far, all from one line, name columns. pandas numbers those that have no name: ",0,1,2". */
static bool is_heading(const TextTable *t, const char *line, const char *rest)
{
    bool has_number = false;
    bool is_numbering = starts_empty(line) && rest && *rest && !starts_empty(rest);
    for (int i = 0; i < t->words.len; i++) {
        double value = 0;
        const char *word = t->words.at[i].text;
        has_number |= read_real(word, &value) || *word == '-' || is_one_of(*word, digits);
        is_numbering &= !word[strspn(word, digits)] && value == i;
    }
    return !has_number || is_numbering;
}

/* Takes back the words of a line that is a heading, and returns whether it was one. */
static bool skip_heading(Splitter *s, const char *line, const char *rest)
{
    TextTable *t = s->table;
    if (!is_heading(t, line, rest))
        return false;
    if (t->words.len) {
        bool has_index = starts_empty(line) && !starts_empty(cell_end(line) + 1);
        s->index_heading = has_index ? line : NULL;
        t->heading_width = cell_count(line) > 1 ? cell_count(line) : t->words.len;
    }
    t->words.len = t->rows.len = 0;
    t->has_brackets = s->in_row = false;
    return true;
}

/* pandas and R write the names of the rows in a first column, which has no name itself. */
static const char *without_index(const Splitter *s, const char *line)
{
    if (!s->index_heading || starts_empty(line) || starts_comment(line) || cell_count(line) != s->table->heading_width)
        return line;
    return cell_end(line) + 1;
}

static bool split_line(Splitter *s, const char *line, const char *rest)
{
    TextTable *t = s->table;
    if (!t->words.len) {
        int depth = s->depth;
        add_words(s, line);
        if (skip_heading(s, line, rest))
            return true;
        *t = (TextTable){.heading_width = t->heading_width}; /* the first numbers: read them again, as any others */
        s->depth = depth;
        s->in_row = false;
    }
    const char *cells = without_index(s, line);
    int before = t->words.len;
    bool is_whole = add_words(s, cells) && (cells == line || t->words.len > before);
    /* In a table of one column, an empty cell is written as "", to tell it from a blank line. */
    return (is_whole && !streq(line, "\"\"")) || fail(s->err, "line %d has an empty field", s->line);
}

bool split_table(Arena *arena, const char *text, bool decimal_commas, TextTable *table, Error *err)
{
    *table = (TextTable){0};
    Splitter s = {.arena = arena, .table = table, .err = err};
    for (char *rest = plain_copy(arena, text, decimal_commas); rest;) {
        const char *line = strsep(&rest, "\n");
        s.line++;
        if (!split_line(&s, line, rest))
            return false;
    }
    if (s.index_heading)
        table->heading_width--;
    return true;
}
