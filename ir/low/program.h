/* The low-level IR, after Glow's: a list of instructions over named buffers.
 *
 * Lowering leaves out the instructions that manage memory. passes/ adds them once buffers have been shared and the
 * back end has asked for its scratch. */
#ifndef NNCC_IR_LOW_PROGRAM_H
#define NNCC_IR_LOW_PROGRAM_H

#include "ir/kernel/kernel.h"
#include "ir/support/map.h"

enum { BUFFER_ALIGNMENT = 64 };

/* The part of an operand's memory that the result of the same kernel may take. */
typedef struct Overlap {
    struct Buffer *operand; /* NULL if there is none */
    int64_t lead;           /* the result starts at least so many bytes before the operand */
    bool is_in_place;       /* it starts just where the operand does, instead */
} Overlap;

typedef struct Buffer {
    enum { BUFFER_CONSTANT, BUFFER_INPUT, BUFFER_OUTPUT, BUFFER_STATE, BUFFER_ACTIVATION, BUFFER_VIEW } kind;
    int id;
    const char *name;       /* mangled and unique */
    const char *model_name; /* of an input or an output, as the model spells it */
    Type type;
    Quantization quantization; /* where it is known */
    Strings labels;            /* of an output, if any: what its integers index, or the names of its float columns */
    Tensor value;              /* BUFFER_CONSTANT, which owns the blob */
    struct Buffer *base;       /* BUFFER_VIEW: what it lies in, perhaps another view */
    Shape offsets;  /* BUFFER_VIEW: its corner, if it is a box in the base; empty if it is all of it, reshaped */
    int64_t offset; /* in bytes, in the workspace, in the state or among the weights */

    struct Buffer *home; /* of an input or an output that lies in the workspace: what the code uses in its place */
    Overlap overlap;     /* BUFFER_ACTIVATION */
} Buffer;

typedef LIST(Buffer *) Buffers;

static inline bool labels_are_indexed(const Buffer *output)
{
    return output->labels.len && output->type.elem == I64;
}

typedef enum Access { ACCESS_IN = 1, ACCESS_OUT = 2, ACCESS_INOUT = 3 } Access;

typedef struct Use {
    Buffer *buffer;
    Access access;
} Use;

typedef enum InstrKind {
    INSTR_COMPUTE, /* the result, then the node's operands; after planning, one operand per parameter of the kernel */
    INSTR_COPY,    /* to, from; both dense */
    INSTR_ALLOC,   /* defines `buffer` */
    INSTR_VIEW,    /* defines `buffer` over its one operand */
    INSTR_DEALLOC,
    INSTR_SIZE, /* gives the symbol in `sizes` the value of its operand, or fails the run if that is out of its range */
    INSTR_CHECK, /* fails the run if one of `sizes` is negative */
    INSTR_SEED,  /* gives its operand the seed of the run */
    INSTR_IF,    /* on its operand, one bool */
    INSTR_ELSE,
    INSTR_WHILE, /* reads its operand before each iteration */
    INSTR_END,
    INSTR_INPUTS, /* these two do nothing, but mark where the caller has written the homes, and reads them */
    INSTR_OUTPUTS,
} InstrKind;

typedef struct Instr {
    InstrKind kind;
    const char *name;
    LIST(Use) operands;
    Buffer *buffer;
    Dims sizes;             /* of INSTR_COMPUTE: what its kernel takes after the operands */
    Dim spare_work;         /* where this is negative, the kernel is not worth waking threads for */
    const Node *node;       /* INSTR_COMPUTE */
    const Function *kernel; /* set by the back end, with a few words on its algorithm */
    const char *plan;
    int variant;     /* with several processors: the one that runs it. The others have a twin beside it */
    Overlap overlap; /* what the kernel allows, if nothing else needs the operand */
} Instr;

typedef LIST(Instr *) Instrs;

typedef struct Program {
    Arena *arena;
    const char *name;
    Map names;
    Buffers buffers; /* by id; some may no longer be used */
    Buffers inputs, outputs;
    Symbols symbols; /* the sizes that vary. The workspace starts with the value of each, as an I64 */
    bool takes_seed; /* which follows them there */
    State state;
    Buffers rooms;      /* one for each of its tensors */
    int64_t state_size; /* 0 without a state */
    Instrs code;
    Elem weight_elem;        /* as in the graph */
    bool needs_fast_kernels; /* at -Os too, because with them its workspace is smaller */
    bool io_in_workspace;
    /* Set with the offsets. */
    Buffers constants; /* those in use */
    int64_t workspace_size, weights_size;
} Program;

/* 1 if it opens a branch or a loop, -1 if it closes one, and else 0. */
static inline int instr_nesting(const Instr *instr)
{
    return (instr->kind == INSTR_IF || instr->kind == INSTR_WHILE) - (instr->kind == INSTR_END);
}

Program *program_new(Arena *arena, const char *name);
/* Of its inputs and outputs; sizes may still vary inside it. */
bool program_has_fixed_shapes(const Program *p);
/* The room that the symbols and the seed take at the start of the workspace. */
int64_t program_symbol_bytes(const Program *p);
/* The first input that has just this symbol as the size of an axis, and that axis; -1 for a computed one. */
int program_find_symbol(const Program *p, const Symbol *symbol, int *axis);
Buffer *program_buffer(Program *p, int kind, const char *name, Type type);
Buffer *program_constant(Program *p, const char *name, Tensor value);
int64_t constant_bytes(const Program *p); /* of all its constant buffers */
Instr *instr_new(Program *p, InstrKind kind, const char *name);
void instr_use(Program *p, Instr *instr, Buffer *buffer, Access access);

/* The buffer that owns a view's memory, and where the view's elements lie in it. */
Buffer *buffer_root(const Buffer *buffer);
/* Where an input or an output that has a home lies in the workspace. */
int64_t home_offset(const Buffer *tensor);
/* Fails for a box in a reshape of a box, if strides cannot express that. */
bool buffer_layout(const Buffer *buffer, Layout *layout);
/* The kernel of a compute instruction that has not been planned, or NULL if its layouts cannot be expressed. */
Kernel *instr_open_kernel(Arena *arena, const Instr *instr);

/* liveness.c. The first and last instruction, in one block, between which a buffer or a view of it is in use. */
typedef struct Lifetime {
    int first, last; /* both -1 if it is never used */
} Lifetime;

Lifetime *program_lifetimes(Arena *arena, const Program *p); /* by buffer id */

/* print.c */
void program_print(FILE *out, const Program *p);
/* Glow's name for an instruction. */
const char *instr_kind_name(const Instr *instr);
/* verify.c */
bool program_verify(const Program *p, Error *err);

#endif
