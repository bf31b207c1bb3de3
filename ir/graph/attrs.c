/* The attributes as text. Two nodes of one kind with the same text and operands compute the same value. */
#include "ir/graph/graph.h"

#define SPELT(name, field, kind) {name, offsetof(Attrs, field), kind}
#define ATTR(field, kind) SPELT(#field, field, kind)

static const AttrInfo infos[] = {
    ATTR(scalar, ATTR_SCALAR_OP),
    ATTR(elem, ATTR_ELEM),
    ATTR(shape, ATTR_SHAPE),
    ATTR(perm, ATTR_INTS),
    ATTR(axes, ATTR_INTS),
    ATTR(axis, ATTR_INT),
    ATTR(starts, ATTR_SHAPE),
    ATTR(kernel, ATTR_INTS),
    ATTR(strides, ATTR_INTS),
    ATTR(dilations, ATTR_INTS),
    SPELT("before", pads_begin, ATTR_INTS),
    SPELT("after", pads_end, ATTR_INTS),
    SPELT("spread", input_dilations, ATTR_INTS),
    ATTR(group, ATTR_INT),
    ATTR(count, ATTR_INT),
    ATTR(index, ATTR_INT),
    ATTR(border, ATTR_INT),
    ATTR(value, ATTR_VALUE),
    ATTR(epsilon, ATTR_DOUBLE),
    ATTR(mean, ATTR_FLAG),
    ATTR(guarded, ATTR_FLAG),
    ATTR(count_pads, ATTR_FLAG),
    ATTR(ceil_mode, ATTR_FLAG),
    ATTR(inverse, ATTR_FLAG),
    ATTR(onesided, ATTR_FLAG),
    ATTR(direct, ATTR_FLAG),
    {0},
};

const AttrInfo *attr_infos(void)
{
    return infos;
}

static bool is_set(const AttrInfo *info, const Node *node, const void *field)
{
    ScalarOp op = node->attrs.scalar;
    switch (info->kind) {
    case ATTR_SCALAR_OP: return op != S_NONE && node->op != OP_MAP; /* a map goes by that name */
    case ATTR_ELEM: return node->op == OP_SPLAT || node->op == OP_IOTA || op == S_CAST || op == S_BITCAST;
    case ATTR_VALUE: return ((const Scalar *)field)->u != 0;
    case ATTR_DOUBLE: return *(const double *)field != 0;
    case ATTR_INT: return *(const int64_t *)field != 0;
    case ATTR_FLAG: return *(const bool *)field;
    case ATTR_INTS: return ((const Ints *)field)->len > 0;
    case ATTR_SHAPE: return ((const Shape *)field)->len > 0;
    }
    return false;
}

void print_attrs(FILE *out, const Node *node)
{
    for (const AttrInfo *info = infos; info->name; info++) {
        const void *field = (const char *)&node->attrs + info->offset;
        if (!is_set(info, node, field))
            continue;
        fprintf(out, " %s=", info->name);
        switch (info->kind) {
        case ATTR_SCALAR_OP: fputs(scalar_info(*(const ScalarOp *)field)->name, out); break;
        case ATTR_ELEM: fputs(elem_info(*(const Elem *)field)->name, out); break;
        case ATTR_VALUE: print_scalar(out, node->type.elem, *(const Scalar *)field); break;
        case ATTR_DOUBLE: print_scalar(out, F64, (Scalar){.f = *(const double *)field}); break;
        case ATTR_INT: fprintf(out, "%" PRId64, *(const int64_t *)field); break;
        case ATTR_FLAG: fputs("true", out); break;
        case ATTR_INTS: fprintf(out, "[%s]", ints_text(*(const Ints *)field, ",").text); break;
        case ATTR_SHAPE:
            fputc('[', out);
            shape_print(out, *(const Shape *)field, ",");
            fputc(']', out);
            break;
        }
    }
}
