#include "report/summary.h"
#include "analysis/documents.h"
#include "analysis/findings.h"
#include "analysis/records.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "report/lead_up.h"
#include "report/mishaps.h"
#include "report/span_statistics.h"
#include "snapshot/store.h"
#include <stdlib.h>

#define LISTED_BUSIEST 15
#define LISTED_FIRINGS 50
#define LISTED_WARNINGS 60
#define LISTED_ATTACHMENTS 100
#define EVIDENCE_BYTES (200 * KILOBYTE)
#define SENTENCE_CAPACITY 1000

/* Why a process deserves a lane in the report; the more, the higher its place. */
enum { HAS_SPANS = 1, HAS_EXCEPTIONS = 2, HAS_FAILED = 4, IS_SUBJECT = 8 };

struct summary {
    struct walker *walker;
    struct coverage sessions[SESSION_KIND_COUNT];
    struct span_statistics spans;
    struct mishaps mishaps;
    struct lead_up lead_up;
    json_t *heap;
};

static void raise_interest(const struct summary *summary, uint32_t pid, unsigned reason)
{
    struct traced_process *process = item_set_find(&summary->walker->processes, pid);
    if (process)
        process->interest |= reason;
}

/* Each kind comes largest first. */
static void take_heap(struct summary *summary, const struct event *event)
{
    json_t *list = json_object_get(summary->heap, event->schema->name);
    if (!list || json_array_size(list) == LISTED_BUSIEST)
        return;
    struct record record = {0};
    struct buffer scratch = {0};
    record_add_fields(&record, event, &scratch);
    json_object_set_new(record.fields, "pid", json_integer(event->pid));
    json_object_set_new(record.fields, "process", json_repaired_string(event->process ? event->process : ""));
    json_array_append_new(list, record.fields);
    buffer_free(&scratch);
}

static void take_event(void *context, const struct event *event, const struct event_type *type)
{
    struct summary *summary = context;
    struct coverage *session = &summary->sessions[event->session];
    if (session->events++ == 0)
        session->first = event->time;
    session->last = event->time;
    if (type->role == ROLE_HEAP)
        take_heap(summary, event);
    lead_up_offer(&summary->lead_up, summary->walker, event, type);
}

static void take_span(void *context, const struct span *span)
{
    struct summary *summary = context;
    span_statistics_add(&summary->spans, span);
    if (strcmp(span->kind->name, "disk.io") != 0)
        raise_interest(summary, span->pid, HAS_SPANS);
}

static void take_moment(void *context, const struct moment *moment, const struct event *origin)
{
    struct summary *summary = context;
    mishaps_add(&summary->mishaps, moment, origin);
    if (moment->kind == MOMENT_EXCEPTION)
        raise_interest(summary, moment->pid, HAS_EXCEPTIONS);
    else if (moment->kind == MOMENT_FAILURE && strcmp(moment->title, "error") != 0)
        raise_interest(summary, moment->pid, HAS_FAILED);
}

static void take_loss(void *context, const struct loss *loss)
{
    struct summary *summary = context;
    summary->sessions[loss->session].lost[loss->place] += loss->count;
}

/* The manifest knows when a session was complete and all that it lost; a bare log tells what it can. */
static json_t *describe_session(const struct summary *summary, enum session_kind kind)
{
    const struct input *input = summary->walker->input;
    const json_t *stated = json_object_get(json_object_get(input_manifest(input), "sessions"), session_kind_name(kind));
    struct coverage found = summary->sessions[kind];
    int64_t complete_from = input_complete_from(input, kind);
    if (complete_from != 0)
        found.first = GREATER(found.first, complete_from);
    if (!manifest_time(stated, "first", &found.first) && found.events == 0)
        return NULL;
    if (!manifest_time(stated, "last", &found.last) || found.last < found.first)
        found.last = GREATER(found.first, found.last);
    uint64_t lost = GREATER(coverage_lost(&found), input_lost(input, kind));
    lost = GREATER(lost, (uint64_t)GREATER(json_count_of(stated, "lost"), 0));
    bool wrapped = complete_from != 0 || json_is_true(json_object_get(stated, "wrapped"));
    return json_pack("{so so sf sI sI sb}", "first", json_from_time(found.first), "last", json_from_time(found.last),
                     "history_seconds", (double)time_between(found.first, found.last) / (double)SECOND, "events",
                     (json_int_t)found.events, "lost", (json_int_t)lost, "wrapped", wrapped);
}

static void describe_sessions(const struct summary *summary, json_t *document)
{
    json_t *sessions = json_object();
    int64_t shared_from = summary->walker->first, first;
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        json_t *session = describe_session(summary, kind);
        if (manifest_time(session, "first", &first))
            shared_from = GREATER(shared_from, first);
        if (session)
            json_object_set_new(sessions, session_kind_name(kind), session);
    }
    bool has_both = json_object_size(sessions) == SESSION_KIND_COUNT;
    json_object_set_new(document, "sessions", sessions);
    json_object_set_new(document, "both_from", has_both ? json_from_time(shared_from) : json_null());
}

static json_t *stated_text(const json_t *object, const char *key)
{
    return json_from_long_text(json_text_of(object, key), SENTENCE_CAPACITY);
}

static json_t *describe_firing(const json_t *firing, size_t *evidence_bytes)
{
    json_t *kept = json_array(), *event;
    size_t index;
    json_array_foreach (json_object_get(firing, "evidence"), index, event) {
        size_t size = json_dumpb(event, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY);
        if (json_is_object(event) && *evidence_bytes + size <= EVIDENCE_BYTES) {
            *evidence_bytes += size;
            json_array_append(kept, event);
        }
    }
    int64_t time = 0;
    return json_pack("{so so so sb so}", "time",
                     manifest_time(firing, "time", &time) ? json_from_time(time) : json_null(), "rule",
                     stated_text(firing, "rule"), "reason", stated_text(firing, "reason"), "uncertain",
                     json_is_true(json_object_get(firing, "uncertain")), "evidence", kept);
}

static json_t *describe_firings(const json_t *firings)
{
    json_t *list = json_array();
    size_t evidence_bytes = 0;
    for (size_t i = 0; i < LESSER(json_array_size(firings), LISTED_FIRINGS); i++)
        json_array_append_new(list, describe_firing(json_array_get(firings, i), &evidence_bytes));
    return list;
}

static json_t *describe_warnings(const struct walker *walker)
{
    json_t *list = json_array();
    const json_t *stated = json_object_get(input_manifest(walker->input), "warnings");
    for (size_t i = 0; i < LESSER(json_array_size(stated), LISTED_WARNINGS); i++)
        if (json_is_string(json_array_get(stated, i)))
            json_array_append_new(list,
                                  json_from_long_text(json_string_value(json_array_get(stated, i)), SENTENCE_CAPACITY));
    if (walker->forgotten_spans > 0)
        json_array_append_new(list, json_sprintf("%s spans are not shown, since too many were open at once",
                                                 count_text(walker->forgotten_spans).text));
    return list;
}

static json_t *describe_damage(const struct input *input)
{
    json_t *list = json_array();
    const struct string_list *found = input_warnings(input);
    for (size_t i = 0; i < LESSER(found->count, LISTED_WARNINGS); i++)
        json_array_append_new(list, json_from_long_text(found->items[i], SENTENCE_CAPACITY));
    return list;
}

/* What the snapshot holds for people to open: any file in a folder, but for the scripts. */
static json_t *describe_attachments(const json_t *manifest)
{
    json_t *list = json_array(), *file;
    size_t index;
    json_array_foreach (json_object_get(manifest, "files"), index, file) {
        const char *name = json_text_of(file, "name");
        if (strchr(name, '/') && !text_starts_with(name, SNAPSHOT_SCRIPTS "/") &&
            json_array_size(list) < LISTED_ATTACHMENTS)
            json_array_append_new(
                list, json_pack("{so sI}", "name", stated_text(file, "name"), "bytes", json_count_of(file, "bytes")));
    }
    return list;
}

/* The rest of a summary is worth having where the analysers cannot run. */
static json_t *describe_causes(struct walker *walker)
{
    struct error err = {0};
    json_t *causes = findings_make(walker, NULL, 0, &err);
    return causes ? causes
                  : json_pack("{s[] s[o] sn}", "findings", "missing", json_repaired_string(err.message), "symptom");
}

/* Process 0 is the CPUs' idle time. */
static uint64_t weigh_process(const void *item)
{
    const struct traced_process *process = item;
    return process->pid == 0 ? 0 : process->count;
}

/* A rundown says nothing of what the application did, so bookkeeping comes last. */
static uint64_t weigh_type(const void *item)
{
    const struct event_type *type = item;
    return type->count + (type->role == ROLE_BOOKKEEPING ? 0 : UINT64_MAX / 2);
}

static void describe_busiest(const struct walker *walker, json_t *document)
{
    json_t *processes = json_array(), *types = json_array();
    void *top[LISTED_BUSIEST];
    for (size_t i = 0, count = item_set_top(&walker->processes, weigh_process, top, LISTED_BUSIEST); i < count; i++) {
        const struct traced_process *process = top[i];
        json_array_append_new(processes, json_pack("{sI ss sI}", "pid", (json_int_t)process->pid, "name", process->name,
                                                   "events", (json_int_t)process->count));
    }
    for (size_t i = 0, count = item_set_top(&walker->types, weigh_type, top, LISTED_BUSIEST); i < count; i++) {
        const struct event_type *type = top[i];
        json_array_append_new(types, json_pack("{ss sI}", "name", type->name, "events", (json_int_t)type->count));
    }
    json_object_set_new(document, "processes", processes);
    json_object_set_new(document, "event_types", types);
}

static json_t *describe_identity(const struct walker *walker)
{
    const json_t *manifest = input_manifest(walker->input), *firings = json_object_get(manifest, "firings");
    char *path = path_resolve(input_path(walker->input), NULL);
    const char *name = *json_text_of(manifest, "id") ? json_text_of(manifest, "id")
                                                     : path_name(path ? path : input_path(walker->input));
    json_t *document = json_pack(
        "{so so so so so sI so sI so sb so}", "id", json_from_long_text(name, SENTENCE_CAPACITY), "host",
        stated_text(manifest, "host"), "kind", stated_text(manifest, "kind"), "first", json_from_time(walker->first),
        "end", json_from_time(walker->last), "events", (json_int_t)walker->events, "firings", describe_firings(firings),
        "firing_count", (json_int_t)json_array_size(firings), "warnings", describe_warnings(walker), "damaged",
        input_is_damaged(walker->input), "problems", describe_damage(walker->input));
    free(path);
    return document;
}

static json_t *describe(struct summary *summary)
{
    json_t *document = describe_identity(summary->walker);
    if (!document)
        return NULL;
    describe_sessions(summary, document);
    describe_busiest(summary->walker, document);
    span_statistics_describe(&summary->spans, summary->walker, document);
    mishaps_describe(&summary->mishaps, document);
    json_object_set(document, "heap", summary->heap);
    json_object_set_new(document, "lead_up", lead_up_describe(&summary->lead_up, summary->walker));
    json_object_set_new(document, "attachments", describe_attachments(input_manifest(summary->walker->input)));
    json_object_update_new(document, describe_causes(summary->walker));
    return document;
}

json_t *summary_make(struct walker *walker, struct error *err)
{
    struct summary *summary = calloc(1, sizeof *summary);
    if (!summary) {
        error_no_memory(err);
        return NULL;
    }
    summary->walker = walker;
    summary->heap = json_pack("{s[] s[] s[] s[]}", "summary", "type", "root", "path");
    summary->mishaps = mishaps_begin(walker);
    const struct observer observer = {
        .context = summary, .event = take_event, .span = take_span, .moment = take_moment, .loss = take_loss};
    json_t *document = NULL;
    if (walker_walk(walker, &observer, err) && !(document = describe(summary)))
        error_no_memory(err);
    raise_interest(summary, walker->subject, IS_SUBJECT);
    span_statistics_free(&summary->spans);
    mishaps_free(&summary->mishaps);
    lead_up_free(&summary->lead_up);
    json_decref(summary->heap);
    free(summary);
    return document;
}
