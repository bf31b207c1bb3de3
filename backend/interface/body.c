/* The body of a model: the functions that call its kernels in order. */
#include "backend/interface/size_code.h"

/* LLVM takes time quadratic in the length of a function, so a longer list of calls is cut into parts. */
enum { MAX_CALLS = 200 };

typedef struct Caller {
    Module *m;
    Builder b;
    SizeCode sizes; /* for the statement in hand */
    int variant;    /* whose kernels it calls */
} Caller;

Function *add_function(Module *m, Builder *b)
{
    PUSH(m->arena, m->functions, builder_finish(b));
    return b->fn;
}

/* The body and each of its parts take (weights, inputs..., outputs..., the state if there is one, workspace, pool). */
static Caller caller_new(Module *m, const char *name)
{
    Caller c = {m, builder_new(m->arena, name)};
    builder_param(&c.b, POINTER, "weights");
    for (int i = 0; i < m->program->inputs.len + m->program->outputs.len; i++)
        builder_param(&c.b, POINTER, i < m->program->inputs.len ? "input" : "output");
    if (m->program->state.count)
        builder_param(&c.b, POINTER, "state");
    builder_param(&c.b, POINTER, "workspace");
    builder_param(&c.b, POINTER, "pool");
    return c;
}

static Expr *workspace_of(const Caller *c)
{
    return c->b.fn->params.at[c->b.fn->params.len - 2];
}

static Expr *state_of(const Caller *c)
{
    return c->m->program->state.count ? c->b.fn->params.at[c->b.fn->params.len - 3] : NULL;
}

static Expr *address_of(Caller *c, const Buffer *buffer)
{
    const Buffer *root = buffer_root(buffer);
    Exprs params = c->b.fn->params;
    int param = 1 + root->id; /* inputs and outputs are the first buffers */
    if (root->kind == BUFFER_CONSTANT || root->kind == BUFFER_ACTIVATION)
        param = root->kind == BUFFER_CONSTANT ? 0 : params.len - 2;
    Expr *base = root->kind == BUFFER_STATE ? state_of(c) : params.at[param];
    Layout layout;
    buffer_layout(buffer, &layout);
    Dim offset = dim_add(root->offset, dim_mul(layout.offset, elem_size(buffer->type.elem)));
    return ex_offset(&c->b, base, U8, size_as_index(&c->sizes, offset));
}

void call_checked(Builder *b, const Function *callee, Exprs args)
{
    Expr *status = st_call(b, callee, args);
    if (status)
        IF (b, ex_ne(b, status, ex_int(b, I32, STATUS_OK)))
            st_return(b, status);
}

/* The pool, or NULL at sizes that are too small to share. */
static Expr *pool_for(Caller *c, const Instr *instr)
{
    Builder *b = &c->b;
    Expr *pool = b->fn->params.at[b->fn->params.len - 1];
    Expr *is_worth_it = size_at_most(&c->sizes, DIM(0), instr->spare_work);
    return is_worth_it->kind == EX_CONST ? pool : ex_select(b, is_worth_it, pool, ex_const(b, POINTER, (Scalar){0}));
}

/* A kernel may count on its result having elements. */
static void call_kernel(Caller *c, const Instr *instr)
{
    Exprs args = {0};
    for (int i = 0; i < instr->operands.len; i++)
        PUSH(c->m->arena, args, address_of(c, instr->operands.at[i].buffer));
    for (int i = 0; i < instr->sizes.len; i++)
        PUSH(c->m->arena, args, size_as_index(&c->sizes, instr->sizes.at[i]));
    if (args.len < instr->kernel->params.len)
        PUSH(c->m->arena, args, pool_for(c, instr));
    IF (&c->b, size_at_most(&c->sizes, DIM(1), count_of(instr->node)))
        call_checked(&c->b, instr->kernel, args);
}

static void emit_copy(Caller *c, const Instr *instr)
{
    const Buffer *to = instr->operands.at[0].buffer;
    Expr *target = address_of(c, to);
    Expr *source = address_of(c, instr->operands.at[1].buffer);
    Dim bytes = type_actual_bytes(&to->type);
    Expr *count = size_as_index(&c->sizes, bytes);
    IF (&c->b, size_at_most(&c->sizes, DIM(1), bytes)) /* an empty tensor may be a null pointer */
        st_copy(&c->b, target, source, count);
}

static void emit_size(Caller *c, const Instr *instr)
{
    const Buffer *source = instr->operands.at[0].buffer;
    Expr *value = storage_load(&c->b, source->type.elem, address_of(c, source), ix(&c->b, 0), SCALAR);
    define_symbol(&c->sizes, dim_as_symbol(instr->sizes.at[0]), ex_convert(&c->b, value, I64));
}

int64_t probe_offset(const Program *p)
{
    return round_up(p->workspace_size, BUFFER_ALIGNMENT);
}

static void call_probe(Caller *c, int at)
{
    Builder *b = &c->b;
    st_hook(b, ex_offset(b, workspace_of(c), U8, ix(b, probe_offset(c->m->program))), ex_int(b, I32, at));
}

static Expr *load_condition(Caller *c, const Instr *instr)
{
    return storage_load(&c->b, BOOL, address_of(c, instr->operands.at[0].buffer), ix(&c->b, 0), SCALAR);
}

/* The ELSE or END that closes the block after `at`. */
static int block_end(Instrs code, int at)
{
    for (int depth = 0;;) {
        InstrKind kind = code.at[++at]->kind;
        if (depth == 0 && (kind == INSTR_ELSE || kind == INSTR_END))
            return at;
        depth += instr_nesting(code.at[at]);
    }
}

static int statement_end(Instrs code, int at)
{
    if (code.at[at]->kind == INSTR_IF)
        return block_end(code, block_end(code, at)) + 1;
    return code.at[at]->kind == INSTR_WHILE ? block_end(code, at) + 1 : at + 1;
}

static void emit_block(Caller *c, int begin, int end);

static void emit_statement(Caller *c, int at)
{
    Builder *b = &c->b;
    Instrs code = c->m->program->code;
    const Instr *instr = code.at[at];
    if (instr->kind == INSTR_COMPUTE && instr->variant != c->variant)
        return;
    if (c->m->options.probes && (instr->kind == INSTR_COMPUTE || instr->kind == INSTR_COPY))
        call_probe(c, at);
    c->sizes = size_code_new(b, workspace_of(c));
    if (instr->kind == INSTR_COMPUTE) {
        call_kernel(c, instr);
    } else if (instr->kind == INSTR_COPY) {
        emit_copy(c, instr);
    } else if (instr->kind == INSTR_SIZE) {
        emit_size(c, instr);
    } else if (instr->kind == INSTR_SEED) {
        Expr *seed = ex_load(b, U64, workspace_of(c), ix(b, c->m->program->symbols.len), SCALAR);
        st_store(b, address_of(c, instr->operands.at[0].buffer), ix(b, 0), seed);
    } else if (instr->kind == INSTR_CHECK) {
        for (int i = 0; i < instr->sizes.len; i++)
            refuse_sizes_unless(b, size_at_most(&c->sizes, DIM(0), instr->sizes.at[i]));
    } else if (instr->kind == INSTR_IF) {
        int middle = block_end(code, at);
        IF (b, load_condition(c, instr)) {
            emit_block(c, at + 1, middle);
            st_else(b);
            emit_block(c, middle + 1, block_end(code, middle));
        }
    } else if (instr->kind == INSTR_WHILE) {
        Expr *going = ex_local(b, "going", load_condition(c, instr));
        WHILE (b, going) {
            emit_block(c, at + 1, block_end(code, at));
            c->sizes = size_code_new(b, workspace_of(c));
            st_set(b, going, load_condition(c, instr));
        }
    }
}

/* Where the part that starts at `begin` ends. */
static int part_end(Instrs code, int begin, int end)
{
    for (int calls = 0; begin < end && calls < MAX_CALLS;)
        for (int next = statement_end(code, begin); begin < next; begin++)
            calls += code.at[begin]->kind == INSTR_COMPUTE || code.at[begin]->kind == INSTR_COPY;
    return begin;
}

static void emit_statements(Caller *c, int begin, int end)
{
    for (int at = begin; at < end; at = statement_end(c->m->program->code, at))
        emit_statement(c, at);
}

static void emit_block(Caller *c, int begin, int end)
{
    Module *m = c->m;
    for (int stop = 0; (stop = part_end(m->program->code, begin, end)) < end; begin = stop) {
        Caller part = caller_new(m, arena_printf(m->arena, "%s_part_%d_%d", c->b.fn->name, begin, stop));
        part.variant = c->variant;
        emit_statements(&part, begin, stop);
        call_checked(&c->b, add_function(m, &part.b), c->b.fn->params);
    }
    emit_statements(c, begin, end);
}

/* A caller may leave a tensor in its home, and pass that address or NULL. */
static void copy_tensors(Caller *c, Buffers tensors)
{
    Builder *b = &c->b;
    EACH (const Buffer, tensor, tensors) {
        c->sizes = size_code_new(b, workspace_of(c));
        Expr *given = ex_let(b, address_of(c, tensor));
        Expr *home = ex_let(b, address_of(c, tensor->home));
        Expr *bytes = size_as_index(&c->sizes, type_actual_bytes(&tensor->type));
        bool is_input = tensor->kind == BUFFER_INPUT;
        IF (b, ex_and(b, ex_ne(b, given, home), ex_ne(b, given, ex_const(b, POINTER, (Scalar){0}))))
            st_copy(b, is_input ? home : given, is_input ? given : home, bytes);
    }
}

/* So that the descriptor takes the same call wherever the tensors lie. */
static const Function *add_copying_body(Module *m)
{
    Caller c = caller_new(m, arena_printf(m->arena, "%s_copying_body", m->options.name));
    copy_tensors(&c, m->program->inputs);
    call_checked(&c.b, m->kernels, c.b.fn->params);
    copy_tensors(&c, m->program->outputs);
    return add_function(m, &c.b);
}

static const Function *add_variant(Module *m, const char *name, int variant)
{
    Caller body = caller_new(m, name);
    body.variant = variant;
    body.sizes = size_code_new(&body.b, workspace_of(&body));
    open_state(m->program, &body.sizes, state_of(&body));
    emit_block(&body, 0, m->program->code.len);
    body.sizes = size_code_new(&body.b, workspace_of(&body));
    close_state(m->program, &body.sizes, state_of(&body));
    return add_function(m, &body.b);
}

static const Function *add_dispatch(Module *m, const char *name)
{
    Builder choice = builder_new(m->arena, arena_printf(m->arena, "%s_choose_cpu", m->options.name));
    st_return(&choice, ex_int(&choice, I32, 0));
    m->choice = add_function(m, &choice);

    Caller c = caller_new(m, name);
    Expr *chosen = st_call(&c.b, m->choice, (Exprs){0});
    for (int i = 0; i < target_variant_count(m->options.target); i++) {
        const Function *variant = add_variant(m, arena_printf(m->arena, "%s_for%d", name, i), i);
        IF (&c.b, ex_eq(&c.b, chosen, ex_int(&c.b, I32, i)))
            call_checked(&c.b, variant, c.b.fn->params);
    }
    return add_function(m, &c.b);
}

void add_body(Module *m)
{
    const char *name = arena_printf(m->arena, "%s_body", m->options.name);
    m->kernels = m->options.target->variants ? add_dispatch(m, name) : add_variant(m, name, 0);
    m->body = m->program->io_in_workspace ? add_copying_body(m) : m->kernels;
}
