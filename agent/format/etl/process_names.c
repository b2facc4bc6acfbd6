#include "format/etl/process_names.h"
#include "base/array.h"
#include "base/unicode.h"
#include "format/etl/saved_lines.h"
#include <inttypes.h>
#include <stdlib.h>

void etl_process_names_write(struct buffer *lines, const struct etl_tenure *tenure)
{
    buffer_printf(lines, "%" PRIu32 "\t%" PRId64 "\t%" PRId64 "\t", tenure->pid, tenure->from, tenure->until);
    utf8_append_printable(lines, tenure->name, strlen(tenure->name));
    buffer_append_u8(lines, '\n');
}

static bool add_line(void *context, const struct etl_saved_line *line)
{
    struct etl_process_names *names = context;
    if (!ARRAY_RESERVE(names->tenures, names->capacity, names->count + 1))
        return false;
    names->tenures[names->count++] =
        (struct etl_tenure){line->pid, (int64_t)line->numbers[0], (int64_t)line->numbers[1], line->name};
    return true;
}

/* Of two lines on one process, the one that knows its end comes last, and so counts. */
static int earliest_first(const void *a, const void *b)
{
    const struct etl_tenure *left = a, *right = b;
    if (left->from != right->from)
        return left->from < right->from ? -1 : 1;
    return (left->until < right->until) - (left->until > right->until);
}

bool etl_process_names_load(struct etl_process_names *names, const void *data, size_t size, struct error *err)
{
    static const struct etl_line_form form = {ETL_PROCESS_NAMES_HEADER, "a pid, two times and a name", add_line};
    etl_process_names_free(names);
    bool loaded = etl_saved_lines_read(&form, data, size, names, &names->text, err);
    if (names->count)
        qsort(names->tenures, names->count, sizeof *names->tenures, earliest_first);
    return loaded;
}

const char *etl_process_names_find(struct etl_process_names *names, uint32_t pid, int64_t time)
{
    for (; names->begun < names->count && names->tenures[names->begun].from <= time; names->begun++)
        if (!id_map_put(&names->latest, names->tenures[names->begun].pid, &names->tenures[names->begun]))
            return NULL;
    const struct etl_tenure *tenure = id_map_get(&names->latest, pid);
    return tenure && time <= tenure->until && *tenure->name ? tenure->name : NULL;
}

void etl_process_names_free(struct etl_process_names *names)
{
    id_map_free(&names->latest, NULL);
    free(names->tenures);
    free(names->text);
    *names = (struct etl_process_names){0};
}
