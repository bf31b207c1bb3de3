/* Macros that load and store the first n lanes of a vector, for the vectors that x86 has such instructions for. Like
 * those of instructions.c, each has a portable form too. Other vectors are written lane by lane where they are used. */
#include "backend/c/c.h"

static const char masks[] =
    "#define NNCC_EACH_LANE(lanes, n) _Pragma(\"GCC unroll 16\") for (int lane = 0; lane < lanes; lane++) if (lane < "
    "(n))\n"
    "#define NNCC_LOAD(lanes, type, p, n) __extension__({ type part = {0}; NNCC_EACH_LANE(lanes, n) part[lane] = "
    "(p)[lane]; part; })\n"
    "#ifdef __AVX__\n"
    "#define NNCC_MASK8(n) ((i32x8){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)(n))\n"
    "#define NNCC_LOAD8(type, p, n) (type)__builtin_ia32_maskloadps256((const void *)(p), NNCC_MASK8(n))\n"
    "#define NNCC_STORE8(p, x, n) __builtin_ia32_maskstoreps256((void *)(p), NNCC_MASK8(n), (f32x8)(x))\n"
    "#else\n"
    "#define NNCC_LOAD8(type, p, n) NNCC_LOAD(8, type, p, n)\n"
    "#define NNCC_STORE8(p, x, n) NNCC_EACH_LANE(8, n) (p)[lane] = (x)[lane]\n"
    "#endif\n"
    "#ifdef __AVX512F__\n"
    "#define NNCC_MASK16(n) (uint16_t)((1u << (n)) - 1)\n"
    "#define NNCC_LOAD16(type, p, n) (type)__builtin_ia32_loadups512_mask((const void *)(p), (f32x16){0}, "
    "NNCC_MASK16(n))\n"
    "#define NNCC_STORE16(p, x, n) __builtin_ia32_storeups512_mask((void *)(p), (f32x16)(x), NNCC_MASK16(n))\n"
    "#else\n"
    "#define NNCC_LOAD16(type, p, n) NNCC_LOAD(16, type, p, n)\n"
    "#define NNCC_STORE16(p, x, n) NNCC_EACH_LANE(16, n) (p)[lane] = (x)[lane]\n"
    "#endif\n\n";

bool c_has_mask_macro(const Expr *vector)
{
    return elem_size(vector->elem) == 4 && (vector->lanes == 8 || vector->lanes == 16);
}

static bool uses_masks(const Block *block)
{
    EACH (const Stmt, s, *block) {
        bool is_masked =
            s->kind == ST_STORE ? s->end != NULL : s->value && s->value->kind == EX_LOAD && s->value->arg[2];
        if ((is_masked && c_has_mask_macro(s->value)) || uses_masks(&s->body) || uses_masks(&s->otherwise))
            return true;
    }
    return false;
}

void c_print_masks(FILE *out, const Module *m)
{
    bool any = false;
    EACH (const Function, fn, m->functions)
        any |= uses_masks(&fn->body);
    fputs(any ? masks : "", out);
}
