/* Puts the weights into an ELF object after LLVM has written it.
 *
 * LLVM emits their section with one byte in it. The real bytes go at the end of the file, and the section's header is
 * pointed at them. The section has no relocations, so nothing else has to change. */
#include <elf.h>

#include "backend/llvm/internal.h"

static const char *section_name(Arena *arena, const Module *m)
{
    return arena_printf(arena, ".rodata.%s", m->weights_symbol);
}

const char *weights_placeholder(Arena *arena, const Module *m)
{
    const char *symbol = m->weights_symbol;
    return arena_printf(arena, ".pushsection %s,\"a\"\n.balign %d\n%s:\n.byte 0\n.size %s, %" PRId64 "\n.popsection\n",
                        section_name(arena, m), BUFFER_ALIGNMENT, symbol, symbol, m->program->weights_size);
}

/* A member of a little-endian ELF structure, of either class. */
typedef struct Member {
    size_t offset, size;
} Member;

#define MEMBER_OF(type, name) ((Member){offsetof(type, name), sizeof(((type *)NULL)->name)})
#define MEMBER(kind, name) (is_64 ? MEMBER_OF(Elf64_##kind, name) : MEMBER_OF(Elf32_##kind, name))

static uint64_t get(const unsigned char *structure, Member member)
{
    uint64_t value = 0;
    memcpy(&value, structure + member.offset, member.size);
    return value;
}

static void set(unsigned char *structure, Member member, uint64_t value)
{
    memcpy(structure + member.offset, &value, member.size);
}

static unsigned char *find_section(unsigned char *file, const char *name)
{
    bool is_64 = file[EI_CLASS] == ELFCLASS64;
    unsigned char *section = file + get(file, MEMBER(Ehdr, e_shoff));
    uint64_t step = get(file, MEMBER(Ehdr, e_shentsize));
    const char *names =
        (char *)file + get(section + step * get(file, MEMBER(Ehdr, e_shstrndx)), MEMBER(Shdr, sh_offset));
    while (!streq(names + get(section, MEMBER(Shdr, sh_name)), name))
        section += step;
    return section;
}

void write_with_weights(FILE *out, const unsigned char *object, size_t size, const Module *m)
{
    Arena arena = {0};
    size_t padded = (size_t)round_up((int64_t)size, BUFFER_ALIGNMENT);
    unsigned char *file = memcpy(arena_alloc(&arena, padded), object, size);
    bool is_64 = file[EI_CLASS] == ELFCLASS64;
    unsigned char *section = find_section(file, section_name(&arena, m));
    set(section, MEMBER(Shdr, sh_offset), padded);
    set(section, MEMBER(Shdr, sh_size), (uint64_t)m->program->weights_size);
    fwrite(file, 1, padded, out);
    write_weights(out, m->program, 1);
    arena_free(&arena);
}
