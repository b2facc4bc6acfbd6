#include "format/clr/heap_graph.h"
#include "base/array.h"
#include "base/cursor.h"
#include "base/id_map.h"
#include "base/unicode.h"
#include "os/task.h"
#include <stdlib.h>
#include <xxhash.h>

#define MAX_TYPES 65536
#define MAX_PATHS 262144
#define MAX_NAME_UNITS 400
#define SLOTS_A_NODE 2
#define OBJECTS_A_NOTE 65536 /* Of progress, so that this work is not taken for a disk that hangs. */
#define MAX_DEPTH 24
#define DEPENDENT_PASSES 4
#define TOLD_TYPES 200
#define TOLD_ROOTS 20
#define TOLD_PATHS 50
#define ROOT_IS_WEAK 0x2

enum { BULK_TYPE = 15, BULK_ROOT = 16, BULK_DEPENDENT = 17, BULK_NODE = 18, BULK_EDGE = 19, BULK_STATIC = 38 };

/* Place 0 of the tallies of paths stands for none. The first three roots are in the order of the runtime's kinds. */
enum { ROOT_STACK = 1, ROOT_FINALIZER, ROOT_HANDLE, ROOT_UNKNOWN, FIRST_STATIC };
static const char *const root_names[] = {NULL, "a local variable", "the finalizer queue", "a GC handle",
                                         "an unknown root"};

/* The objects of a type, under a root, or at the end of a path. */
struct tally {
    uint64_t objects, bytes;
    char *name;                  /* Of a type or a static field. */
    uint32_t root, parent, type; /* Of a path. A root has no parent. */
};

struct node {
    uint64_t address;
    uint32_t size, type, first_edge, edge_count;
    uint32_t path; /* 0 until it is reached. */
    uint32_t next_in_queue;
};

/* From a root's place among the paths, or from a key's address, to an address. */
struct hold {
    uint64_t holder, held;
};

struct heap_graph {
    uint64_t room;
    bool is_cut;
    struct buffer nodes, edges, roots, dependents;
    uint64_t edges_claimed;
    uint32_t next_node_event, next_edge_event;
    bool has_node_gap, has_edge_gap; /* Edges are matched to nodes by their order alone. */
    struct tally all;
    struct tally *types, *paths; /* Type 0 is for those past the limit. */
    uint32_t type_count, path_count;
    struct id_map type_by_id, path_by_step;
    uint32_t *slots; /* The nodes by address, numbered from 1. An id_map would take more than they do. */
    size_t slot_count, reached;
    struct node *first_queued, *last_queued;
};

struct heap_graph *heap_graph_create(uint64_t most_bytes)
{
    struct heap_graph *graph = calloc(1, sizeof *graph);
    if (!graph || !(graph->types = calloc(MAX_TYPES, sizeof *graph->types)) ||
        !(graph->paths = calloc(MAX_PATHS, sizeof *graph->paths))) {
        heap_graph_free(graph);
        return NULL;
    }
    graph->room = LESSER(most_bytes, UINT32_MAX);
    graph->type_count = 1;
    for (graph->path_count = 1; graph->path_count < FIRST_STATIC; graph->path_count++)
        graph->paths[graph->path_count].root = graph->path_count;
    return graph;
}

void heap_graph_free(struct heap_graph *graph)
{
    if (!graph)
        return;
    for (uint32_t i = 0; i < graph->type_count; i++)
        free(graph->types[i].name);
    for (uint32_t i = 0; i < graph->path_count; i++)
        free(graph->paths[i].name);
    free(graph->slots);
    free(graph->types);
    free(graph->paths);
    buffer_free(&graph->nodes);
    buffer_free(&graph->edges);
    buffer_free(&graph->roots);
    buffer_free(&graph->dependents);
    id_map_free(&graph->type_by_id, NULL);
    id_map_free(&graph->path_by_step, NULL);
    free(graph);
}

/* The roots and names come last, so the objects leave an eighth of the room to them. */
static bool take_room(struct heap_graph *graph, size_t size, bool is_object)
{
    bool fits = size <= graph->room && !(is_object && graph->room < (graph->nodes.size + graph->edges.size) / 8 + size);
    graph->room -= fits ? size : 0;
    graph->is_cut |= !fits;
    return fits;
}

static void keep(struct heap_graph *graph, struct buffer *list, const void *item, size_t size)
{
    bool is_object = list == &graph->nodes || list == &graph->edges;
    size_t in_slots = list == &graph->nodes ? SLOTS_A_NODE * sizeof *graph->slots : 0;
    if (!(is_object && graph->is_cut) && take_room(graph, size + in_slots, is_object))
        buffer_append(list, item, size);
    graph->is_cut |= list->failed;
}

static void count_in(struct tally *tally, uint64_t size)
{
    tally->objects++;
    tally->bytes = LESSER(tally->bytes + LESSER(size, INT64_MAX), INT64_MAX);
}

static struct tally *type_with_id(struct heap_graph *graph, uint64_t id)
{
    struct tally *type = id_map_get(&graph->type_by_id, id);
    if (!type && graph->type_count < MAX_TYPES && id_map_put(&graph->type_by_id, id, &graph->types[graph->type_count]))
        type = &graph->types[graph->type_count++];
    return type ? type : graph->types;
}

static uint64_t take_pointer(struct cursor *cur, uint32_t pointer_size)
{
    return pointer_size == sizeof(uint32_t) ? cursor_u32(cur) : cursor_u64(cur);
}

/* NULL for an empty one. */
static char *take_name(struct heap_graph *graph, struct cursor *cur, const char *prefix)
{
    const uint8_t *start = cur->at;
    size_t units = 0;
    while (cursor_u16(cur))
        units++;
    struct buffer name = {0};
    buffer_append_text(&name, prefix);
    utf8_append_from_utf16(&name, start, LESSER(units, MAX_NAME_UNITS));
    if (units && take_room(graph, name.capacity, false))
        return buffer_take(&name);
    buffer_free(&name);
    return NULL;
}

static void take_type(struct heap_graph *graph, struct cursor *cur)
{
    enum { MODULE_TOKEN_FLAGS_AND_KIND = 17 };
    struct tally *type = type_with_id(graph, cursor_u64(cur));
    cursor_take(cur, MODULE_TOKEN_FLAGS_AND_KIND);
    char *name = take_name(graph, cur, "");
    cursor_take(cur, cursor_u32(cur) * sizeof(uint64_t));
    if (type->name || type == graph->types)
        free(name);
    else
        type->name = name;
}

static void take_node(struct heap_graph *graph, struct cursor *cur, uint32_t pointer_size)
{
    uint64_t address = take_pointer(cur, pointer_size), size = cursor_u64(cur), type_id = cursor_u64(cur);
    uint64_t edge_count = cursor_u64(cur);
    if (cur->failed)
        return;
    struct tally *type = type_with_id(graph, type_id);
    count_in(type, size);
    count_in(&graph->all, size);
    graph->has_node_gap |= edge_count > UINT32_MAX - graph->edges_claimed;
    struct node node = {address, (uint32_t)LESSER(size, UINT32_MAX), (uint32_t)(type - graph->types),
                        (uint32_t)graph->edges_claimed, .edge_count = graph->has_node_gap ? 0 : (uint32_t)edge_count};
    graph->edges_claimed += node.edge_count;
    keep(graph, &graph->nodes, &node, sizeof node);
}

static void take_edge(struct heap_graph *graph, struct cursor *cur, uint32_t pointer_size)
{
    uint64_t address = take_pointer(cur, pointer_size);
    cursor_u32(cur);
    if (!graph->has_edge_gap)
        keep(graph, &graph->edges, &address, sizeof address);
}

static void take_root(struct heap_graph *graph, struct cursor *cur, uint32_t pointer_size)
{
    uint64_t held = take_pointer(cur, pointer_size);
    unsigned root = ROOT_STACK + cursor_u8(cur);
    bool is_weak = cursor_u32(cur) & ROOT_IS_WEAK;
    take_pointer(cur, pointer_size);
    if (!is_weak)
        keep(graph, &graph->roots, &(struct hold){LESSER(root, ROOT_UNKNOWN), held}, sizeof(struct hold));
}

static void take_dependent(struct heap_graph *graph, struct cursor *cur, uint32_t pointer_size)
{
    struct hold hold;
    hold.holder = take_pointer(cur, pointer_size);
    hold.held = take_pointer(cur, pointer_size);
    take_pointer(cur, pointer_size);
    keep(graph, &graph->dependents, &hold, sizeof hold);
}

static void take_static(struct heap_graph *graph, struct cursor *cur)
{
    enum { TYPE_AND_FLAGS = 12 };
    cursor_u64(cur);
    uint64_t held = cursor_u64(cur);
    cursor_take(cur, TYPE_AND_FLAGS);
    char *name = take_name(graph, cur, "static ");
    if (!name || graph->path_count >= MAX_PATHS / 2) {
        free(name);
        return;
    }
    uint32_t root = graph->path_count++;
    graph->paths[root] = (struct tally){.name = name, .root = root};
    keep(graph, &graph->roots, &(struct hold){root, held}, sizeof(struct hold));
}

bool heap_graph_add(struct heap_graph *graph, int32_t id, const uint8_t *payload, size_t size, uint32_t pointer_size)
{
    if ((id < BULK_TYPE || id > BULK_EDGE) && id != BULK_STATIC)
        return false;
    struct cursor cur = cursor_over(payload, size);
    uint32_t index = id == BULK_TYPE || id == BULK_STATIC ? 0 : cursor_u32(&cur), count = cursor_u32(&cur);
    cursor_take(&cur, sizeof(uint16_t) + (id == BULK_STATIC ? sizeof(uint64_t) : 0));
    /* The numbers start again when a second collection is walked, as when another tool asks for one too. */
    if (id == BULK_NODE && index < graph->next_node_event)
        return false;
    if (id == BULK_NODE) {
        graph->has_node_gap |= index != graph->next_node_event;
        graph->next_node_event = index + 1;
    }
    graph->has_edge_gap |= id == BULK_EDGE && index != graph->next_edge_event++;
    for (; count && cursor_left(&cur); count--) {
        if (id == BULK_TYPE)
            take_type(graph, &cur);
        else if (id == BULK_STATIC)
            take_static(graph, &cur);
        else
            (id == BULK_NODE   ? take_node
             : id == BULK_EDGE ? take_edge
             : id == BULK_ROOT ? take_root
                               : take_dependent)(graph, &cur, pointer_size);
    }
    return true;
}

bool heap_graph_is_whole(const struct heap_graph *graph)
{
    return !graph->is_cut;
}

static struct node *nodes_of(const struct heap_graph *graph, size_t *count)
{
    *count = graph->nodes.size / sizeof(struct node);
    return (struct node *)(void *)graph->nodes.data;
}

/* The address's slot, or the free one where it would go. The seed keeps a process from choosing collisions. */
static uint32_t *slot_of(const struct heap_graph *graph, uint64_t address)
{
    const struct node *nodes = nodes_of(graph, &(size_t){0});
    size_t at = XXH3_64bits_withSeed(&address, sizeof address, (uintptr_t)graph) % graph->slot_count;
    while (graph->slots[at] && nodes[graph->slots[at] - 1].address != address)
        at = (at + 1) % graph->slot_count;
    return &graph->slots[at];
}

static struct node *node_at(const struct heap_graph *graph, uint64_t address)
{
    uint32_t number = *slot_of(graph, address);
    return number ? &nodes_of(graph, &(size_t){0})[number - 1] : NULL;
}

/* A type that is on the path already leads back there, so that all of a linked list or a tree has one path. */
static uint32_t extend_path(struct heap_graph *graph, uint32_t from, uint32_t type)
{
    struct tally *paths = graph->paths;
    uint64_t step = (uint64_t)from << 32 | type;
    const struct tally *known = id_map_get(&graph->path_by_step, step);
    if (known)
        return (uint32_t)(known - paths);
    unsigned depth = 0;
    for (uint32_t at = from; paths[at].parent; at = paths[at].parent, depth++)
        if (paths[at].type == type)
            return at;
    if (depth == MAX_DEPTH || graph->path_count == MAX_PATHS ||
        !id_map_put(&graph->path_by_step, step, &paths[graph->path_count]))
        return from;
    paths[graph->path_count] = (struct tally){.root = paths[from].root, .parent = from, .type = type};
    return graph->path_count++;
}

static void reach(struct heap_graph *graph, struct node *node, uint32_t from)
{
    if (!node || node->path)
        return;
    if (graph->reached++ % OBJECTS_A_NOTE == 0)
        task_note_progress();
    node->path = extend_path(graph, from, node->type);
    struct tally *path = &graph->paths[node->path];
    if (path->parent && path->type == node->type)
        count_in(path, node->size);
    count_in(&graph->paths[path->root], node->size);
    if (graph->first_queued)
        graph->last_queued->next_in_queue = (uint32_t)(node - nodes_of(graph, &(size_t){0}));
    else
        graph->first_queued = node;
    graph->last_queued = node;
}

/* Breadth first, from those that were reached since the last call. */
static void spread(struct heap_graph *graph)
{
    struct node *nodes = nodes_of(graph, &(size_t){0});
    size_t edge_count = graph->edges.size / sizeof(uint64_t);
    for (struct node *node; (node = graph->first_queued);) {
        for (size_t i = node->first_edge; i < edge_count && i - node->first_edge < node->edge_count; i++)
            reach(graph, node_at(graph, load_u64(graph->edges.data + i * sizeof(uint64_t))), node->path);
        graph->first_queued = node == graph->last_queued ? NULL : &nodes[node->next_in_queue];
    }
}

static void spread_from_roots(struct heap_graph *graph, bool statics)
{
    for (size_t at = 0; at < graph->roots.size; at += sizeof(struct hold)) {
        const struct hold *hold = (const void *)(graph->roots.data + at);
        if ((hold->holder >= FIRST_STATIC) == statics)
            reach(graph, node_at(graph, hold->held), (uint32_t)hold->holder);
    }
    spread(graph);
}

/* A ConditionalWeakTable's key keeps its value alive. */
static void spread_from_keys(struct heap_graph *graph)
{
    for (size_t at = 0; at < graph->dependents.size; at += sizeof(struct hold)) {
        const struct hold *hold = (const void *)(graph->dependents.data + at);
        const struct node *key = node_at(graph, hold->holder);
        if (key && key->path)
            reach(graph, node_at(graph, hold->held), key->path);
    }
    spread(graph);
}

static bool find_paths(struct heap_graph *graph)
{
    size_t count;
    struct node *nodes = nodes_of(graph, &count);
    graph->slot_count = SLOTS_A_NODE * count + 1;
    if (!(graph->slots = calloc(graph->slot_count, sizeof *graph->slots)))
        return false;
    for (size_t i = 0; i < count; i++)
        *slot_of(graph, nodes[i].address) = (uint32_t)i + 1;
    spread_from_roots(graph, true);
    spread_from_roots(graph, false);
    for (int pass = 0; pass < DEPENDENT_PASSES; pass++)
        spread_from_keys(graph);
    for (size_t i = 0; i < count; i++) {
        reach(graph, &nodes[i], ROOT_UNKNOWN);
        spread(graph);
    }
    return true;
}

static const char *type_name(const struct tally *type)
{
    return type->name ? type->name : "(unnamed)";
}

static void append_path(const struct heap_graph *graph, const struct tally *path, struct buffer *out)
{
    if (!path->parent)
        return;
    append_path(graph, &graph->paths[path->parent], out);
    buffer_printf(out, "%s%s", out->size ? " > " : "", type_name(&graph->types[path->type]));
}

static struct heap_share describe(const struct heap_graph *graph, struct heap_share share, const struct tally *tally,
                                  struct buffer *text)
{
    share.objects = tally->objects;
    share.bytes = tally->bytes;
    if (share.kind != HEAP_ROOT)
        share.type = type_name(share.kind == HEAP_TYPE ? tally : &graph->types[tally->type]);
    if (share.kind != HEAP_TYPE)
        share.root = tally->root < FIRST_STATIC ? root_names[tally->root] : graph->paths[tally->root].name;
    if (share.kind == HEAP_PATH) {
        text->size = 0;
        append_path(graph, tally, text);
        share.path = buffer_text(text);
    }
    return share;
}

static int compare_largest_first(const void *left, const void *right)
{
    const struct tally *a = *(const struct tally *const *)left, *b = *(const struct tally *const *)right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes) : (a > b) - (a < b);
}

bool heap_graph_summarise(struct heap_graph *graph, void (*tell)(void *context, const struct heap_share *share),
                          void *context)
{
    static const size_t most[] = {[HEAP_TYPE] = TOLD_TYPES, [HEAP_ROOT] = TOLD_ROOTS, [HEAP_PATH] = TOLD_PATHS};
    if (!find_paths(graph))
        return false;
    const struct tally **ranked = calloc(GREATER(graph->type_count, graph->path_count), sizeof *ranked);
    if (!ranked)
        return false;
    struct buffer text = {0};
    struct heap_share share = {HEAP_ALL, graph->all.objects, graph->all.bytes, .type = NULL};
    tell(context, &share);
    while (share.kind++ < HEAP_PATH) {
        bool is_type = share.kind == HEAP_TYPE;
        const struct tally *first = is_type ? graph->types : graph->paths;
        size_t count = 0;
        for (const struct tally *each = first; each < first + (is_type ? graph->type_count : graph->path_count); each++)
            if (each->objects && (each->parent != 0) == (share.kind == HEAP_PATH))
                ranked[count++] = each;
        qsort(ranked, count, sizeof *ranked, compare_largest_first);
        for (size_t i = 0; i < LESSER(count, most[share.kind]); i++) {
            struct heap_share described = describe(graph, share, ranked[i], &text);
            tell(context, &described);
        }
    }
    bool ok = !text.failed;
    buffer_free(&text);
    free(ranked);
    return ok;
}
