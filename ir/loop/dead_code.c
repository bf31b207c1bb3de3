/* Removes unused values from a function. Generators may then compute freely, and C compilers do not warn. */
#include "ir/loop/loop.h"

static void visit_tree(Expr *e, void (*visit)(Expr *, void *), void *context)
{
    if (e && e->kind == EX_VAR)
        visit(e, context);
    for (int i = 0; e && i < COUNT_OF(e->arg); i++)
        visit_tree(e->arg[i], visit, context);
}

void stmt_visit_reads(const Stmt *stmt, void (*visit)(Expr *var, void *context), void *context)
{
    Expr *operands[] = {stmt->value, stmt->pointer, stmt->index, stmt->source, stmt->begin, stmt->end};
    for (int i = 0; i < COUNT_OF(operands); i++)
        visit_tree(operands[i], visit, context);
    EACH (Expr, arg, stmt->args)
        visit_tree(arg, visit, context);
}

static void add_use(Expr *var, void *amount)
{
    var->uses += *(const int *)amount;
}

static void count_uses(const Block *block)
{
    EACH (const Stmt, stmt, *block) {
        stmt_visit_reads(stmt, add_use, &(int){1});
        count_uses(&stmt->body);
        count_uses(&stmt->otherwise);
    }
}

static bool is_dead(const Stmt *stmt)
{
    switch (stmt->kind) {
    case ST_LET:
    case ST_SET: return stmt->var->uses == 0;
    case ST_FOR:
    case ST_PARALLEL:
    case ST_IF: return stmt->body.len == 0 && stmt->otherwise.len == 0;
    default: return false;
    }
}

/* Backwards, so that a whole chain of dead values goes in one sweep. */
static bool sweep(Block *block)
{
    bool changed = false;
    int first_kept = block->len;
    for (int i = block->len - 1; i >= 0; i--) {
        Stmt *stmt = block->at[i];
        changed |= sweep(&stmt->otherwise);
        changed |= sweep(&stmt->body);
        if (is_dead(stmt))
            stmt_visit_reads(stmt, add_use, &(int){-1});
        else
            block->at[--first_kept] = stmt;
    }
    if (first_kept == 0)
        return changed;
    block->at += first_kept;
    block->len -= first_kept;
    block->capacity -= first_kept;
    return true;
}

void function_finish(Function *fn)
{
    EACH (Expr, var, fn->vars)
        var->uses = 0;
    count_uses(&fn->body);
    while (sweep(&fn->body))
        continue;
}
