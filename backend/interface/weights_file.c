/* The file of -weights=separate and of large generated C, and the generated code that recognises it.
 * It is little-endian 64-bit words:
 *
 *     0    "NNCCWTS\0"
 *     1    the format's version in the low half, and in the high half where the weights start, in bytes
 *     2    the size of the weights in bytes, a multiple of 8
 *     3    their checksum
 *     4-7  zero
 *
 * So a file belongs to exactly the code that would have written the same bytes. Users store these files: a change to
 * any of this, the checksum too, needs a new version. */
#include "backend/module.h"
#include "runtime/nncc_model.h"

enum { VERSION = 1, WORD = 8, HEADER_BYTES = WEIGHTS_HEADER_BYTES, HEADER_WORDS = HEADER_BYTES / WORD };

#define MAGIC UINT64_C(0x0053545743434e4e)
#define MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

typedef struct Header {
    uint64_t words[HEADER_WORDS];
} Header;

static int64_t padded_size(const Program *p)
{
    return round_up(p->weights_size, WORD);
}

int64_t weights_file_size(const Program *p)
{
    return HEADER_BYTES + padded_size(p);
}

static Header header_of(const Module *m)
{
    return (Header){{MAGIC, VERSION | (uint64_t)HEADER_BYTES << 32, (uint64_t)padded_size(m->program), m->checksum}};
}

uint64_t weights_header_word(const Module *m, int i)
{
    return header_of(m).words[i];
}

/* Every step can be undone, so a change to one word always changes the sum. */
static uint64_t mix(uint64_t sum, uint64_t word)
{
    sum = (sum ^ word) * MULTIPLIER;
    return sum ^ sum >> 32;
}

uint64_t weights_checksum(const Program *p)
{
    uint64_t sum = MAGIC;
    int64_t at = 0;
    EACH (const Buffer, constant, p->constants) {
        assert(constant->offset % WORD == 0);
        for (; at < constant->offset; at += WORD)
            sum = mix(sum, 0);
        for (int64_t end = at + type_bytes(&constant->type); at < end; at += WORD) {
            uint64_t word = 0;
            const unsigned char *bytes = constant->value.blob->data + (at - constant->offset);
            if (end - at >= WORD)
                memcpy(&word, bytes, WORD);
            else
                memcpy(&word, bytes, (size_t)(end - at));
            sum = mix(sum, word);
        }
        blob_page_out(constant->value.blob);
    }
    return sum;
}

void write_weights_file(FILE *out, const Module *m)
{
    Header header = header_of(m);
    fwrite(header.words, WORD, HEADER_WORDS, out);
    write_weights(out, m->program, WORD);
}

static Expr *word_constant(Builder *b, uint64_t value)
{
    return ex_const(b, U64, (Scalar){.u = value});
}

static void refuse_if(Builder *b, Expr *condition)
{
    IF (b, condition)
        st_return(b, ex_int(b, I32, NNCC_ERROR_WEIGHTS));
}

Expr *open_weights_file(Builder *b, const Module *m, Expr *file)
{
    refuse_if(b, ex_eq(b, file, ex_const(b, POINTER, (Scalar){0})));
    for (int i = 0; i < WEIGHTS_IDENTIFYING_WORDS; i++) {
        Expr *word = ex_load(b, U64, file, ix(b, i), SCALAR);
        refuse_if(b, ex_ne(b, word, word_constant(b, weights_header_word(m, i))));
    }
    return ex_offset(b, file, U8, ix(b, HEADER_BYTES));
}

static void mix_into(Builder *b, Expr *sum, Expr *word)
{
    Expr *mixed = ex_mul(b, ex_xor(b, sum, word), word_constant(b, MULTIPLIER));
    st_set(b, sum, ex_xor(b, mixed, ex_shr(b, mixed, 32)));
}

/* Weights in an object are not padded to a whole word, as those in a file are. */
void check_weights_sum(Builder *b, const Module *m, Expr *weights)
{
    int64_t size = m->options.separate_weights ? padded_size(m->program) : m->program->weights_size;
    Expr *sum = ex_local(b, "sum", word_constant(b, MAGIC));
    FOR (b, i, size / WORD)
        mix_into(b, sum, ex_load(b, U64, weights, i, SCALAR));
    Expr *last = word_constant(b, 0);
    for (int64_t at = size - 1; at >= size - size % WORD; at--)
        last = ex_or(b, ex_shl(b, last, 8), ex_convert(b, ex_load(b, U8, weights, ix(b, at), SCALAR), U64));
    if (size % WORD)
        mix_into(b, sum, last);
    refuse_if(b, ex_ne(b, sum, word_constant(b, m->checksum)));
}

Function *weights_checker(const Module *m)
{
    Builder b = builder_new(m->arena, arena_printf(m->arena, "%s_check_weights", m->options.name));
    b.fn->is_exported = true;
    b.fn->comment = "A run checks only how the weights begin. Call this once to check their size and every byte.";
    Expr *file = builder_param(&b, POINTER, "weights");
    file->c_type = "const void *";
    Expr *size = builder_param(&b, INDEX, "size");
    size->c_type = "size_t ";

    refuse_if(&b, ex_ne(&b, size, ix(&b, weights_file_size(m->program))));
    check_weights_sum(&b, m, open_weights_file(&b, m, file));
    return builder_finish(&b);
}
