/* The code around a state: what a run does with it first and last, and NAME_reset, NAME_state_length and NAME_truncate.
 *
 * A state starts with I64 words: its length if it grows, and then one for each pinned size. That is 0 after a reset,
 * and one more than the size once a run has had it. The tensors follow. */
#include "backend/interface/size_code.h"

static Expr *load_word(Builder *b, Expr *state, int word)
{
    return ex_load(b, I64, state, ix(b, word), SCALAR);
}

static int pinned_word(const Program *p, int i)
{
    return (p->state.length != NULL) + i;
}

static Expr *pinned_value(SizeCode *code, const Symbol *symbol)
{
    return size_value(code, dim_add(symbol->value, 1));
}

void read_state_length(const Program *p, SizeCode *code, Expr *state)
{
    if (p->state.length)
        define_symbol(code, p->state.length, load_word(code->b, state, 0));
}

void open_state(const Program *p, SizeCode *code, Expr *state)
{
    Builder *b = code->b;
    read_state_length(p, code, state);
    for (int i = 0; i < p->state.pinned.len; i++) {
        Expr *word = load_word(b, state, pinned_word(p, i));
        Expr *is_same = ex_eq(b, word, pinned_value(code, p->state.pinned.at[i]));
        refuse_sizes_unless(b, ex_or(b, is_same, ex_eq(b, word, ex_int(b, I64, 0))));
    }
}

void close_state(const Program *p, SizeCode *code, Expr *state)
{
    Builder *b = code->b;
    if (p->state.length)
        st_store(b, state, ix(b, 0), size_value(code, p->state.next_length));
    for (int i = 0; i < p->state.pinned.len; i++)
        st_store(b, state, ix(b, pinned_word(p, i)), pinned_value(code, p->state.pinned.at[i]));
}

static Builder exported_function(const Module *m, const char *name, const char *comment)
{
    Builder b = builder_new(m->arena, arena_printf(m->arena, "%s_%s", m->options.name, name));
    b.fn->is_exported = true;
    b.fn->comment = comment;
    return b;
}

static Expr *state_param(Builder *b, const char *c_type)
{
    Expr *state = builder_param(b, POINTER, "state");
    state->c_type = c_type;
    return state;
}

/* Nothing past the length is ever read, so the pages of a cache stay untouched until it grows into them. */
static const Function *add_reset(Module *m)
{
    const Program *p = m->program;
    Builder b = exported_function(m, "reset", "Makes a state ready for its first run.");
    Expr *state = state_param(&b, "void *");
    int64_t least = p->state.length ? dim_min(p->state.length->value) : 0;
    for (int word = 0; word < pinned_word(p, p->state.pinned.len); word++)
        st_store(&b, state, ix(&b, word), ex_int(&b, I64, word == 0 ? least : 0));
    for (int i = 0; i < p->state.count; i++) {
        const Buffer *room = p->rooms.at[i];
        Elem elem = room->type.elem;
        Expr *first = ex_offset(&b, state, U8, ix(&b, room->offset));
        Expr *zero = ex_number(&b, elem_info(elem)->compute, room->quantization.zero_point);
        FOR (&b, at, p->state.tensors[i].axis >= 0 && least == 0 ? 0 : type_max_count(&room->type))
            storage_store(&b, elem, first, at, zero, SCALAR);
    }
    return add_function(m, &b);
}

static const Function *add_state_length(Module *m)
{
    Builder b = exported_function(m, "state_length", "How many positions the state holds.");
    st_return(&b, load_word(&b, state_param(&b, "const void *"), 0));
    return add_function(m, &b);
}

static const Function *add_truncate(Module *m)
{
    Builder b = exported_function(m, "truncate", "Forgets the positions from `length` on. It cannot add any.");
    Expr *state = state_param(&b, "void *");
    Expr *length = builder_param(&b, I64, "length");
    length->c_type = "int64_t ";
    refuse_sizes_unless(&b, ex_le(&b, ex_int(&b, I64, dim_min(m->program->state.length->value)), length));
    refuse_sizes_unless(&b, ex_le(&b, length, load_word(&b, state, 0)));
    st_store(&b, state, ix(&b, 0), length);
    return add_function(m, &b);
}

void add_state_functions(Module *m)
{
    if (m->program->state.count)
        m->reset = add_reset(m);
    if (m->program->state.length) {
        m->state_length = add_state_length(m);
        m->truncate = add_truncate(m);
    }
}
