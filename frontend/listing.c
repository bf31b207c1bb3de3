/* What a listing says of sizes that vary, whatever the model's format. */
#include "frontend/listing.h"

#include "ir/support/text.h"

static const char *size_name(Arena *arena, Dim size)
{
    const Symbol *symbol = dim_as_symbol(size);
    return arena_printf(arena, "%s", symbol && !symbol->is_computed ? symbol->model_name : dim_text(size).text);
}

void list_shape(Arena *arena, ListedTensor *tensor, Shape shape)
{
    Type type = type_new(U8, shape);
    tensor->has_shape = true;
    tensor->varies = !shape_is_fixed(shape);
    tensor->max_count = tensor->varies ? type_max_count(&type) : 0;
    tensor->shape = shape_max(shape);
    for (int axis = 0; axis < shape.len; axis++) {
        if (dim_is_fixed(shape.at[axis]))
            continue;
        tensor->shape.at[axis] = -1;
        tensor->symbols[axis] = size_name(arena, shape.at[axis]);
    }
}

void list_ranges(Arena *arena, Listing *listing, const DimTable *sizes)
{
    Symbols symbols = dim_table_symbols(sizes);
    EACH (const Symbol, symbol, symbols) {
        Capture text;
        FILE *out = capture_begin(&text);
        symbol_print(out, symbol);
        fputs(symbol->is_computed ? " (from the data)" : "", out);
        PUSH(arena, listing->ranges, capture_end(&text, arena));
    }
}
