/* Generates NAME_self_test:
 *
 *     check the sum of the weights
 *     for each trial:
 *         fill the inputs from its pattern
 *         call the model as any user of the descriptor would
 *         compare the outputs' shapes, and a sample of their elements, with tables
 *
 * Few weights show in the outputs of a few runs, which is why all of them are summed. */
#include "backend/interface/self_test.h"

#include "ir/loop/scalar.h"
#include "runtime/nncc_model.h"

/* All the scores of an ImageNet classifier. A larger output is sampled, to keep the tables small. */
enum { MAX_SAMPLES = 1024 };
/* Generated C may be compiled for any target, so there is room for the widest pointers. */
enum { WORD = 8, CALL_POINTERS = 10, CALL_BYTES = (1 + CALL_POINTERS) * WORD };

/* Offsets in the test's workspace, which starts with the model's own. Inputs come before outputs in each list. */
typedef struct Rooms {
    int64_t *tensors, *shapes;
    int64_t tensor_list, shape_list, call, state, end;
} Rooms;

static int tensor_count(const Program *p)
{
    return p->inputs.len + p->outputs.len;
}

static const Buffer *tensor_at(const Program *p, int i)
{
    return i < p->inputs.len ? p->inputs.at[i] : p->outputs.at[i - p->inputs.len];
}

static int64_t take_room(Rooms *rooms, int64_t bytes)
{
    int64_t start = rooms->end;
    rooms->end += round_up(bytes, WORD);
    return start;
}

static Rooms plan_rooms(Arena *arena, const Program *p)
{
    int count = tensor_count(p);
    Rooms rooms = {NEW_ARRAY(arena, int64_t, count), NEW_ARRAY(arena, int64_t, count)};
    take_room(&rooms, declared_workspace_size(p));
    rooms.state = take_room(&rooms, p->state_size);
    for (int i = 0; i < count; i++) {
        const Buffer *tensor = tensor_at(p, i);
        rooms.tensors[i] = tensor->home ? home_offset(tensor) : take_room(&rooms, type_bytes(&tensor->type));
        rooms.shapes[i] = take_room(&rooms, (int64_t)tensor->type.rank * WORD);
    }
    rooms.tensor_list = take_room(&rooms, (int64_t)count * WORD);
    rooms.shape_list = take_room(&rooms, (int64_t)count * WORD);
    rooms.call = take_room(&rooms, CALL_BYTES);
    return rooms;
}

int64_t self_test_workspace_size(const Program *p)
{
    Arena arena = {0};
    int64_t size = round_up(plan_rooms(&arena, p).end, BUFFER_ALIGNMENT);
    arena_free(&arena);
    return size;
}

/* Each trial starts from a reset state, which has its least length. */
static Ints input_shape(const Program *p, int input)
{
    Arena arena = {0};
    int64_t *sizes = NEW_ARRAY(&arena, int64_t, p->symbols.len);
    EACH (const Symbol, symbol, p->symbols)
        sizes[symbol->number] = symbol == p->state.length ? dim_min(symbol->value) : dim_typical(symbol->value);
    Ints shape = shape_evaluate(type_shape(&p->inputs.at[input]->type), sizes);
    arena_free(&arena);
    return shape;
}

/* An I32 from -128 to 127. In turn the patterns take all of that range, a quarter and a sixteenth, so that some leave
 * the outputs unsaturated. Every other one has no negative numbers, for models that take a root or a logarithm. */
static Expr *noise(Builder *b, Expr *position, Expr *pattern)
{
    Expr *hash = ex_add(b, ex_convert(b, position, U32), ex_shl(b, ex_convert(b, pattern, U32), 27));
    for (int i = 0; i < 2; i++) {
        hash = ex_mul(b, ex_add(b, hash, ex_int(b, U32, 1)), ex_int(b, U32, 0x9e3779b1));
        hash = ex_xor(b, hash, ex_shr(b, hash, 15));
    }
    Expr *value = ex_shr(b, ex_bitcast(b, hash, I32), 24);
    value = ex_select(b, ex_eq(b, ix_mod(b, pattern, 2), ix(b, 0)), value, ex_and(b, value, ex_int(b, I32, INT8_MAX)));
    return ex_binary(b, EX_SHR, value, ex_convert(b, ix_times(b, ix_mod(b, pattern, 3), 2), I32));
}

/* Floats lie in [-1, 1), and quantised numbers around their zero. Other integers may be indices, sizes or masks, so in
 * turn they are all 1, mixed, and all 0. */
static Expr *input_value(Builder *b, const Buffer *input, Expr *value, Expr *pattern)
{
    Elem elem = input->type.elem;
    Elem compute = elem_info(elem)->compute;
    if (is_float(elem))
        return ex_mul(b, ex_convert(b, value, compute), ex_number(b, compute, 1.0 / 128));
    if (is_byte(elem) || input->quantization.scale != 0) {
        value = elem_bits(elem) > 8 ? ex_shl(b, value, 8) : value;
        return ex_convert(b, ex_add(b, value, ex_int(b, I32, input->quantization.zero_point)), compute);
    }
    Expr *turn = ix_mod(b, pattern, 3);
    Expr *is_odd = ex_ne(b, ex_and(b, value, ex_int(b, I32, 1)), ex_int(b, I32, 0));
    Expr *is_one = ex_or(b, ex_eq(b, turn, ix(b, 0)), ex_and(b, ex_eq(b, turn, ix(b, 1)), is_odd));
    return ex_select(b, is_one, ex_int(b, compute, 1), ex_int(b, compute, 0));
}

/* fill(data, pattern) */
static Function *input_filler(Arena *arena, const char *name, const Program *p, int input)
{
    enum { INPUT_SPACING = 7919 }; /* so that two inputs of one shape differ */
    const Buffer *buffer = p->inputs.at[input];
    Builder b = builder_new(arena, name);
    Expr *data = builder_param(&b, POINTER, "data");
    Expr *pattern = ix_assume(&b, builder_param(&b, INDEX, "pattern"), PATTERNS);
    FOR (&b, i, shape_count(shape_of_ints(input_shape(p, input)))) {
        Expr *value = noise(&b, ix_plus(&b, i, (int64_t)input * INPUT_SPACING), pattern);
        storage_store(&b, buffer->type.elem, data, i, input_value(&b, buffer, value, pattern), SCALAR);
    }
    return builder_finish(&b);
}

Tensor self_test_input(Arena *arena, const Program *p, int input, int pattern)
{
    Tensor tensor = tensor_new(arena, type_new(p->inputs.at[input]->type.elem, input_shape(p, input)));
    interpret(input_filler(arena, "fill", p, input), (Scalar[]){{.pointer = tensor.blob->data}, {.i = pattern}}, NULL);
    return tensor;
}

typedef struct Tester {
    Module *m;
    Builder *b;
    Rooms rooms;
    Expr *weights, *workspace;
} Tester;

static Expr *room_at(const Tester *t, int64_t offset)
{
    return ex_offset(t->b, t->workspace, U8, ix(t->b, offset));
}

static void fail_unless(Builder *b, Expr *condition)
{
    IF (b, ex_not(b, condition))
        st_return(b, ex_int(b, I32, NNCC_ERROR_SELF_TEST));
}

/* An array of pointers to so many rooms. */
static Expr *list_rooms(const Tester *t, int64_t list, const int64_t *rooms, int first, int count)
{
    Expr *array = room_at(t, list + (int64_t)first * WORD);
    for (int i = 0; i < count; i++)
        st_store(t->b, array, ix(t->b, i), room_at(t, rooms[first + i]));
    return array;
}

/* Fills in an nncc_call. It has no pool, and two null pointers make its seed 0 whatever their width. */
static void build_call(const Tester *t)
{
    Builder *b = t->b;
    const Program *p = t->m->program;
    const Rooms *r = &t->rooms;
    for (int i = 0; i < p->inputs.len; i++) {
        Ints shape = input_shape(p, i);
        for (int axis = 0; axis < shape.len; axis++)
            st_store(b, room_at(t, r->shapes[i]), ix(b, axis), ex_int(b, I64, shape.at[axis]));
    }
    Expr *inputs = list_rooms(t, r->tensor_list, r->tensors, 0, p->inputs.len);
    Expr *outputs = list_rooms(t, r->tensor_list, r->tensors, p->inputs.len, p->outputs.len);
    Expr *input_shapes = list_rooms(t, r->shape_list, r->shapes, 0, p->inputs.len);
    Expr *output_shapes = list_rooms(t, r->shape_list, r->shapes, p->inputs.len, p->outputs.len);
    Expr *null = ex_const(b, POINTER, (Scalar){0});
    Expr *members[CALL_POINTERS] = {inputs,       outputs,       t->workspace,         t->weights, null,
                                    input_shapes, output_shapes, room_at(t, r->state), null,       null};
    st_store(b, room_at(t, r->call), ix(b, 0), ex_int(b, U32, NNCC_ABI_VERSION));
    st_store(b, room_at(t, r->call), ix(b, 1), ex_int(b, U32, CALL_BYTES));
    for (int i = 0; i < CALL_POINTERS; i++)
        st_store(b, room_at(t, r->call + WORD), ix(b, i), members[i]);
}

/* Floats are kept as the bits of a float32, which spell a NaN in any C. Wide integers keep their low half. */
static Elem table_type(Elem elem)
{
    return is_byte(elem) ? elem : I32;
}

static Expr *add_table(const Tester *t, const Tensor *value, int64_t step)
{
    Module *m = t->m;
    Elem elem = table_type(value->type.elem);
    Global *table = NEW(m->arena, Global);
    *table = (Global){arena_printf(m->arena, "%s_expected%d", m->options.name, m->tables.len),
                      arena_printf(m->arena, "const %s", elem_info(elem)->c_type), .is_array = true};
    PUSH(m->arena, m->tables, table);
    for (int64_t i = 0; i < type_max_count(&value->type); i += step) {
        Scalar element = tensor_get(value, i);
        int32_t bits = (int32_t)element.i;
        if (is_float(value->type.elem))
            memcpy(&bits, &(float){(float)element.f}, sizeof bits);
        add_integer(m, table, elem, bits);
    }
    return ex_symbol(t->b, table->name);
}

static Expr *is_close(Builder *b, Expr *actual, Expr *stored, double tolerance)
{
    bool is_real = is_float(actual->elem);
    Expr *x = actual->elem == BOOL ? ex_select(b, actual, ex_int(b, I32, 1), ex_int(b, I32, 0))
                                   : ex_convert(b, actual, is_real ? F32 : I32);
    Expr *y = is_real ? ex_bitcast(b, stored, F32) : ex_convert(b, stored, I32);
    Expr *difference = ex_sub(b, x, y);
    Expr *is_near =
        ex_and(b, ex_le(b, ex_like(b, x, -tolerance), difference), ex_le(b, difference, ex_like(b, x, tolerance)));
    return !is_real ? is_near : ex_or(b, ex_or(b, is_near, ex_eq(b, x, y)), ex_and(b, ex_ne(b, x, x), ex_ne(b, y, y)));
}

static void compare_output(const Tester *t, int output, const Expected *expected)
{
    Builder *b = t->b;
    const Type *declared = &t->m->program->outputs.at[output]->type;
    int at = t->m->program->inputs.len + output;
    for (int axis = 0; !type_is_fixed(declared) && axis < declared->rank; axis++) {
        Expr *size = ex_load(b, I64, room_at(t, t->rooms.shapes[at]), ix(b, axis), SCALAR);
        fail_unless(b, ex_eq(b, size, ex_size(b, I64, expected->value.type.dims[axis])));
    }
    int64_t count = type_max_count(&expected->value.type);
    if (count == 0)
        return;
    int64_t step = ceil_div(count, MAX_SAMPLES) | 1; /* an even one would often keep to a few channels */
    Expr *table = add_table(t, &expected->value, step);
    FOR (b, i, ceil_div(count, step)) {
        Expr *actual = storage_load(b, declared->elem, room_at(t, t->rooms.tensors[at]), ix_times(b, i, step), SCALAR);
        Expr *stored = ex_load(b, table_type(expected->value.type.elem), table, i, SCALAR);
        fail_unless(b, is_close(b, actual, stored, expected->tolerance));
    }
}

static Exprs arguments(Arena *arena, Expr *first, Expr *second)
{
    Exprs args = {0};
    PUSH(arena, args, first);
    if (second)
        PUSH(arena, args, second);
    return args;
}

static void run_trial(const Tester *t, Function *const *fillers, const Trial *trial)
{
    Module *m = t->m;
    for (int i = 0; i < m->program->inputs.len; i++)
        st_call(t->b, fillers[i], arguments(m->arena, room_at(t, t->rooms.tensors[i]), ix(t->b, trial->pattern)));
    if (t->m->reset)
        st_call(t->b, t->m->reset, arguments(t->m->arena, room_at(t, t->rooms.state), NULL));
    call_checked(t->b, m->call, arguments(m->arena, room_at(t, t->rooms.call), NULL));
    for (int i = 0; i < m->program->outputs.len; i++)
        compare_output(t, i, &trial->outputs[i]);
}

void add_self_test(Module *m, Trials trials)
{
    const Program *p = m->program;
    Function **fillers = NEW_ARRAY(m->arena, Function *, p->inputs.len);
    for (int i = 0; i < p->inputs.len; i++) {
        fillers[i] = input_filler(m->arena, arena_printf(m->arena, "%s_fill%d", m->options.name, i), p, i);
        PUSH(m->arena, m->functions, fillers[i]);
    }
    Builder b = builder_new(m->arena, arena_printf(m->arena, "%s_self_test", m->options.name));
    b.fn->is_exported = true;
    b.fn->comment = "Checks the weights, and that a few runs give here what they gave while the model was compiled.";
    Tester t = {m, &b, plan_rooms(m->arena, p), ex_const(&b, POINTER, (Scalar){0})};
    if (m->options.separate_weights) {
        t.weights = builder_param(&b, POINTER, "weights");
        t.weights->c_type = "const void *";
    }
    t.workspace = builder_param(&b, POINTER, "workspace");
    t.workspace->c_type = "void *";

    if (m->options.separate_weights)
        check_weights_sum(&b, m, open_weights_file(&b, m, t.weights));
    else if (m->weights_symbol)
        check_weights_sum(&b, m, ex_symbol(&b, m->weights_symbol));
    build_call(&t);
    for (int i = 0; i < trials.len; i++)
        run_trial(&t, fillers, &trials.at[i]);
    st_return(&b, ex_int(&b, I32, STATUS_OK));
    add_function(m, &b);
}
