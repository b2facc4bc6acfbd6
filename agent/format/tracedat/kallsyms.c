#include "format/tracedat/kallsyms.h"
#include "base/array.h"
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#define MAX_NAME_SIZE 512u
/* An address further than this from the symbol before it is in code that was loaded later. */
#define MAX_FUNCTION_SIZE (256u * 1024)

/* Aliases keep the order of the text. */
static int compare_symbols(const void *left, const void *right)
{
    const struct kernel_symbol *a = left, *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return (a->name > b->name) - (a->name < b->name);
}

static bool parse_line(const char *line, struct kernel_symbol *out)
{
    if (!isxdigit((unsigned char)line[0]))
        return false;
    char *end;
    uint64_t address = strtoull(line, &end, 16);
    if (address == 0 || end[0] != ' ' || !end[1] || !strchr("tTwW", end[1]) || end[2] != ' ')
        return false;
    size_t size = strcspn(end + 3, " \t\n");
    *out = (struct kernel_symbol){address, end + 3, (uint32_t)size, false};
    return size > 0 && size <= MAX_NAME_SIZE;
}

bool kallsyms_parse(const char *text, struct kallsyms *out)
{
    for (const char *line = text; *line; line += strspn(line, "\n")) {
        struct kernel_symbol symbol;
        if (parse_line(line, &symbol)) {
            if (!ARRAY_RESERVE(out->symbols, out->capacity, out->count + 1))
                return false;
            out->symbols[out->count++] = symbol;
        }
        line += strcspn(line, "\n");
    }
    if (out->count > 0)
        qsort(out->symbols, out->count, sizeof *out->symbols, compare_symbols);
    return true;
}

struct kernel_symbol *kallsyms_find(const struct kallsyms *table, uint64_t address)
{
    size_t low = 0, high = table->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (table->symbols[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0 || address - table->symbols[low - 1].address > MAX_FUNCTION_SIZE)
        return NULL;
    return &table->symbols[low - 1];
}

void kallsyms_store_used(const struct kallsyms *table, struct buffer *out)
{
    for (size_t i = 0; i < table->count; i++) {
        const struct kernel_symbol *symbol = &table->symbols[i];
        if (symbol->is_used || (i > 0 && symbol[-1].is_used))
            buffer_printf(out, "%016" PRIx64 " t %.*s\n", symbol->address, (int)symbol->name_size, symbol->name);
    }
}

void kallsyms_free(struct kallsyms *table)
{
    free(table->symbols);
    *table = (struct kallsyms){0};
}
