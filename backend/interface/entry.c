/* The functions that call the kernels in order, and the exported ones around them. */
#include "backend/module.h"
#include "ir/support/text.h"

/* LLVM takes time quadratic in the length of a function, so a longer list of calls is cut into parts. */
enum { MAX_CALLS = 200 };

typedef struct Caller {
    Module *m;
    Builder b;
} Caller;

static int tensor_count(const Program *p)
{
    return p->inputs.len + p->outputs.len;
}

static Buffer *tensor_at(const Program *p, int i)
{
    return i < p->inputs.len ? p->inputs.at[i] : p->outputs.at[i - p->inputs.len];
}

static Function *add_function(Module *m, Builder *b)
{
    PUSH(m->arena, m->functions, builder_finish(b));
    return b->fn;
}

/* The body and each of its parts take (weights, inputs..., outputs..., workspace, pool). */
static Caller caller_new(Module *m, const char *name)
{
    Caller c = {m, builder_new(m->arena, name)};
    builder_param(&c.b, POINTER, "weights");
    for (int i = 0; i < tensor_count(m->program); i++)
        builder_param(&c.b, POINTER, i < m->program->inputs.len ? "input" : "output");
    builder_param(&c.b, POINTER, "workspace");
    builder_param(&c.b, POINTER, "pool");
    return c;
}

static Expr *address_of(Caller *c, const Buffer *buffer)
{
    const Buffer *root = buffer_root(buffer);
    Exprs params = c->b.fn->params;
    int param = 1 + root->id; /* inputs and outputs are the first buffers */
    if (root->kind == BUFFER_CONSTANT || root->kind == BUFFER_ACTIVATION)
        param = root->kind == BUFFER_CONSTANT ? 0 : params.len - 2;
    Layout layout;
    buffer_layout(buffer, &layout);
    return ex_offset(&c->b, params.at[param], U8,
                     ix(&c->b, root->offset + layout.offset * elem_size(buffer->type.elem)));
}

static void call_checked(Builder *b, const Function *callee, Exprs args)
{
    Expr *status = st_call(b, callee, args);
    if (status)
        IF (b, ex_ne(b, status, ex_int(b, I32, STATUS_OK)))
            st_return(b, status);
}

static void call_kernel(Caller *c, const Instr *instr)
{
    Exprs args = {0};
    for (int i = 0; i < instr->operands.len; i++)
        PUSH(c->m->arena, args, address_of(c, instr->operands.at[i].buffer));
    if (args.len < instr->kernel->params.len)
        PUSH(c->m->arena, args, c->b.fn->params.at[c->b.fn->params.len - 1]);
    call_checked(&c->b, instr->kernel, args);
}

int64_t probe_offset(const Program *p)
{
    return round_up(p->workspace_size, BUFFER_ALIGNMENT);
}

static void call_probe(Caller *c, int at)
{
    Builder *b = &c->b;
    Expr *workspace = b->fn->params.at[b->fn->params.len - 2];
    st_hook(b, ex_offset(b, workspace, U8, ix(b, probe_offset(c->m->program))), ex_int(b, I32, at));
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
        depth += (kind == INSTR_IF || kind == INSTR_WHILE) - (kind == INSTR_END);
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
    if (c->m->options.probes && (instr->kind == INSTR_COMPUTE || instr->kind == INSTR_COPY))
        call_probe(c, at);
    if (instr->kind == INSTR_COMPUTE) {
        call_kernel(c, instr);
    } else if (instr->kind == INSTR_COPY) {
        const Buffer *to = instr->operands.at[0].buffer;
        st_copy(b, address_of(c, to), address_of(c, instr->operands.at[1].buffer), ix(b, type_bytes(&to->type)));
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
        Caller part = caller_new(m, arena_printf(m->arena, "%s_part_%d_%d", m->options.name, begin, stop));
        emit_statements(&part, begin, stop);
        call_checked(&c->b, add_function(m, &part.b), c->b.fn->params);
    }
    emit_statements(c, begin, end);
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

static void return_body(Module *m, Builder *b, Exprs args)
{
    if (m->options.separate_weights)
        args.at[0] = open_weights_file(b, m, args.at[0]);
    Expr *status = st_call(b, m->body, args);
    st_return(b, status ? status : ex_int(b, I32, STATUS_OK));
    add_function(m, b);
}

static void add_run(Module *m, const char *name, bool with_pool)
{
    Arena *arena = m->arena;
    const Program *p = m->program;
    Builder b = builder_new(arena, name);
    b.fn->is_exported = true;
    Map taken = {.arena = arena};
    Exprs args = {0};
    PUSH(arena, args,
         m->options.separate_weights ? typed_param(&b, &taken, "weights", "const void *") : own_weights(m, &b));
    for (int i = 0; i < tensor_count(p); i++) {
        const Buffer *tensor = tensor_at(p, i);
        const char *type =
            arena_printf(arena, "%s%s *", i < p->inputs.len ? "const " : "", elem_info(tensor->type.elem)->c_type);
        PUSH(arena, args, typed_param(&b, &taken, tensor->name, type));
    }
    PUSH(arena, args, typed_param(&b, &taken, "workspace", "void *"));
    PUSH(arena, args, with_pool ? typed_param(&b, &taken, "pool", "nncc_pool *") : null_pointer(&b));
    return_body(m, &b, args);
}

static Expr *load_pointer(Builder *b, Expr *array, int index)
{
    return ex_load(b, POINTER, array, ix(b, index), SCALAR);
}

/* Reads an nncc_call: two 32-bit words, then pointers. */
static void add_call(Module *m)
{
    enum { INPUTS, OUTPUTS, WORKSPACE, WEIGHTS, POOL, MEMBERS };
    const Program *p = m->program;
    Builder b = builder_new(m->arena, arena_printf(m->arena, "%s_call", m->options.name));
    Expr *call = builder_param(&b, POINTER, "call");
    call->c_type = "const nncc_call *";
    Expr *unversioned = ex_eq(&b, ex_load(&b, U32, call, ix(&b, 0), SCALAR), ex_int(&b, U32, 0));
    Expr *least_size = ex_int(&b, U32, 8 + MEMBERS * m->options.target->index_bits / 8);
    least_size->name = arena_printf(m->arena, "(8 + %d * sizeof(void *))", MEMBERS); /* for C, whatever its target */
    IF (&b, ex_or(&b, unversioned, ex_lt(&b, ex_load(&b, U32, call, ix(&b, 1), SCALAR), least_size)))
        st_return(&b, ex_int(&b, I32, STATUS_BAD_CALL));

    Expr *members = ex_offset(&b, call, U32, ix(&b, 2));
    Exprs args = {0};
    PUSH(m->arena, args, m->options.separate_weights ? load_pointer(&b, members, WEIGHTS) : own_weights(m, &b));
    for (int i = 0; i < p->inputs.len; i++)
        PUSH(m->arena, args, load_pointer(&b, load_pointer(&b, members, INPUTS), i));
    for (int i = 0; i < p->outputs.len; i++)
        PUSH(m->arena, args, load_pointer(&b, load_pointer(&b, members, OUTPUTS), i));
    PUSH(m->arena, args, load_pointer(&b, members, WORKSPACE));
    PUSH(m->arena, args, load_pointer(&b, members, POOL));
    return_body(m, &b, args);
}

void add_entry_points(Module *m)
{
    if (!m->options.separate_weights && m->program->weights_size)
        m->weights_symbol = arena_printf(m->arena, "%s_weights", m->options.name);
    Caller body = caller_new(m, arena_printf(m->arena, "%s_body", m->options.name));
    emit_block(&body, 0, m->program->code.len);
    m->body = add_function(m, &body.b);
    m->stamp = header_stamp(m);
    if (m->options.separate_weights || m->options.for_c_compiler)
        m->checksum = weights_checksum(m->program);
    if (m->options.separate_weights)
        PUSH(m->arena, m->functions, weights_checker(m));
    /* The header sends calls to the name with the stamp. The plain one is for dlsym and other languages. */
    for (int with_pool = 0; with_pool <= (m->options.threads > 0); with_pool++) {
        const char *name = arena_printf(m->arena, "%s_run%s", m->options.name, with_pool ? "_parallel" : "");
        add_run(m, name, with_pool);
        add_run(m, arena_printf(m->arena, "%s_%s", name, m->stamp), with_pool);
    }
    add_call(m);
}
