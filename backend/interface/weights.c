/* The bytes of the weights. They are written piece by piece, so that no second copy of them is ever held. */
#include "backend/module.h"

void write_weights(FILE *out, const Program *p, int padding)
{
    int64_t at = 0;
    EACH (const Buffer, constant, p->constants) {
        for (; at < constant->offset; at++)
            fputc(0, out);
        fwrite(constant->value.blob->data, 1, (size_t)type_bytes(&constant->type), out);
        blob_page_out(constant->value.blob);
        at += type_bytes(&constant->type);
    }
    for (; at % padding; at++)
        fputc(0, out);
}

Blob *join_weights(Arena *arena, const Program *p)
{
    Blob *all = blob_new(arena, (size_t)p->weights_size);
    EACH (const Buffer, constant, p->constants)
        memcpy(all->data + constant->offset, constant->value.blob->data, (size_t)type_bytes(&constant->type));
    return all;
}

bool weights_out_of_reach(const Module *m)
{
    const int64_t rest_of_program = INT64_C(1) << 26;
    return m->weights_symbol && m->program->weights_size > INT32_MAX - rest_of_program;
}
