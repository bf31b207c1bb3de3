/* The exported functions: NAME_run and the descriptor's NAME_call. Each takes in the sizes, calls the body, and gives
 * out the shapes. */
#include "backend/interface/size_code.h"
#include "ir/support/text.h"

static int tensor_count(const Program *p)
{
    return p->inputs.len + p->outputs.len;
}

static Buffer *tensor_at(const Program *p, int i)
{
    return i < p->inputs.len ? p->inputs.at[i] : p->outputs.at[i - p->inputs.len];
}

Symbols caller_sizes(Arena *arena, const Program *p)
{
    Symbols given = {0};
    EACH (Symbol, symbol, p->symbols)
        if (!symbol->is_computed && symbol != p->state.length)
            PUSH(arena, given, symbol);
    return given;
}

static Expr *typed_param(Builder *b, Map *taken, const char *name, const char *c_type)
{
    Expr *param = builder_param(b, POINTER, unique_name(taken, name));
    param->c_type = c_type;
    return param;
}

static Expr *null_pointer(Builder *b)
{
    return ex_const(b, POINTER, (Scalar){0});
}

static Expr *own_weights(const Module *m, Builder *b)
{
    return m->weights_symbol ? ex_symbol(b, m->weights_symbol) : null_pointer(b);
}

/* What an exported function has been given. */
typedef struct Entry {
    Module *m;
    Builder *b;
    Expr *weights, *workspace, *pool;
    Expr *seed;    /* NULL unless the model takes one */
    Expr *state;   /* NULL unless the model has one */
    Exprs tensors; /* the inputs, then the outputs */
} Entry;

static void call_body(const Entry *e, const Function *body)
{
    Module *m = e->m;
    Exprs args = {0};
    PUSH(m->arena, args, m->options.separate_weights ? open_weights_file(e->b, m, e->weights) : own_weights(m, e->b));
    EACH (Expr, tensor, e->tensors)
        PUSH(m->arena, args, tensor);
    if (e->state)
        PUSH(m->arena, args, e->state);
    PUSH(m->arena, args, e->workspace);
    PUSH(m->arena, args, e->pool);
    if (e->seed)
        st_store(e->b, e->workspace, ix(e->b, m->program->symbols.len), e->seed);
    call_checked(e->b, body, args);
}

static void finish_entry(const Entry *e)
{
    st_return(e->b, ex_int(e->b, I32, STATUS_OK));
    add_function(e->m, e->b);
}

static Expr *is_given(Builder *b, Expr *pointer)
{
    return ex_ne(b, pointer, null_pointer(b));
}

static void store_shape(const Entry *e, const Buffer *output, Expr *shape)
{
    SizeCode sizes = size_code_new(e->b, e->workspace);
    IF (e->b, is_given(e->b, shape))
        for (int axis = 0; axis < output->type.rank; axis++)
            st_store(e->b, shape, ix(e->b, axis), size_value(&sizes, output->type.dims[axis]));
}

/* The struct has a member for each symbol that an input names, in order. */
static void read_sizes_struct(const Entry *e, Expr *given)
{
    SizeCode sizes = size_code_new(e->b, e->workspace);
    Symbols symbols = caller_sizes(e->m->arena, e->m->program);
    for (int i = 0; i < symbols.len; i++)
        define_symbol(&sizes, symbols.at[i], ex_load(e->b, I64, given, ix(e->b, i), SCALAR));
}

static void add_run(Module *m, const char *name, bool with_pool)
{
    Arena *arena = m->arena;
    const Program *p = m->program;
    Builder b = builder_new(arena, name);
    b.fn->is_exported = true;
    Map taken = {.arena = arena};
    Entry e = {m, &b};
    e.weights = m->options.separate_weights ? typed_param(&b, &taken, "weights", "const void *") : NULL;
    const char *sizes_type = arena_printf(arena, "const %s_sizes *", m->options.name);
    Expr *sizes = caller_sizes(arena, p).len ? typed_param(&b, &taken, "sizes", sizes_type) : NULL;
    Expr **shapes = NEW_ARRAY(arena, Expr *, tensor_count(p));
    for (int i = 0; i < tensor_count(p); i++) {
        const Buffer *tensor = tensor_at(p, i);
        const char *type =
            arena_printf(arena, "%s%s *", i < p->inputs.len ? "const " : "", elem_info(tensor->type.elem)->c_type);
        PUSH(arena, e.tensors, tensor->home ? null_pointer(&b) : typed_param(&b, &taken, tensor->name, type));
        if (i < p->inputs.len || type_is_fixed(&tensor->type))
            continue;
        shapes[i] = typed_param(&b, &taken, arena_printf(arena, "%s_shape", tensor->name), "int64_t *");
        shapes[i]->array_length = tensor->type.rank;
    }
    if (p->takes_seed) {
        e.seed = builder_param(&b, U64, unique_name(&taken, "seed"));
        e.seed->c_type = "uint64_t ";
    }
    e.state = p->state.count ? typed_param(&b, &taken, "state", "void *") : NULL;
    e.workspace = typed_param(&b, &taken, "workspace", "void *");
    e.pool = with_pool ? typed_param(&b, &taken, "pool", "nncc_pool *") : null_pointer(&b);

    read_sizes_struct(&e, sizes);
    call_body(&e, m->kernels);
    for (int i = 0; i < tensor_count(p); i++)
        if (shapes[i])
            store_shape(&e, tensor_at(p, i), shapes[i]);
    finish_entry(&e);
}

/* An nncc_call is two 32-bit words, and then these pointers. Callers from before the shapes leave those out. */
typedef enum CallMember { INPUTS, OUTPUTS, WORKSPACE, WEIGHTS, POOL, INPUT_SHAPES, OUTPUT_SHAPES, STATE } CallMember;

static Expr *load_pointer(Builder *b, Expr *array, int index)
{
    return ex_load(b, POINTER, array, ix(b, index), SCALAR);
}

static Expr *load_member(Builder *b, Expr *call, CallMember member)
{
    return load_pointer(b, ex_offset(b, call, U32, ix(b, 2)), (int)member);
}

static Expr *has_member(const Entry *e, Expr *call, CallMember member)
{
    int count = (int)member + 1;
    Expr *size = ex_int(e->b, U32, 8 + count * e->m->options.target->index_bits / 8);
    size->name = arena_printf(e->m->arena, "(8 + %d * sizeof(void *))", count); /* for C, whatever its target */
    return ex_le(e->b, size, ex_load(e->b, U32, call, ix(e->b, 1), SCALAR));
}

static Expr *load_optional_member(const Entry *e, Expr *call, CallMember member)
{
    Expr *pointer = ex_local(e->b, "shapes", null_pointer(e->b));
    IF (e->b, has_member(e, call, member))
        st_set(e->b, pointer, load_member(e->b, call, member));
    return pointer;
}

static void refuse_call_unless(Builder *b, Expr *condition)
{
    IF (b, ex_not(b, condition))
        st_return(b, ex_int(b, I32, STATUS_BAD_CALL));
}

/* It follows the two words and the eight pointers. */
static Expr *load_seed(const Entry *e, Expr *call)
{
    Builder *b = e->b;
    int pointer_size = e->m->options.target->index_bits / 8;
    Expr *end = ex_int(b, U32, 16 + 8 * pointer_size);
    end->name = "(16 + 8 * sizeof(void *))";
    refuse_call_unless(b, ex_le(b, end, ex_load(b, U32, call, ix(b, 1), SCALAR)));
    Expr *place = ex_int(b, INDEX, 1 + pointer_size);
    place->name = "(1 + sizeof(void *))";
    return ex_load(b, U64, call, place, SCALAR);
}

/* Each symbol comes from the first axis that has it. Then every shape that is given must be what follows from them. */
static void read_input_shapes(const Entry *e, Expr *shapes)
{
    Builder *b = e->b;
    const Program *p = e->m->program;
    for (int i = 0; i < p->inputs.len; i++) {
        if (type_is_fixed(&p->inputs.at[i]->type))
            continue;
        refuse_call_unless(b, is_given(b, shapes));
        refuse_call_unless(b, is_given(b, load_pointer(b, shapes, i)));
    }
    SizeCode sizes = size_code_new(b, e->workspace);
    read_state_length(p, &sizes, e->state);
    Symbols symbols = caller_sizes(e->m->arena, p);
    EACH (const Symbol, symbol, symbols) {
        int axis = 0;
        Expr *shape = load_pointer(b, shapes, program_find_symbol(p, symbol, &axis));
        define_symbol(&sizes, symbol, ex_load(b, I64, shape, ix(b, axis), SCALAR));
    }
    IF (b, is_given(b, shapes)) {
        for (int i = 0; i < p->inputs.len; i++) {
            const Type *type = &p->inputs.at[i]->type;
            Expr *shape = load_pointer(b, shapes, i);
            sizes = size_code_new(b, e->workspace);
            IF (b, is_given(b, shape)) {
                for (int axis = 0; axis < type->rank; axis++) {
                    Expr *given = ex_load(b, I64, shape, ix(b, axis), SCALAR);
                    refuse_sizes_unless(b, ex_eq(b, given, size_value(&sizes, type->dims[axis])));
                }
            }
        }
    }
}

static void add_call(Module *m)
{
    const Program *p = m->program;
    Builder b = builder_new(m->arena, arena_printf(m->arena, "%s_call", m->options.name));
    Entry e = {m, &b};
    Expr *call = builder_param(&b, POINTER, "call");
    call->c_type = "const nncc_call *";
    refuse_call_unless(&b, ex_ne(&b, ex_load(&b, U32, call, ix(&b, 0), SCALAR), ex_int(&b, U32, 0)));
    refuse_call_unless(&b, has_member(&e, call, POOL));

    e.weights = m->options.separate_weights ? load_member(&b, call, WEIGHTS) : NULL;
    for (int i = 0; i < p->inputs.len; i++)
        PUSH(m->arena, e.tensors, load_pointer(&b, load_member(&b, call, INPUTS), i));
    for (int i = 0; i < p->outputs.len; i++)
        PUSH(m->arena, e.tensors, load_pointer(&b, load_member(&b, call, OUTPUTS), i));
    e.workspace = load_member(&b, call, WORKSPACE);
    e.pool = load_member(&b, call, POOL);
    e.seed = p->takes_seed ? load_seed(&e, call) : NULL;
    if (p->state.count) {
        refuse_call_unless(&b, has_member(&e, call, STATE));
        e.state = load_member(&b, call, STATE);
        refuse_call_unless(&b, is_given(&b, e.state));
    }

    read_input_shapes(&e, load_optional_member(&e, call, INPUT_SHAPES));
    call_body(&e, m->body);
    Expr *shapes = load_optional_member(&e, call, OUTPUT_SHAPES);
    IF (&b, is_given(&b, shapes))
        for (int i = 0; i < p->outputs.len; i++)
            store_shape(&e, p->outputs.at[i], load_pointer(&b, shapes, i));
    finish_entry(&e);
}

void add_entry_points(Module *m)
{
    if (!m->options.separate_weights && m->program->weights_size)
        m->weights_symbol = arena_printf(m->arena, "%s_weights", m->options.name);
    add_body(m);
    m->stamp = header_stamp(m);
    if (m->options.separate_weights || m->options.for_c_compiler || m->options.self_test)
        m->checksum = weights_checksum(m->program);
    if (m->options.separate_weights)
        PUSH(m->arena, m->functions, weights_checker(m));
    /* The header sends calls to the name with the stamp. The plain one is for dlsym and other languages. */
    for (int with_pool = 0; with_pool <= (m->options.threads > 0); with_pool++) {
        const char *name = arena_printf(m->arena, "%s_run%s", m->options.name, with_pool ? "_parallel" : "");
        add_run(m, name, with_pool);
        add_run(m, arena_printf(m->arena, "%s_%s", name, m->stamp), with_pool);
    }
    add_state_functions(m);
    add_call(m);
    m->call = m->functions.at[m->functions.len - 1];
}
