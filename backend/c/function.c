/* Loop IR functions and statements as C. */
#include "backend/c/c.h"

static void print_declaration(FILE *out, const Expr *var)
{
    if (var->array_length) {
        fprintf(out, "int64_t p%d[%d]", var->id, var->array_length);
        return;
    }
    if (var->c_type) {
        fprintf(out, "%sp%d", var->c_type, var->id);
        return;
    }
    c_print_type(out, var->elem, var->lanes);
    fputs(var->elem == POINTER ? "" : " ", out);
    c_print_expr(out, var);
}

static void print_list(FILE *out, Exprs items)
{
    for (int i = 0; i < items.len; i++) {
        fputs(i ? ", " : "", out);
        c_print_expr(out, items.at[i]);
    }
}

/* Prints the format with each '@' as the next of the expressions. */
static void print_with(FILE *out, const char *format, const Expr *const *items)
{
    for (; *format; format++) {
        if (*format == '@')
            c_print_expr(out, *items++);
        else
            fputc(*format, out);
    }
}

#define PRINT(out, format, ...) print_with(out, format, (const Expr *[]){__VA_ARGS__})

/* A float that an operation gives may have more precision than its type. */
static void print_assigned(FILE *out, const Expr *x, bool iso)
{
    bool is_exact = x->kind == EX_CONST || x->kind == EX_VAR || x->kind == EX_SELECT || x->kind == EX_BITCAST;
    if (iso && is_float(x->elem) && !is_exact)
        PRINT(out, x->elem == F32 ? " = NNCC_F32(@);" : " = NNCC_F64(@);", x);
    else
        PRINT(out, " = @;", x);
}

static void print_let(FILE *out, const Stmt *s, bool iso)
{
    const Expr *x = s->value;
    print_declaration(out, s->var);
    if (x->kind != EX_LOAD || (x->active == x->lanes && !x->arg[2])) {
        print_assigned(out, x, iso);
        return;
    }
    if (x->arg[2] && c_has_mask_macro(x)) {
        fprintf(out, " = NNCC_LOAD%d(%sx%d, ", x->lanes, elem_info(x->elem)->name, x->lanes);
        c_print_address(out, x->elem, x->arg[0], x->arg[1]);
        PRINT(out, ", @);", x->arg[2]);
        return;
    }
    fputs(" = {", out);
    for (int i = 0; i < x->active; i++) {
        fputs(i ? ", " : "", out);
        if (i && x->arg[2]) {
            PRINT(out, "@", x->arg[2]);
            fprintf(out, " <= %d ? 0 : ", i);
        }
        fputc('(', out);
        c_print_address(out, x->elem, x->arg[0], x->arg[1]);
        fprintf(out, ")[%d]", i);
    }
    fputs("};", out);
}

static void print_store(FILE *out, const Stmt *s)
{
    const Expr *x = s->value;
    if (s->active == x->lanes && !s->end) {
        Expr place = {.kind = EX_LOAD, .elem = x->elem, .lanes = x->lanes, .arg = {s->pointer, s->index}};
        PRINT(out, "@ = @;", &place, x);
        return;
    }
    fputs("{ ", out);
    c_print_type(out, x->elem, x->lanes);
    PRINT(out, " whole = @; ", x);
    if (s->end && c_has_mask_macro(x)) {
        fprintf(out, "NNCC_STORE%d(", x->lanes);
        c_print_address(out, x->elem, s->pointer, s->index);
        PRINT(out, ", whole, @); }", s->end);
        return;
    }
    if (!s->end) {
        fputs("memcpy(", out);
        c_print_address(out, x->elem, s->pointer, s->index);
        fprintf(out, ", &whole, %d); ", s->active * elem_size(x->elem));
    }
    /* Lane by lane, since a memcpy whose length varies is a call. */
    for (int i = 0; s->end && i < s->active; i++) {
        PRINT(out, "if (@", s->end);
        fprintf(out, " > %d) { (", i);
        c_print_address(out, x->elem, s->pointer, s->index);
        fprintf(out, ")[%d] = whole[%d]; } ", i, i);
    }
    fputc('}', out);
}

/* Returns false for a statement that both dialects write alike. */
static bool print_in_iso_c(FILE *out, const Stmt *s)
{
    const Expr *x = s->value;
    assert(!x || x->lanes == 1);
    if (s->kind == ST_PREFETCH) {
        PRINT(out, "(void)(@);", s->pointer);
    } else if (s->kind == ST_STORE) {
        fprintf(out, "memcpy(");
        c_print_address(out, x->elem, s->pointer, s->index);
        fprintf(out, ", &(%s_memory){", elem_info(x->elem)->name);
        PRINT(out, "@}, ", x);
        fprintf(out, "sizeof(%s));", c_scalar_type(x->elem));
    } else if (x && x->kind == EX_LOAD) {
        if (s->kind == ST_LET) {
            print_declaration(out, s->var);
            fputs("; ", out);
        }
        PRINT(out, "memcpy(&@, ", s->var);
        c_print_address(out, x->elem, x->arg[0], x->arg[1]);
        PRINT(out, ", sizeof @);", s->var);
    } else {
        return false;
    }
    return true;
}

/* The address may lie past the end of its array, where C allows no pointer, so it is computed as an integer. */
static void print_prefetch(FILE *out, const Expr *address)
{
    fputs("__builtin_prefetch((const void *)(", out);
    for (; address->kind == EX_OFFSET; address = address->arg[0])
        PRINT(out, "(uintptr_t)(@) + ", address->arg[1]);
    PRINT(out, "(uintptr_t)@));", address);
}

static void print_dispatch(FILE *out, const Stmt *s, int indent)
{
    PRINT(out, "if (@) {\n", s->pointer);
    fprintf(out, "%*schar *context[] = {", indent + 4, "");
    EACH (const Expr, arg, s->args)
        PRINT(out, arg == s->args.at[0] ? "@" : arg->elem == INDEX ? ", (char *)@" : ", @", arg);
    fprintf(out, "};\n%*s", indent + 4, "");
    PRINT(out, "((nncc_pool *)@)->parallel_for((nncc_pool *)@, ", s->pointer, s->pointer);
    fprintf(out, "%s_thunk, context, %d);\n%*s} else {\n%*s%s(", s->callee->name, s->tasks, indent, "", indent + 4, "",
            s->callee->name);
    print_list(out, s->args);
    fprintf(out, ", 0, 1);\n%*s}", indent, "");
}

static void print_thunk(FILE *out, const Stmt *dispatch)
{
    const char *name = dispatch->callee->name;
    fprintf(out, "static void %s_thunk(void *context, int index)\n{\n    %s(", name, name);
    for (int i = 0; i < dispatch->args.len; i++)
        fprintf(out, "%s((char **)context)[%d], ", dispatch->args.at[i]->elem == INDEX ? "(ptrdiff_t)" : "", i);
    fprintf(out, "index, %d);\n}\n\n", dispatch->tasks);
}

static void print_thunks(FILE *out, const Block *block)
{
    EACH (const Stmt, s, *block) {
        if (s->kind == ST_DISPATCH)
            print_thunk(out, s);
        print_thunks(out, &s->body);
        print_thunks(out, &s->otherwise);
    }
}

static void print_block(FILE *out, const Block *block, int indent, bool iso);

static void print_nested(FILE *out, const Stmt *s, int indent, bool iso)
{
    fputs(" {\n", out);
    print_block(out, &s->body, indent + 4, iso);
    if (s->otherwise.len) {
        fprintf(out, "%*s} else {\n", indent, "");
        print_block(out, &s->otherwise, indent + 4, iso);
    }
    fprintf(out, "%*s}", indent, "");
}

static void print_statement(FILE *out, const Stmt *s, int indent, bool iso)
{
    switch (s->kind) {
    case ST_LET: print_let(out, s, iso); break;
    case ST_SET:
        c_print_expr(out, s->var);
        print_assigned(out, s->value, iso);
        break;
    case ST_STORE: print_store(out, s); break;
    case ST_COPY: PRINT(out, "memcpy(@, @, @);", s->pointer, s->source, s->value); break;
    case ST_PREFETCH: print_prefetch(out, s->pointer); break;
    case ST_PARALLEL: UNREACHABLE();
    case ST_FOR:
        PRINT(out, "for (ptrdiff_t @ = @; @ < @; @++)", s->var, s->begin, s->var, s->end, s->var);
        print_nested(out, s, indent, iso);
        break;
    case ST_WHILE:
    case ST_IF:
        PRINT(out, s->kind == ST_IF ? "if (@)" : "while (@)", s->value);
        print_nested(out, s, indent, iso);
        break;
    case ST_CALL:
        if (s->var)
            PRINT(out, "int @ = ", s->var);
        fprintf(out, "%s(", s->callee->name);
        for (int i = 0; i < s->args.len; i++) {
            bool is_typed = s->args.at[i]->elem == POINTER && s->callee->params.at[i]->c_type;
            fputs(i ? ", " : "", out);
            PRINT(out, is_typed ? "(void *)(@)" : "@", s->args.at[i]);
        }
        fputs(");", out);
        break;
    case ST_DISPATCH: print_dispatch(out, s, indent); break;
    case ST_HOOK: PRINT(out, "(*(void (**)(void *, int32_t))(@))(@, @);", s->pointer, s->pointer, s->value); break;
    case ST_RETURN: PRINT(out, "return @;", s->value); break;
    }
}

static void print_block(FILE *out, const Block *block, int indent, bool iso)
{
    EACH (const Stmt, s, *block) {
        fprintf(out, "%*s", indent, "");
        if (!iso || !print_in_iso_c(out, s))
            print_statement(out, s, indent, iso);
        fputc('\n', out);
    }
}

static bool multiplies_floats(const Block *block)
{
    EACH (const Stmt, s, *block)
        if ((s->value && s->value->kind == EX_MUL && is_float(s->value->elem)) || multiplies_floats(&s->body) ||
            multiplies_floats(&s->otherwise))
            return true;
    return false;
}

void c_print_function(FILE *out, const Function *fn, const char *first, bool iso)
{
    print_thunks(out, &fn->body);
    if (fn->comment)
        fprintf(out, "/* %s */\n", fn->comment);
    fprintf(out, "%s%s %s(", fn->is_exported ? "" : "NNCC_KERNEL ", function_result_c_type(fn), fn->name);
    for (int i = 0; i < fn->params.len; i++) {
        fputs(i ? ", " : "", out);
        print_declaration(out, fn->params.at[i]);
    }
    fprintf(out, ")\n{\n%s%s", multiplies_floats(&fn->body) ? "    NNCC_USES_UNFUSED\n" : "", first);
    EACH (const Expr, param, fn->params)
        if (fn->is_task || param->uses == 0)
            PRINT(out, "    (void)@;\n", param);
    print_block(out, &fn->body, 4, iso);
    if (fn->returns_status && fn->body.at[fn->body.len - 1]->kind != ST_RETURN)
        fputs("    return NNCC_OK;\n", out);
    fputs("}\n\n", out);
}
