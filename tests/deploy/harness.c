/* Runs many models in one program, on any target, and prints each output as a line of hexadecimal.
 * cases.h includes their headers, and lists each descriptor with its inputs and their shapes. */
#include "cases.h"

#if defined(__wasm__)
__attribute__((import_name("put"))) void put(int c);
#define MAIN __attribute__((export_name("run"))) int run
#elif defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
#include "board.h"
#define put(c) print((char[]){(char)(c), '\0'})
#define MAIN int main
#elif __STDC_HOSTED__
#include <stdio.h>
#define put putchar
#define MAIN int main
#else
/* Linux without a C library, for the targets that Debian has none for. */
static void call_system(int is_exit, long first, const void *second, long third)
{
#ifdef __i386__
    long number = is_exit ? 1 : 4;
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second), "d"(third) : "memory");
#else
    register long a0 __asm__("a0") = first, a1 __asm__("a1") = (long)second, a2 __asm__("a2") = third;
    register long a7 __asm__("a7") = is_exit ? 93 : 64;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
#endif
}

void *memcpy(void *to, const void *from, size_t size)
{
    while (size--)
        ((volatile char *)to)[size] = ((const char *)from)[size];
    return to;
}

#define put(c) call_system(0, 1, &(char){(char)(c)}, 1)
#define MAIN static int run
static int run(void);

void _start(void)
{
    call_system(1, run(), 0, 0);
}
#endif

enum { MEMORY = 1 << 20, MAX_OUTPUTS = 32, MAX_RANK = 8 };

static unsigned char *take(unsigned char **next, size_t size)
{
    unsigned char *start = *next + -(uintptr_t)*next % 64;
    *next = start + size;
    for (size_t i = 0; i < size; i++)
        ((volatile unsigned char *)start)[i] = 0xff;
    return start;
}

/* The descriptor has the bytes at the greatest shape. */
static size_t actual_bytes(const nncc_tensor *tensor, const int64_t *shape)
{
    size_t bytes = tensor->bytes;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (shape[axis] != tensor->shape[axis])
            bytes = bytes / (size_t)tensor->shape[axis] * (size_t)shape[axis];
    return bytes;
}

MAIN(void)
{
    static unsigned char memory[MEMORY];
    static void *outputs[MAX_OUTPUTS];
    static int64_t sizes[MAX_OUTPUTS][MAX_RANK], *shapes[MAX_OUTPUTS];
    static nncc_call call = {
        .version = NNCC_ABI_VERSION, .size = sizeof call, .outputs = outputs, .output_shapes = shapes};
#ifdef THREADS
    call.pool = nncc_pool_create(THREADS);
    if (!call.pool)
        return 2;
#endif
    for (size_t at = 0; at < sizeof cases / sizeof *cases; at++) {
        const nncc_model *model = cases[at].model;
        unsigned char *next = memory;
        call.inputs = cases[at].inputs;
        call.input_shapes = cases[at].shapes;
        call.workspace = take(&next, model->workspace_size);
        for (int i = 0; i < model->output_count; i++) {
            outputs[i] = take(&next, model->outputs[i]->bytes);
            shapes[i] = sizes[i];
        }
        if (model->size != sizeof *model || model->run(&call) != NNCC_OK)
            return 1;
        for (int i = 0; i < model->output_count; i++) {
            for (size_t digit = 0; digit < 2 * actual_bytes(model->outputs[i], shapes[i]); digit++)
                put("0123456789abcdef"[((unsigned char *)outputs[i])[digit / 2] >> (digit % 2 ? 0 : 4) & 15]);
            put('\n');
        }
    }
    return 0;
}
