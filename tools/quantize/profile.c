/* Writes and reads profiles as JSON. */
#include "tools/quantize/profile.h"

#include <float.h>
#include <math.h>

#include "ir/support/path.h"
#include "ir/support/text.h"
#include "tools/report/table.h"

/* A reader passes over members that it does not know, so adding one needs no new version. */
enum { PROFILE_VERSION = 1 };
static const char format_name[] = "nncc-profile";

/* 64-bit FNV-1a. It is part of the format, unlike hash_bytes, which may change. */
static const char *digest(Arena *arena, const unsigned char *data, size_t size)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ data[i]) * UINT64_C(0x100000001b3);
    return arena_printf(arena, "%016" PRIx64, hash);
}

bool take_fingerprint(Arena *arena, const char *path, const Listing *listing, Fingerprint *fingerprint, Error *err)
{
    const Blob *file = blob_from_file(arena, path, err);
    if (!file)
        return false;
    *fingerprint = (Fingerprint){.file_name = path_file_name(path), .digest = digest(arena, file->data, file->size)};
    blob_page_out(file);
    EACH (const ListedTensor, tensor, listing->graphs.at[0]->tensors) {
        const Tensor *value = &tensor->value;
        if (listing->external_bytes && tensor->is_stored && value->blob && value->blob->data)
            PUSH(arena, fingerprint->weights,
                 (WeightDigest){tensor->name, digest(arena, value->blob->data, (size_t)type_bytes(&value->type))});
    }
    return true;
}

/* A name is any bytes, but JSON is Unicode. So a byte outside printable ASCII, or a '%', is written %XX. */
static const char *escaped(Arena *arena, const char *name)
{
    Capture capture;
    FILE *out = capture_begin(&capture);
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        fprintf(out, *at < ' ' || *at > '~' || *at == '%' ? "%%%02X" : "%c", *at);
    return capture_end(&capture, arena);
}

/* With the nine digits that a float needs, and not the seventeen of a double. */
static cJSON *float_json(double value)
{
    char text[32];
    snprintf(text, sizeof text, "%.9g", value);
    return cJSON_CreateNumber(strtod(text, NULL));
}

static cJSON *histogram_json(const Histogram *h)
{
    int first = 0;
    int end = h->bins;
    while (end > 0 && h->counts[end - 1] == 0)
        end--;
    while (first < end && h->counts[first] == 0)
        first++;
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "bin_width", h->bin_width);
    cJSON_AddNumberToObject(json, "first_bin", h->first_bin + first);
    cJSON_AddItemToObject(json, "counts", cJSON_CreateDoubleArray(h->counts + first, end - first));
    return json;
}

static cJSON *statistics_json(const Statistics *s)
{
    cJSON *json = cJSON_CreateObject();
    if (s->has_non_finite) {
        cJSON_AddFalseToObject(json, "finite");
        return json;
    }
    cJSON_AddItemToObject(json, "min", float_json(s->min));
    cJSON_AddItemToObject(json, "max", float_json(s->max));
    cJSON_AddItemToObject(json, "histogram", histogram_json(&s->histogram));
    if (!s->channels)
        return json;
    cJSON_AddNumberToObject(json, "axis", s->axis);
    cJSON *means = cJSON_AddArrayToObject(json, "means");
    for (int i = 0; i < s->channels; i++)
        cJSON_AddItemToArray(means, float_json(s->means[i]));
    return json;
}

void write_profile(FILE *out, const Profile *profile)
{
    Arena arena = {0};
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "format", format_name);
    cJSON_AddNumberToObject(json, "version", PROFILE_VERSION);
    cJSON *model = cJSON_AddObjectToObject(json, "model");
    cJSON_AddStringToObject(model, "file", escaped(&arena, profile->model.file_name));
    cJSON_AddStringToObject(model, "fnv1a64", profile->model.digest);
    cJSON *weights = cJSON_AddObjectToObject(model, "weights");
    for (int i = 0; i < profile->model.weights.len; i++) {
        const WeightDigest *weight = &profile->model.weights.at[i];
        cJSON_AddStringToObject(weights, escaped(&arena, weight->name), weight->digest);
    }
    cJSON_AddNumberToObject(json, "samples", (double)profile->samples);
    cJSON *tensors = cJSON_AddObjectToObject(json, "tensors");
    EACH (const Statistics, statistics, profile->tensors)
        cJSON_AddItemToObject(tensors, escaped(&arena, statistics->name), statistics_json(statistics));
    print_json(out, json, true);
    arena_free(&arena);
}

static const cJSON *member(const cJSON *object, const char *name)
{
    return cJSON_GetObjectItemCaseSensitive(object, name);
}

/* "" unless it is a string. */
static const char *text_of(const cJSON *json)
{
    return cJSON_IsString(json) ? json->valuestring : "";
}

static const char *unescaped(Arena *arena, const char *key)
{
    char *name = arena_printf(arena, "%s", key);
    char *end = name;
    for (const char *at = key; *at; at++) {
        bool is_escape = at[0] == '%' && strspn(at + 1, "0123456789ABCDEF") >= 2;
        *end++ = (char)(is_escape ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at);
        at += is_escape ? 2 : 0;
    }
    *end = '\0';
    return name;
}

/* The nine digits of the largest float lie a little above it. */
static double read_number(const cJSON *json, const char *what, double low, double high, Error *err)
{
    double value = cJSON_IsNumber(json) ? json->valuedouble : NAN;
    if (value >= low - fabs(low) * 1e-8 && value <= high + fabs(high) * 1e-8)
        return fmax(low, fmin(value, high));
    fail(err, "'%s' is missing or out of range", what);
    return low;
}

static double *read_numbers(Arena *arena, const cJSON *object, const char *name, double low, int *count, Error *err)
{
    const cJSON *list = member(object, name);
    if (!cJSON_IsArray(list))
        fail(err, "'%s' is not a list", name);
    double *values = NEW_ARRAY(arena, double, cJSON_GetArraySize(list) + 1);
    *count = 0;
    for (const cJSON *item = list ? list->child : NULL; item; item = item->next)
        values[(*count)++] = read_number(item, name, low, FLT_MAX, err);
    return values;
}

static Statistics *read_statistics(Arena *arena, const cJSON *json, Error *err)
{
    enum { MAX_BINS = 1 << 24 };
    Statistics *s = NEW(arena, Statistics);
    s->name = unescaped(arena, json->string);
    s->has_non_finite = cJSON_IsFalse(member(json, "finite"));
    if (s->has_non_finite)
        return s;
    s->min = (float)read_number(member(json, "min"), "min", -FLT_MAX, FLT_MAX, err);
    s->max = (float)read_number(member(json, "max"), "max", -FLT_MAX, FLT_MAX, err);
    if (s->min > s->max)
        fail(err, "'min' is above 'max'");
    const cJSON *histogram = member(json, "histogram");
    Histogram *h = &s->histogram;
    if (histogram) {
        h->bin_width = read_number(member(histogram, "bin_width"), "bin_width", DBL_MIN, FLT_MAX, err);
        h->first_bin = (int)read_number(member(histogram, "first_bin"), "first_bin", -MAX_BINS, MAX_BINS, err);
        h->counts = read_numbers(arena, histogram, "counts", 0, &h->bins, err);
    }
    if (member(json, "means")) {
        s->axis = (int)read_number(member(json, "axis"), "axis", 0, MAX_RANK - 1, err);
        s->means = read_numbers(arena, json, "means", -FLT_MAX, &s->channels, err);
    }
    if (err->failed)
        fail_within(err, "tensor '%s'", s->name);
    return s;
}

static bool check_format(const cJSON *json, Error *err)
{
    if (!streq(text_of(member(json, "format")), format_name) || !cJSON_IsObject(member(json, "tensors"))) {
        fail(err, json ? "it is not a profile of nncc's" : "it is not valid JSON");
        return fail_note(err, "make one with nncc-run MODEL -input FOLDER -dump-profile=FILE");
    }
    double version = read_number(member(json, "version"), "version", 1, INT32_MAX, err);
    if (version > PROFILE_VERSION) {
        fail(err, "it has version %g, but this release reads up to version %d", version, PROFILE_VERSION);
        return fail_note(err, "use a newer nncc, or make the profile again with this one");
    }
    return !err->failed;
}

/* Only the weights that both know are compared, since -outputs may leave some unread. */
static bool check_model(Arena *arena, const cJSON *json, const Fingerprint *model, Error *err)
{
    if (!streq(text_of(member(json, "fnv1a64")), model->digest))
        fail(err, "it was made for another model, or another version of this one ('%s')",
             unescaped(arena, text_of(member(json, "file"))));
    Map digests = {.arena = arena};
    const cJSON *weights = member(json, "weights");
    for (const cJSON *item = cJSON_IsObject(weights) ? weights->child : NULL; item; item = item->next)
        map_put(&digests, unescaped(arena, item->string), (char *)text_of(item));
    for (int i = 0; i < model->weights.len; i++) {
        const char *recorded = map_get(&digests, model->weights.at[i].name);
        if (recorded && !streq(recorded, model->weights.at[i].digest))
            fail(err, "it was made for another model: the weight '%s' differs", model->weights.at[i].name);
    }
    return !err->failed || fail_note(err, "make a profile of this model with nncc-run -dump-profile");
}

bool read_profile(Arena *arena, const char *path, const Fingerprint *model, Profile *profile, Error *err)
{
    const Blob *file = blob_from_file(arena, path, err);
    cJSON *json = file ? cJSON_ParseWithLength((const char *)file->data, file->size) : NULL;
    *profile = (Profile){.model = *model};
    if (file && check_format(json, err) && check_model(arena, member(json, "model"), model, err))
        for (const cJSON *item = member(json, "tensors")->child; item && !err->failed; item = item->next)
            PUSH(arena, profile->tensors, read_statistics(arena, item, err));
    cJSON_Delete(json);
    return !err->failed || fail_within(err, "the profile %s", path);
}
