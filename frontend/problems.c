/* The message and the notes for a model that does not import. */
#include "frontend/problems.h"

#include "ir/support/text.h"

/* So that the message stays within its buffer, and short enough to read. -check has no such limits. */
enum { MAX_KINDS = 20, FEW_KINDS = 6, MAX_NAMES = 5 };

/* Nodes of one operator with the same problem. */
typedef struct Kind {
    const ListedOp *first;
    Strings names;
} Kind;

typedef LIST(Kind *) Kinds;

const char *kept_note(Arena *arena, const Error *err)
{
    if (err->long_note)
        return err->long_note;
    return err->note[0] ? arena_printf(arena, "%s", err->note) : NULL;
}

static Kinds group_problems(Arena *arena, ListedOps problems)
{
    Kinds kinds = {0};
    Map known = {.arena = arena};
    EACH (const ListedOp, op, problems) {
        const char *key = arena_printf(arena, "%.100s %s", op->name ? op->op_type : "", op->problem);
        Kind *kind = map_get(&known, key);
        if (!kind) {
            kind = NEW(arena, Kind);
            kind->first = op;
            map_put(&known, key, kind);
            PUSH(arena, kinds, kind);
        }
        if (op->name)
            PUSH(arena, kind->names, op->name);
    }
    return kinds;
}

static void print_kind(FILE *out, const Kind *kind, int most_names)
{
    for (int i = 0; i < kind->names.len && i < most_names; i++)
        fprintf(out, "%s'%.200s'", i ? ", " : kind->names.len > 1 ? "nodes " : "node ", kind->names.at[i]);
    if (kind->names.len > most_names)
        fprintf(out, " and %d more", kind->names.len - most_names);
    if (kind->names.len)
        fprintf(out, " (%.100s): ", kind->first->op_type);
    fputs(kind->first->problem, out);
}

static Strings distinct(Arena *arena, Strings texts)
{
    Strings result = {0};
    Map seen = {.arena = arena};
    EACH (const char, text, texts) {
        if (!map_get(&seen, text))
            PUSH(arena, result, text);
        map_put(&seen, text, &seen);
    }
    return result;
}

bool fail_with_problems(Arena *arena, ListedOps problems, Error *err)
{
    Kinds kinds = group_problems(arena, problems);
    Strings notes = {0};
    Capture capture;
    FILE *out = capture_begin(&capture);
    if (kinds.len > 1)
        fprintf(out, "there are %d problems:", kinds.len);
    for (int i = 0; i < kinds.len && i < MAX_KINDS; i++) {
        fputs(kinds.len > 1 ? "\n  " : "", out);
        print_kind(out, kinds.at[i], kinds.len > FEW_KINDS ? 1 : MAX_NAMES);
        if (kinds.at[i]->first->note)
            PUSH(arena, notes, kinds.at[i]->first->note);
    }
    if (kinds.len > MAX_KINDS)
        fprintf(out, "\n  and %d more, which -check lists", kinds.len - MAX_KINDS);
    fail(err, "%s", capture_end(&capture, arena));
    return fail_long_note(err, join_strings(arena, distinct(arena, notes), "; "));
}

void add_cut(Arena *arena, Strings *cuts, const char *name, const Node *value)
{
    bool can_be_named = !strchr(name, ','); /* which separates the names of -outputs */
    if (value && !value->is_const_expr && value->op != OP_INPUT && can_be_named)
        PUSH(arena, *cuts, name);
}

const char *cutting_note(Arena *arena, Strings cuts)
{
    if (!cuts.len)
        return "-list-ops shows what is supported";
    const char *flag = arena_printf(arena, "-outputs=%s", join_strings(arena, distinct(arena, cuts), ","));
    return arena_printf(arena, "compile the part of the graph before that with %s", shell_word(arena, flag));
}
