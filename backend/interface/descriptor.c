/* NAME_model and what it points to. The fields follow the structs of runtime/nncc_model.h. */
#include "backend/module.h"
#include "runtime/nncc_model.h"

Global *add_global(Module *m, const char *name, const char *c_type, bool is_array)
{
    Global *global = NEW(m->arena, Global);
    *global = (Global){arena_printf(m->arena, "%s_%s", m->options.name, name), c_type, .is_array = is_array};
    PUSH(m->arena, m->globals, global);
    return global;
}

void add_integer(Module *m, Global *global, Elem elem, int64_t value)
{
    PUSH(m->arena, global->fields, (Field){.kind = FIELD_NUMBER, .elem = elem, .number = {.i = value}});
}

void add_pointer(Module *m, Global *global, int kind, const char *text)
{
    PUSH(m->arena, global->fields, (Field){.kind = kind, .elem = POINTER, .text = text});
}

static const char *describe_shape(Module *m, const char *name, const Buffer *tensor, Ints sizes)
{
    if (!sizes.len)
        return NULL;
    Global *shape = add_global(m, arena_printf(m->arena, "%s%d", name, tensor->id), "const int64_t", true);
    for (int axis = 0; axis < sizes.len; axis++)
        add_integer(m, shape, I64, sizes.at[axis]);
    return shape->name;
}

static const char *describe_tensor(Module *m, const Buffer *tensor)
{
    const Type *type = &tensor->type;
    const char *shape = describe_shape(m, "shape", tensor, shape_max(type_shape(type)));
    const char *least =
        type_is_fixed(type) ? shape : describe_shape(m, "min_shape", tensor, shape_min(type_shape(type)));

    Global *record = add_global(m, arena_printf(m->arena, "tensor%d", tensor->id), "const nncc_tensor", false);
    add_pointer(m, record, FIELD_STRING, tensor->model_name);
    add_pointer(m, record, FIELD_ADDRESS, shape);
    add_integer(m, record, INDEX, type_bytes(type));
    add_integer(m, record, I32, type->rank);
    add_integer(m, record, I32, elem_info(type->elem)->onnx);
    PUSH(m->arena, record->fields,
         (Field){.kind = FIELD_NUMBER, .elem = F32, .number = {.f = tensor->quantization.scale}});
    add_integer(m, record, I32, tensor->quantization.zero_point);
    add_pointer(m, record, FIELD_ADDRESS, least);
    return record->name;
}

static const char *describe_tensors(Module *m, const char *name, Buffers tensors)
{
    Strings records = {0};
    EACH (const Buffer, tensor, tensors)
        PUSH(m->arena, records, describe_tensor(m, tensor));
    if (!records.len)
        return NULL;
    Global *list = add_global(m, name, "const nncc_tensor *const", true);
    EACH (const char, record, records)
        add_pointer(m, list, FIELD_ADDRESS, record);
    return list->name;
}

/* Of nncc_model on the target: two words, six pointers and sizes, three more words and six more pointers and sizes. */
static int64_t model_size(const Target *target)
{
    int64_t pointer = target->index_bits / 8;
    return round_up(8 + 6 * pointer + 12, pointer) + 6 * pointer;
}

void add_descriptor(Module *m)
{
    const Program *p = m->program;
    const char *inputs = describe_tensors(m, "inputs", p->inputs);
    const char *outputs = describe_tensors(m, "outputs", p->outputs);
    const char *cpu_needs = add_cpu_needs(m);
    Global *model = add_global(m, "model", "const nncc_model", false);
    model->is_exported = true;
    add_integer(m, model, U32, NNCC_ABI_VERSION);
    add_integer(m, model, U32, model_size(m->options.target));
    model->fields.at[1].c_text = "sizeof(nncc_model)";
    add_pointer(m, model, FIELD_STRING, m->options.name);
    add_pointer(m, model, FIELD_ADDRESS, arena_printf(m->arena, "%s_call", m->options.name));
    add_pointer(m, model, FIELD_ADDRESS, inputs);
    add_pointer(m, model, FIELD_ADDRESS, outputs);
    add_integer(m, model, INDEX, declared_workspace_size(p));
    add_integer(m, model, INDEX, m->options.separate_weights ? weights_file_size(p) : 0);
    add_integer(m, model, I32, p->inputs.len);
    add_integer(m, model, I32, p->outputs.len);
    add_integer(m, model, I32, max_i64(m->options.threads, 1));
    add_pointer(m, model, FIELD_ADDRESS, cpu_needs);
    add_pointer(m, model, FIELD_ADDRESS,
                m->options.separate_weights ? arena_printf(m->arena, "%s_check_weights", m->options.name) : NULL);
    add_integer(m, model, INDEX, p->state_size);
    const Function *functions[] = {m->reset, m->state_length, m->truncate};
    for (int i = 0; i < COUNT_OF(functions); i++)
        add_pointer(m, model, FIELD_ADDRESS, functions[i] ? functions[i]->name : NULL);
}
