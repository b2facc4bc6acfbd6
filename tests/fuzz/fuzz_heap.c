/* Takes any bytes as the events of a heap walk, each a u8 id, a u16 size and a payload, through to the summary. */
#include "base/array.h"
#include "base/cursor.h"
#include "format/clr/heap_graph.h"
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_share(void *context, const struct heap_share *share)
{
    uint64_t *objects = context;
    if (share->kind == HEAP_ALL)
        *objects = share->objects;
    bool lacks_name =
        (share->kind == HEAP_PATH && !strstr(share->path, share->type)) || (share->kind >= HEAP_ROOT && !*share->root);
    if (share->objects > *objects || lacks_name)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor cur = cursor_over(data, size);
    uint8_t choice = cursor_u8(&cur);
    struct heap_graph *graph = heap_graph_create(choice & 1 ? 512 : UINT32_MAX);
    while (cursor_left(&cur)) {
        uint8_t id = cursor_u8(&cur);
        size_t wanted = cursor_u16(&cur), length = LESSER(wanted, cursor_left(&cur));
        heap_graph_add(graph, id, cursor_take(&cur, length), length, choice & 2 ? 4 : 8);
    }
    uint64_t objects = 0;
    heap_graph_summarise(graph, check_share, &objects);
    heap_graph_free(graph);
    return 0;
}
