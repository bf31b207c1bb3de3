/* What a generated C file says before its functions, in each of its two dialects. */
#include "backend/c/c.h"

static const char common[] =
    "#include <float.h>\n"
    "#include <math.h>\n"
    "#include <string.h>\n\n"
    "#if (defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__) || defined(__ARM_BIG_ENDIAN)\n"
    "#error \"the weights are little-endian\"\n"
    "#endif\n"
    "typedef char nncc_needs_32_bit_int[sizeof(int) == 4 && sizeof(ptrdiff_t) >= 4 ? 1 : -1];\n\n";

/* The workspace holds one type after another, so ISO C reaches memory through memcpy alone. */
static const char iso[] = "#define NNCC_KERNEL static\n"
                          "#define NNCC_TYPES(name, type) typedef type name##_memory;\n"
                          "typedef char *ptr_memory;\n"
                          "typedef ptrdiff_t index_memory;\n";

static const char gnu[] =
    "#if defined(__clang__)\n"
    "#pragma clang diagnostic ignored \"-Wtautological-compare\"\n"
    "#else\n"
    "#pragma GCC diagnostic ignored \"-Wtautological-compare\"\n"
    "#endif\n\n"
    "#if __GNUC__ >= 12 || defined(__clang__)\n"
    "#define NNCC_SHUFFLE(type, ...) __builtin_shufflevector(__VA_ARGS__)\n"
    "#else\n"
    "#define NNCC_SHUFFLE(type, x, y, ...) __extension__({ \\\n"
    "    const int from[] = {__VA_ARGS__}, n = sizeof(x) / sizeof((x)[0]); \\\n"
    "    type picked = {0}; \\\n"
    "    _Pragma(\"GCC unroll 64\") for (size_t lane = 0; lane < sizeof from / sizeof *from; lane++) \\\n"
    "        picked[lane] = (from[lane] < n ? x : y)[from[lane] % n]; \\\n"
    "    picked; })\n"
    "#endif\n\n"
    "#define NNCC_KERNEL static __attribute__((noinline))\n"
    "#define NNCC_SELECT(type, bits, mask, x, y) \\\n"
    "    (type)((__builtin_convertvector(mask, bits) & (bits)(x)) | (~__builtin_convertvector(mask, bits) & "
    "(bits)(y)))\n\n"
    "/* Memory may hold one type after another, and has the alignment of its elements. */\n"
    "#define NNCC_MEMORY(name, type) typedef type name##_memory __attribute__((may_alias));\n"
    "#define NNCC_VECTOR(name, type, lanes) \\\n"
    "    typedef type name##x##lanes __attribute__((vector_size(lanes * sizeof(type)))); \\\n"
    "    typedef name##x##lanes name##x##lanes##_memory __attribute__((may_alias, aligned(__alignof__(type))));\n"
    "#define NNCC_TYPES(name, type) \\\n"
    "    NNCC_MEMORY(name, type) NNCC_VECTOR(name, type, 2) NNCC_VECTOR(name, type, 4) NNCC_VECTOR(name, type, 8) \\\n"
    "    NNCC_VECTOR(name, type, 16) NNCC_VECTOR(name, type, 32) NNCC_VECTOR(name, type, 64)\n"
    "NNCC_MEMORY(ptr, char *)\n"
    "NNCC_MEMORY(index, ptrdiff_t)\n";

/* See target_for_c_compiler, which plans C for Helium itself without such vectors. */
static const char not_for_helium[] =
    "#ifdef __ARM_FEATURE_MVE\n"
    "#error \"gcc and clang miscompile these vectors for Helium: give nncc this processor's -target and -mcpu\"\n"
    "#endif\n\n";

void c_print_preamble(FILE *out, const CodegenOptions *options)
{
    fputs(common, out);
    if (!options->iso_c && options->target->lanes > 1 && !target_has(options->target, "mve"))
        fputs(not_for_helium, out);
    c_print_float_rules(out, options->iso_c);
    fputs(options->iso_c ? iso : gnu, out);
    for (Elem elem = F32; elem < BOOL; elem++)
        fprintf(out, "NNCC_TYPES(%s, %s)\n", elem_info(elem)->name, c_scalar_type(elem));
    fputs("\ntypedef union {\n", out);
    for (Elem elem = F32; elem < BOOL; elem++)
        fprintf(out, "    %s %s;\n", c_scalar_type(elem), elem_info(elem)->name);
    fputs("} nncc_bits;\n\n", out);
}
