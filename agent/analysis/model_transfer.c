#include "analysis/model_transfer.h"
#include "analysis/documents.h"
#include "base/array.h"
#include "snapshot/hosts.h"
#include <stdlib.h>

#define ITEMS_IN_A_PART 500
#define MOST_FIRINGS 20
#define MOST_EVIDENCE 100
#define MOST_WARNINGS 10
#define TEXT_CAPACITY 600

/* Items go a part at a time, so that neither side ever holds them all as JSON. */
struct transfer {
    struct model *model;
    struct analyst *analyst;
    struct error *err;
    bool has_failed;
    const char *list;
    json_t *items;
    struct item_set stacks; /* Of size_t: each one's number. */
};

static void call(struct transfer *transfer, const char *function, json_t *argument)
{
    uint32_t line;
    if (transfer->has_failed) {
        json_decref(argument);
        return;
    }
    json_t *result = analyst_call(transfer->analyst, function, argument, &line, transfer->err);
    transfer->has_failed = !result;
    json_decref(result);
}

static void flush(struct transfer *transfer)
{
    if (transfer->items)
        call(transfer, "add", json_pack("{ss so}", "list", transfer->list, "items", transfer->items));
    transfer->items = NULL;
}

static void send_item(struct transfer *transfer, const char *list, json_t *item)
{
    if (transfer->items && (strcmp(list, transfer->list) != 0 || json_array_size(transfer->items) == ITEMS_IN_A_PART))
        flush(transfer);
    transfer->list = list;
    if (!transfer->items)
        transfer->items = json_array();
    if (json_array_append_new(transfer->items, item) != 0 && !transfer->has_failed)
        transfer->has_failed = !error_no_memory(transfer->err);
}

static void send_list(struct transfer *transfer, const char *list, const json_t *items)
{
    for (size_t i = 0; i < json_array_size(items); i++)
        send_item(transfer, list, json_incref(json_array_get(items, i)));
}

static uint64_t key_of_stack(const uint32_t *stack)
{
    return key_with_bytes(0, stack, (stack[0] + 1) * sizeof *stack);
}

static void send_stack(struct transfer *transfer, const uint32_t *stack)
{
    size_t *number;
    if (!stack || item_set_find(&transfer->stacks, key_of_stack(stack)) ||
        !(number = item_set_add(&transfer->stacks, key_of_stack(stack))))
        return;
    *number = transfer->stacks.count;
    json_t *frames = json_array();
    for (uint32_t i = 1; i <= stack[0]; i++)
        json_array_append_new(frames, json_integer(stack[i]));
    send_item(transfer, "stacks", frames);
}

static json_t *id_if_any(uint32_t id)
{
    return id == EVENT_NO_ID ? NULL : json_integer(id);
}

static json_t *describe_record(const struct transfer *transfer, const struct record *record)
{
    const struct walker *walker = transfer->model->walker;
    const size_t *stack = record->stack ? item_set_find(&transfer->stacks, key_of_stack(record->stack)) : NULL;
    return json_pack("{ss sf so* so* so* so* so* so* so* sO* sO*}", "kind", record->kind, "from",
                     walker_seconds(walker, record->start), "to",
                     record->end > record->start ? json_real(walker_seconds(walker, record->end)) : NULL, "pid",
                     id_if_any(record->pid), "tid", id_if_any(record->tid), "request",
                     record->request ? json_integer((json_int_t)(record->request >> 1)) : NULL, "weight",
                     record->weight > 0 ? json_real(record->weight) : NULL, "open",
                     record->is_open ? json_true() : NULL, "stack", stack ? json_integer((json_int_t)*stack) : NULL,
                     "name", record->name, "fields", record->fields);
}

static int compare_starts(const void *left, const void *right)
{
    const struct record *a = *(const struct record *const *)left, *b = *(const struct record *const *)right;
    return a->start != b->start ? (a->start > b->start) - (a->start < b->start) : (a > b) - (a < b);
}

static void send_records(struct transfer *transfer)
{
    const struct pile *piles = transfer->model->piles;
    size_t count = 0;
    for (size_t i = 0; i < PILE_COUNT; i++)
        count += piles[i].ranking.count;
    const struct record **all = calloc(count + 1, sizeof *all), **next = all;
    if (!all) {
        transfer->has_failed = !error_no_memory(transfer->err);
        return;
    }
    for (size_t i = 0; i < PILE_COUNT; i++)
        for (size_t j = 0; j < piles[i].ranking.count; j++)
            *next++ = (const struct record *)piles[i].ranking.items + j;
    qsort(all, count, sizeof *all, compare_starts);
    for (size_t i = 0; i < count; i++)
        send_stack(transfer, all[i]->stack);
    for (size_t i = 0; i < count; i++)
        send_item(transfer, "records", describe_record(transfer, all[i]));
    free(all);
}

/* The manifest is untrusted, so each member is given its expected type. */
static json_t *stated_id(const json_t *object, const char *key)
{
    json_t *id = json_object_get(object, key);
    return json_is_integer(id) ? id : NULL;
}

static json_t *stated_text(const json_t *object, const char *key)
{
    return json_from_long_text(json_text_of(object, key), NAME_CAPACITY);
}

static void send_hosts(struct transfer *transfer)
{
    struct input *input = transfer->model->walker->input, *member;
    for (size_t i = 0; (member = input_member(input, i)); i++) {
        const json_t *container = json_object_get(input_manifest(member), "container");
        const json_t *aligned =
            input_hosts(input) ? json_array_get(json_object_get(input_manifest(input), "hosts"), i) : NULL;
        json_t *error = json_object_get(aligned, "error_seconds");
        send_item(transfer, "hosts",
                  json_pack("{so so so sO* sO*}", "name",
                            aligned ? stated_text(aligned, "name") : stated_text(input_manifest(member), "host"),
                            "container", stated_text(container, *json_text_of(container, "name") ? "name" : "id"),
                            "pod", stated_text(container, "pod"), "offset", json_object_get(aligned, "offset_seconds"),
                            "error", json_is_real(error) ? error : NULL));
    }
}

static void send_processes(struct transfer *transfer)
{
    const struct walker *walker = transfer->model->walker;
    const struct hosts *hosts = input_hosts(walker->input);
    for (size_t i = 0; i < walker->processes.count; i++) {
        const struct traced_process *process = walker->processes.items[i];
        const struct host_process *own = hosts ? hosts_find_process(hosts, process->pid) : NULL;
        send_item(transfer, "processes",
                  json_pack("{sI so sI so*}", "pid", (json_int_t)process->pid, "name",
                            json_repaired_string(process->name), "host", own ? (json_int_t)own->host->index + 1 : 1,
                            "own_pid", id_if_any(own ? own->own_pid : process->pid)));
    }
}

static void send_calls(struct transfer *transfer)
{
    const struct walker *walker = transfer->model->walker;
    const json_t *calls = input_hosts(walker->input) ? json_object_get(input_manifest(walker->input), "calls") : NULL;
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *call = json_deep_copy(json_array_get(calls, i)), *end;
        size_t index;
        json_array_foreach (json_object_get(call, "ends"), index, end)
            json_object_set_new(end, "time", json_real(walker_seconds(walker, json_count_of(end, "time"))));
        send_item(transfer, "calls", call);
    }
}

static json_t *describe_evidence(const struct walker *walker, const json_t *evidence)
{
    json_t *list = json_array();
    size_t count = json_array_size(evidence);
    for (size_t i = count - LESSER(count, MOST_EVIDENCE); i < count; i++) {
        const json_t *event = json_array_get(evidence, i), *fields = json_object_get(event, "fields");
        int64_t time;
        if (manifest_time(event, "time", &time))
            json_array_append_new(list, json_pack("{sf so so sO* sO* so sf}", "at", walker_seconds(walker, time),
                                                  "provider", stated_text(event, "provider"), "event",
                                                  stated_text(event, "event"), "pid", stated_id(event, "pid"), "tid",
                                                  stated_id(event, "tid"), "name", stated_text(fields, "name"),
                                                  "interval", json_number_value(json_object_get(fields, "interval"))));
    }
    return list;
}

static json_t *describe_rest(const struct walker *walker)
{
    const json_t *manifest = input_manifest(walker->input);
    const json_t *stated = json_object_get(manifest, "firings"), *warnings = json_object_get(manifest, "warnings");
    json_t *firings = json_array(), *gaps = json_array();
    int64_t time;
    for (size_t i = 0; i < LESSER(json_array_size(stated), MOST_FIRINGS); i++)
        if (manifest_time(json_array_get(stated, i), "time", &time))
            json_array_append_new(
                firings, json_pack("{sf so}", "at", walker_seconds(walker, time), "evidence",
                                   describe_evidence(walker, json_object_get(json_array_get(stated, i), "evidence"))));
    for (size_t i = 0; i < LESSER(json_array_size(warnings), MOST_WARNINGS); i++)
        if (json_is_string(json_array_get(warnings, i)))
            json_array_append_new(gaps,
                                  json_from_long_text(json_string_value(json_array_get(warnings, i)), TEXT_CAPACITY));
    int64_t first = GREATER(walker->first, input_complete_from(walker->input, SESSION_USER));
    manifest_time(json_object_get(json_object_get(manifest, "sessions"), "user"), "first", &first);
    return json_pack("{s{sf sf so* so} so}", "input", "first", walker_seconds(walker, first), "last",
                     walker_seconds(walker, walker->last), "pid", id_if_any(walker->subject), "gaps", gaps, "firings",
                     firings);
}

bool model_transfer(struct model *model, struct analyst *analyst, struct error *err)
{
    struct transfer transfer = {model, analyst, err, .stacks = ITEM_SET_OF(size_t, SIZE_MAX)};
    send_list(&transfer, "frames", model->stacks.frames);
    send_hosts(&transfer);
    send_processes(&transfer);
    send_records(&transfer);
    send_calls(&transfer);
    json_t *usual = survey_describe_usual(&model->survey);
    send_list(&transfer, "usual", usual);
    json_decref(usual);
    flush(&transfer);
    call(&transfer, "complete", describe_rest(model->walker));
    item_set_free(&transfer.stacks);
    return !transfer.has_failed;
}
