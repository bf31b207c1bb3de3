/* A QEMU plugin that counts how often each instruction runs between two visits of the address MARK. It writes the file
 * "counts", with an address and its count on each line.
 *
 * QEMU translates code in blocks that run from start to end, so it is enough to count the runs of each block. */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef MARK
#define MARK 0
#endif

/* Version 1 of QEMU's interface. Debian has no package with its header. */
const int qemu_plugin_version = 1;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*on_translation)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*on_run)(unsigned, void *), int flags, void *context);
size_t qemu_plugin_tb_n_insns(void *block);
void *qemu_plugin_tb_get_insn(void *block, size_t i);
uint64_t qemu_plugin_insn_vaddr(void *instruction);

typedef struct Block {
    struct Block *next;
    uint64_t runs;
    size_t length;
    uint64_t addresses[];
} Block;

/* NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): QEMU gives on_translation no context */
static Block *blocks;
static bool is_counting;
/* NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables) */

static void on_run(unsigned cpu, void *block)
{
    (void)cpu;
    ((Block *)block)->runs += is_counting;
}

static void on_mark(unsigned cpu, void *block)
{
    (void)cpu, (void)block;
    is_counting = !is_counting;
    FILE *out = is_counting ? NULL : fopen("counts", "w");
    if (!out)
        return;
    for (const Block *b = blocks; b; b = b->next)
        for (size_t i = 0; b->runs && i < b->length; i++)
            fprintf(out, "%" PRIu64 " %" PRIu64 "\n", b->addresses[i], b->runs);
    fclose(out);
}

static void on_translation(uint64_t plugin, void *translated)
{
    (void)plugin;
    size_t length = qemu_plugin_tb_n_insns(translated);
    Block *block = calloc(1, sizeof *block + length * sizeof *block->addresses);
    if (!block)
        abort();
    *block = (Block){.next = blocks, .length = length};
    blocks = block;
    for (size_t i = 0; i < length; i++)
        block->addresses[i] = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(translated, i));
    qemu_plugin_register_vcpu_tb_exec_cb(translated, block->addresses[0] == MARK ? on_mark : on_run, 0, block);
}

int qemu_plugin_install(uint64_t plugin, void *info, int argc, char **argv)
{
    (void)info, (void)argc, (void)argv;
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
    return 0;
}
