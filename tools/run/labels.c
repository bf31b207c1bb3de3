/* Lists of class labels. A label may itself hold commas and spaces, so the number of classes decides what separates
 * them: the first reading that gives exactly that many is taken. */
#include <ctype.h>
#include <strings.h>

#include "frontend/tensors/tensor_file.h"
#include "ir/support/path.h"
#include "ir/support/text.h"
#include "tools/run/results.h"

/* Without the blanks and separators around it, and then without its quotes. */
static const char *trim(Arena *arena, const char *text, size_t length)
{
    while (length && strchr(" \t,;", text[length - 1]))
        length--;
    for (; length && strchr(" \t,;", *text); length--)
        text++;
    bool quoted =
        length >= 2 && strchr("\"'", *text) && text[length - 1] == *text && memchr(text + 1, *text, length - 2) == NULL;
    return quoted ? arena_strndup(arena, text + 1, length - 2) : arena_strndup(arena, text, length);
}

/* The length up to the next separator that is not in double quotes. */
static size_t field_length(const char *text, const char *separators)
{
    size_t start = strspn(text, " ");
    size_t quoted = text[start] == '"' ? start + 1 + strcspn(text + start + 1, "\"\n") : 0;
    return quoted + strcspn(text + quoted, separators);
}

static Strings split(Arena *arena, const char *text, const char *separators)
{
    Strings labels = {0};
    while (*text) {
        size_t length = field_length(text, separators);
        const char *label = trim(arena, text, length);
        if (label[0])
            PUSH(arena, labels, label);
        text += length + (text[length] != '\0');
    }
    return labels;
}

/* The class and the label that an item of a list or an object stands for: "cat", "0": "cat", "cat": 0, or Keras's
 * "0": ["n02123045", "cat"]. Returns NULL for anything else. */
static const char *json_label(const cJSON *item, int place, int64_t *number)
{
    *number = place;
    if (item->string && cJSON_IsNumber(item)) {
        *number = item->valueint;
        return item->string;
    }
    if (item->string && !parse_int(item->string, number))
        return NULL;
    return cJSON_GetStringValue(cJSON_IsArray(item) ? cJSON_GetArrayItem(item, cJSON_GetArraySize(item) - 1) : item);
}

/* A Hugging Face config.json has its labels under "id2label". Empty unless the classes are 0, 1, 2 in some order. */
static Strings json_labels(Arena *arena, const cJSON *json)
{
    const cJSON *inner = cJSON_GetObjectItemCaseSensitive(json, "id2label");
    const cJSON *list = inner ? inner : json;
    int count = cJSON_GetArraySize(list);
    const char **names = NEW_ARRAY(arena, const char *, count);
    int place = 0;
    for (const cJSON *item = list->child; item; item = item->next) {
        int64_t number = 0;
        const char *label = json_label(item, place++, &number);
        if (!label || number < 0 || number >= count || names[number])
            return (Strings){0};
        names[number] = arena_printf(arena, "%s", label);
    }
    return (Strings){names, count, count};
}

/* A column's heading, or the class that TensorFlow's lists put before ImageNet's. */
static bool is_extra(const char *label)
{
    static const char *const words[] = {"background", "dummy", "label", "labels", "class", "classes",
                                        "name",       "names", "index", "id",     "sep",   ""};
    size_t length = 0;
    while (isalpha((unsigned char)label[length]))
        length++;
    for (int i = 0; i < COUNT_OF(words); i++)
        if (strlen(words[i]) == length && strncasecmp(label, words[i], length) == 0)
            return length || label[0] == '#';
    return false;
}

/* The label of a line such as `0 cat`, `"1","dog"` or `2: 'fox',`; or NULL. */
static const char *label_after_number(Arena *arena, const char *line, long *number)
{
    char *end = NULL;
    const char *start = line + strspn(line, "\"{");
    *number = strtol(start, &end, 10);
    const char *name = end + (*end == '.' ? 1 + strspn(end + 1, "0") : 0); /* as a column of floats has it: 2.0 */
    name += *name == '"';
    if (end == start || !strspn(name, *end == '.' ? "\t,;" : " \t,;:"))
        return NULL;
    name += *name == ':';
    return trim(arena, name, strlen(name) - (name[0] && name[strlen(name) - 1] == '}'));
}

/* The label of a line such as `cat,0`; or NULL. */
static const char *label_before_number(Arena *arena, const char *line, long *number)
{
    size_t length = strlen(line);
    while (length && isdigit((unsigned char)line[length - 1]))
        length--;
    *number = strtol(line + length, NULL, 10);
    return length && line[length] && strchr("\t,;", line[length - 1]) ? trim(arena, line, length) : NULL;
}

/* Numbered lines in any order, among headings. Empty unless each class has one. */
static Strings numbered_labels(Arena *arena, Strings lines, int64_t count,
                               const char *(*label_of)(Arena *, const char *line, long *number))
{
    const char **names = NEW_ARRAY(arena, const char *, lines.len);
    int found = 0;
    EACH (const char, line, lines) {
        long number = 0;
        const char *label = label_of(arena, line, &number);
        if (!label)
            continue;
        if (number < 0 || number >= min_i64(count, lines.len) || names[number])
            return (Strings){0};
        names[number] = label;
        found++;
    }
    return found == count ? (Strings){names, found, found} : (Strings){0};
}

/* Drops a first label that is no class, and returns whether one is then left for each. */
static bool fit_labels(Strings *labels, int64_t count)
{
    if (labels->len && labels->len - 1 == count && is_extra(labels->at[0]))
        *labels = (Strings){labels->at + 1, labels->len - 1, labels->len - 1};
    return labels->len == count;
}

/* If no reading fits, returns the one whose count to report. */
static Strings text_labels(Arena *arena, const char *text, int64_t count)
{
    enum { WHOLE_LINE_READINGS = 3 };
    Strings lines = split(arena, text, "\n");
    Strings readings[] = {numbered_labels(arena, lines, count, label_after_number),
                          numbered_labels(arena, lines, count, label_before_number),
                          lines,
                          split(arena, text, "\n;\t"),
                          split(arena, text, "\n,"),
                          split(arena, text, "\n,;\t"),
                          split(arena, text, "\n,;\t ")};
    /* A list with one label a line is not split further, where a chance match would shift every label. */
    bool is_by_line = lines.len > count / 2 + 1;
    for (int i = 0; i < (is_by_line ? WHOLE_LINE_READINGS : COUNT_OF(readings)); i++)
        if (fit_labels(&readings[i], count))
            return readings[i];
    return lines.len == 1 ? readings[COUNT_OF(readings) - 1] : lines;
}

static int line_of(const char *text, const char *place)
{
    int line = 1;
    for (; text < place && text[1]; text++)
        line += *text == '\n';
    return line;
}

bool read_labels(Arena *arena, const char *path, int64_t count, Strings *labels, Error *err)
{
    const Blob *file = blob_from_file(arena, path, err);
    const char *text = file ? decode_text(arena, file) : NULL;
    if (!text)
        return fail(err, "%s: it is not a text file", path);
    const char *unparsed = text;
    cJSON *json = cJSON_ParseWithOpts(text, &unparsed, true);
    bool is_broken_json = !json && (strcasecmp(path_extension(path), ".json") == 0 || text[0] == '{');
    bool is_json = json && (cJSON_IsObject(json) || (cJSON_IsArray(json) && !cJSON_IsNumber(json->child)));
    *labels = is_json ? json_labels(arena, json) : text_labels(arena, text, count);
    cJSON_Delete(json);
    if (is_json && !labels->len)
        return fail(err, "%s: its JSON is no list of labels, and no map with one label for each of 0, 1, 2 and so on",
                    path);
    if (fit_labels(labels, count))
        return true;
    if (is_broken_json)
        return fail(err, "%s: it is not valid JSON, near line %d", path, line_of(text, unparsed));
    return fail(err, "%s: it has %d labels, but the model has %" PRId64 " classes", path, labels->len, count);
}
