/* For -io=workspace: gives each input and output a home among the activations, where it shares memory as any other.
 * The inputs are all there before the first kernel, and the outputs all stay past the last. */
#include "passes/passes.h"

static Instr *give_homes(Program *p, Buffers tensors, InstrKind kind, Access access)
{
    Instr *instr = instr_new(p, kind, kind == INSTR_INPUTS ? "inputs" : "outputs");
    EACH (Buffer, tensor, tensors) {
        const char *name = arena_printf(p->arena, "%s_home", tensor->name);
        tensor->home = program_buffer(p, BUFFER_ACTIVATION, name, tensor->type);
        tensor->home->quantization = tensor->quantization;
        instr_use(p, instr, tensor->home, access);
    }
    return instr;
}

static Buffer *at_home(Buffer *buffer)
{
    return buffer && buffer->home ? buffer->home : buffer;
}

void move_io_to_workspace(Program *p)
{
    if (!p->io_in_workspace)
        return;
    Instr *first = give_homes(p, p->inputs, INSTR_INPUTS, ACCESS_OUT);
    Instr *last = give_homes(p, p->outputs, INSTR_OUTPUTS, ACCESS_IN);
    EACH (Buffer, buffer, p->buffers)
        buffer->base = at_home(buffer->base);
    Instrs code = p->code;
    p->code = (Instrs){0};
    PUSH(p->arena, p->code, first);
    EACH (Instr, instr, code) {
        for (int i = 0; i < instr->operands.len; i++)
            instr->operands.at[i].buffer = at_home(instr->operands.at[i].buffer);
        PUSH(p->arena, p->code, instr);
    }
    PUSH(p->arena, p->code, last);
}
