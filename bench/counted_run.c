/* Runs a model once, between two calls of mark(), for instructions.py. Prints each output as a line of hexadecimal, and
 * then the bytes of stack that were used. */
#include "runtime/nncc_model.h"

#ifdef __linux__
#include <stdio.h>
#define print(text) fputs(text, stdout)
#define print_stack() print("0")
#else
#include "examples/firmware/board.h"
#define print_stack() print_number(stack_used())
#endif

extern const nncc_model net_model;
extern const nncc_call counted_call; /* with the inputs, and with memory for the rest */

/* The counter watches for this address. */
__attribute__((noinline)) void mark(void)
{
    __asm__ volatile("" ::: "memory");
}

int main(void)
{
    static const char digits[] = "0123456789abcdef";
    mark();
    int status = net_model.run(&counted_call);
    mark();
    for (int i = 0; i < net_model.output_count; i++) {
        const unsigned char *bytes = counted_call.outputs[i];
        for (size_t at = 0; at < net_model.outputs[i]->bytes; at++)
            print(((char[]){digits[bytes[at] >> 4], digits[bytes[at] & 15], '\0'}));
        print("\n");
    }
    print_stack();
    return status;
}
