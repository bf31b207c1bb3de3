/* Start-up code for a Cortex-M, with output through semihosting. */
#include "board.h"

#include <stdint.h>
#include <string.h>

enum { WRITE_TEXT = 0x04, EXIT = 0x18, EXIT_SUCCEEDED = 0x20026, EXIT_FAILED = 0x20023, PAINT = 0x5a };

extern char data_start[], data_end[], data_in_flash[], bss_start[], bss_end[], stack_top[]; /* see board.ld */
int main(void);

static void ask_debugger(uintptr_t request, uintptr_t argument)
{
    register uintptr_t r0 __asm__("r0") = request;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void print(const char *text)
{
    ask_debugger(WRITE_TEXT, (uintptr_t)text);
}

void print_number(unsigned number)
{
    if (number >= 10)
        print_number(number / 10);
    print((char[]){(char)('0' + number % 10), '\0'});
}

unsigned stack_used(void)
{
    const volatile char *untouched = bss_end;
    while (*untouched == PAINT)
        untouched++;
    return (unsigned)(stack_top - untouched);
}

static void fault(void)
{
    print("fault\n");
    ask_debugger(EXIT, EXIT_FAILED);
}

void reset(void)
{
#ifdef __ARM_FP
    *(volatile uint32_t *)0xe000ed88 |= 0xf << 20; /* CPACR: turn the FPU on */
    __asm__ volatile("dsb; isb");
#endif
    memcpy(data_start, data_in_flash, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    for (volatile char *spare = bss_end; (uintptr_t)spare < (uintptr_t)stack_top - 64; spare++)
        *spare = PAINT;
    ask_debugger(EXIT, main() == 0 ? EXIT_SUCCEEDED : EXIT_FAILED);
}

__attribute__((section(".vectors"), used)) static const struct {
    char *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {reset, fault, fault}};
