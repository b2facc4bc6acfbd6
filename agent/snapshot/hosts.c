#include "snapshot/hosts.h"
#include "base/array.h"
#include "base/id_map.h"
#include "base/json.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "base/unicode.h"
#include "base/units.h"
#include "os/file.h"
#include "os/process.h"
#include "snapshot/store.h"
#include <stdio.h>
#include <stdlib.h>

#define PID_STEP 10000000U /* Above any pid of Linux, and it leaves the digits readable. */
#define MOST_PROCESSES 1000000
#define LONGEST_HOST_NAME 64

struct hosts {
    struct host *items;
    size_t count;
    json_t *alignment;
    struct id_map by_own_pid, by_pid; /* Of struct host_process, which the first owns. */
};

static bool is_name_taken(const struct hosts *hosts, const struct host *host)
{
    for (size_t i = 0; i < host->index; i++)
        if (strcmp(hosts->items[i].name, host->name) == 0)
            return true;
    return false;
}

static void name_host(const struct hosts *hosts, struct host *host)
{
    const char *stated = json_text_of(input_manifest(host->input), "host");
    const char *name = *stated ? stated : path_name(input_path(host->input));
    int size = (int)utf8_valid_prefix(name, LESSER(strlen(name), LONGEST_HOST_NAME));
    snprintf(host->name, sizeof host->name, "%.*s", size, name);
    for (unsigned number = 2; is_name_taken(hosts, host); number++)
        snprintf(host->name, sizeof host->name, "%.*s#%u", size, name, number);
}

bool hosts_create(struct input *const *inputs, size_t count, struct hosts **out, struct error *err)
{
    struct hosts *hosts = calloc(1, sizeof *hosts);
    if (!hosts || !(hosts->items = calloc(count, sizeof *hosts->items))) {
        for (size_t i = 0; i < count; i++)
            input_close(inputs[i]);
        free(hosts);
        return error_no_memory(err);
    }
    for (; hosts->count < count; hosts->count++) {
        hosts->items[hosts->count] = (struct host){inputs[hosts->count], .index = hosts->count};
        name_host(hosts, &hosts->items[hosts->count]);
    }
    *out = hosts;
    return true;
}

void hosts_free(struct hosts *hosts)
{
    if (!hosts)
        return;
    for (size_t i = 0; i < hosts->count; i++)
        input_close(hosts->items[i].input);
    id_map_free(&hosts->by_pid, NULL);
    id_map_free(&hosts->by_own_pid, free);
    json_decref(hosts->alignment);
    free(hosts->items);
    free(hosts);
}

size_t hosts_count(const struct hosts *hosts)
{
    return hosts->count;
}

const struct host *hosts_at(const struct hosts *hosts, size_t index)
{
    return &hosts->items[index];
}

static const json_t *clock_of(const struct hosts *hosts, size_t index)
{
    return json_array_get(json_object_get(hosts->alignment, "clocks"), index);
}

void hosts_align(struct hosts *hosts, json_t *alignment)
{
    hosts->alignment = json_incref(alignment);
    for (size_t i = 0; i < hosts->count; i++)
        hosts->items[i].offset = json_count_of(clock_of(hosts, i), "offset");
}

json_t *hosts_alignment(const struct hosts *hosts)
{
    return hosts->alignment;
}

uint32_t hosts_pid(struct hosts *hosts, size_t index, uint32_t own_pid)
{
    uint64_t key = (uint64_t)index << 32 | own_pid;
    struct host_process *process = id_map_get(&hosts->by_own_pid, key);
    if (process || own_pid == 0) /* Every host's idle CPUs. */
        return process ? process->pid : 0;
    uint32_t pid = own_pid == EVENT_NO_ID ? PID_STEP : own_pid;
    while (pid == 0 || pid == EVENT_NO_ID || id_map_get(&hosts->by_pid, pid))
        pid += PID_STEP;
    if (hosts->by_pid.count == MOST_PROCESSES || !(process = malloc(sizeof *process)) ||
        !id_map_put(&hosts->by_own_pid, key, process)) {
        free(process);
        return EVENT_NO_ID;
    }
    *process = (struct host_process){&hosts->items[index], pid, own_pid};
    if (!id_map_put(&hosts->by_pid, pid, process))
        process->pid = EVENT_NO_ID;
    return process->pid;
}

const struct host_process *hosts_find_process(const struct hosts *hosts, uint32_t pid)
{
    return id_map_get(&hosts->by_pid, pid);
}

struct host_reader {
    struct reader reader;
    struct hosts *hosts;
    const struct host *host;
    struct event event;
    char own_name[PROCESS_NAME_CAPACITY], name[PROCESS_NAME_CAPACITY + HOST_NAME_CAPACITY];
};

static const char *name_process(struct host_reader *reader, const char *own_name)
{
    if (!*reader->name || strcmp(reader->own_name, own_name) != 0) {
        int size = (int)utf8_valid_prefix(own_name, LESSER(strlen(own_name), sizeof reader->own_name - 1));
        snprintf(reader->own_name, sizeof reader->own_name, "%.*s", size, own_name);
        snprintf(reader->name, sizeof reader->name, "%.*s@%s", size, own_name, reader->host->name);
    }
    return reader->name;
}

static bool finish_reading(struct host_reader *reader, struct error *err)
{
    const struct input *input = reader->host->input;
    reader->reader.damaged = input_is_damaged(input);
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        int64_t complete_from = input_complete_from(input, kind);
        reader->reader.lost[kind] = input_lost(input, kind);
        reader->reader.complete_from[kind] = complete_from ? time_add(complete_from, -reader->host->offset) : 0;
    }
    return string_list_merge(&reader->reader.warnings, input_warnings(input)) || error_no_memory(err);
}

static enum read_result next_event(struct reader *base, const struct event **event, struct error *err)
{
    struct host_reader *reader = (struct host_reader *)base;
    const struct host *host = reader->host;
    const struct event *own;
    enum read_result result = input_next(host->input, &own, err);
    if (result != READ_EVENT)
        return result == READ_END && finish_reading(reader, err) ? READ_END : READ_FAILED;
    base->bytes_done = input_bytes_done(host->input);
    reader->event = *own;
    reader->event.time = time_add(own->time, -host->offset);
    reader->event.pid = hosts_pid(reader->hosts, host->index, own->pid);
    if (own->cpu != EVENT_NO_ID)
        reader->event.cpu = own->cpu * (uint32_t)reader->hosts->count + (uint32_t)host->index;
    if (own->pid == EVENT_NO_ID)
        reader->event.process = host->name;
    else if (own->pid != 0 && own->process)
        reader->event.process = name_process(reader, own->process);
    *event = &reader->event;
    return READ_EVENT;
}

static void close_reader(struct reader *reader)
{
    free(reader);
}

bool hosts_open_reader(struct hosts *hosts, size_t index, struct reader **out, struct error *err)
{
    static const struct reader_ops ops = {.next = next_event, .close = close_reader};
    if (!input_rewind(hosts->items[index].input, err))
        return false;
    struct host_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return error_no_memory(err);
    *reader = (struct host_reader){.reader.ops = &ops, .hosts = hosts, .host = &hosts->items[index]};
    *out = &reader->reader;
    return true;
}

static bool read_time(const struct host *host, const json_t *object, const char *key, int64_t *time)
{
    bool is_read = timestamp_parse(json_text_of(object, key), time, NULL);
    *time = is_read ? time_add(*time, -host->offset) : 0;
    return is_read;
}

static void set_time(json_t *object, const char *key, int64_t time)
{
    json_object_set_new(object, key, json_string(timestamp_text(time).text));
}

static void keep_later(const struct host *host, json_t *whole, const json_t *own, const char *key)
{
    int64_t time, known;
    if (read_time(host, own, key, &time) && (!timestamp_parse(json_text_of(whole, key), &known, NULL) || time > known))
        set_time(whole, key, time);
}

/* A firing, or an event of its evidence. */
static json_t *translate(struct hosts *hosts, const struct host *host, const json_t *own, bool is_event)
{
    json_t *copy = json_is_object(own) ? json_deep_copy(own) : json_object(), *pid = json_object_get(own, "pid");
    int64_t time;
    if (read_time(host, own, "time", &time))
        set_time(copy, "time", time);
    uint32_t own_pid = json_is_integer(pid) ? (uint32_t)json_integer_value(pid) : EVENT_NO_ID;
    if (own_pid != EVENT_NO_ID)
        json_object_set_new(copy, "pid", json_integer(hosts_pid(hosts, host->index, own_pid)));
    if (own_pid != EVENT_NO_ID && is_event)
        json_object_set_new(copy, "process", json_sprintf("%s@%s", json_text_of(own, "process"), host->name));
    return copy;
}

static void add_firings(struct hosts *hosts, const struct host *host, json_t *manifest, bool with_evidence)
{
    json_t *firings = json_object_get(manifest, "firings");
    size_t i, j;
    const json_t *own, *event;
    json_array_foreach (json_object_get(input_manifest(host->input), "firings"), i, own) {
        if ((json_array_size(json_object_get(own, "evidence")) > 0) != with_evidence)
            continue;
        json_t *firing = translate(hosts, host, own, false), *evidence = json_array();
        json_array_foreach (json_object_get(own, "evidence"), j, event)
            json_array_append_new(evidence, translate(hosts, host, event, true));
        json_object_set_new(firing, "evidence", evidence);
        json_object_set_new(firing, "reason", json_sprintf("%s: %s", host->name, json_text_of(own, "reason")));
        if (json_array_size(firings) == 0)
            json_object_set_new(manifest, "kind", json_string(json_text_of(input_manifest(host->input), "kind")));
        json_array_append_new(firings, firing);
    }
}

/* A session is whole from when every host's is. */
static void add_sessions(const struct host *host, json_t *sessions)
{
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        const char *name = session_kind_name(kind);
        const json_t *own = json_object_get(json_object_get(input_manifest(host->input), "sessions"), name);
        if (own && !json_object_get(sessions, name))
            json_object_set_new(sessions, name, json_object());
        json_t *whole = json_object_get(sessions, name);
        keep_later(host, whole, own, "first");
        keep_later(host, whole, own, "last");
        json_object_set_new(whole, "lost",
                            json_integer(time_add(json_count_of(whole, "lost"), json_count_of(own, "lost"))));
        if (json_is_true(json_object_get(own, "wrapped")))
            json_object_set_new(whole, "wrapped", json_true());
    }
}

static void add_lists(const struct host *host, json_t *manifest)
{
    size_t index;
    const json_t *own = input_manifest(host->input), *each;
    json_array_foreach (json_object_get(own, "warnings"), index, each)
        if (json_is_string(each))
            json_array_append_new(json_object_get(manifest, "warnings"),
                                  json_sprintf("On %s: %s", host->name, json_string_value(each)));
    json_array_foreach (json_object_get(own, "files"), index, each) {
        const char *name = json_text_of(each, "name");
        if (strchr(name, '/') && !text_starts_with(name, SNAPSHOT_SCRIPTS "/"))
            json_array_append_new(json_object_get(manifest, "files"),
                                  json_pack("{so sI}", "name", json_sprintf("%s: %s", host->name, name), "bytes",
                                            json_count_of(each, "bytes")));
    }
}

static void add_host(const struct hosts *hosts, const struct host *host, json_t *manifest)
{
    const json_t *clock = clock_of(hosts, host->index), *error = json_object_get(clock, "error");
    json_array_append_new(
        json_object_get(manifest, "hosts"),
        json_pack("{ss so sf so sI}", "name", host->name, "input",
                  json_repaired_string(path_name(input_path(host->input))), "offset_seconds",
                  (double)host->offset / (double)SECOND, "error_seconds",
                  json_is_integer(error) ? json_real(json_number_value(error) / (double)SECOND) : json_null(),
                  "matched_calls", json_count_of(clock, "calls")));
    if (!json_is_integer(error))
        json_array_append_new(
            json_object_get(manifest, "warnings"),
            json_sprintf("No calls show how the clocks of %s and %s differ, so they are taken to agree.", host->name,
                         hosts->items[0].name));
}

static json_t *translate_calls(struct hosts *hosts)
{
    size_t i, j;
    json_t *calls = json_deep_copy(json_object_get(hosts->alignment, "calls")), *call, *end;
    json_array_foreach (calls, i, call)
        json_array_foreach (json_object_get(call, "ends"), j, end) {
            const struct host *host = &hosts->items[json_count_of(end, "host")];
            json_integer_set(json_object_get(end, "pid"),
                             hosts_pid(hosts, host->index, (uint32_t)json_count_of(end, "pid")));
            json_integer_set(json_object_get(end, "time"), time_add(json_count_of(end, "time"), -host->offset));
        }
    return calls;
}

json_t *hosts_manifest(struct hosts *hosts)
{
    json_t *manifest = json_pack("{s[] s{} s[] s[] s[]}", "firings", "sessions", "warnings", "files", "hosts");
    struct buffer names = {0};
    for (const struct host *host = hosts->items; manifest && host < hosts->items + hosts->count; host++) {
        const char *id = json_text_of(input_manifest(host->input), "id");
        if (*id && !json_object_get(manifest, "id"))
            json_object_set_new(manifest, "id", json_sprintf("%s and %u more", id, (unsigned)hosts->count - 1));
        buffer_printf(&names, "%s%s", names.size ? ", " : "", host->name);
        keep_later(host, manifest, input_manifest(host->input), "end");
        add_firings(hosts, host, manifest, true);
        add_sessions(host, json_object_get(manifest, "sessions"));
        add_host(hosts, host, manifest);
        add_lists(host, manifest);
    }
    /* Those that only joined in come last, since the first firing is the incident's. */
    for (size_t i = 0; i < hosts->count; i++)
        add_firings(hosts, &hosts->items[i], manifest, false);
    bool is_made = json_object_set_new(manifest, "host", json_string(buffer_text(&names))) == 0 &&
                   json_object_set_new(manifest, "calls", translate_calls(hosts)) == 0;
    buffer_free(&names);
    if (is_made)
        return manifest;
    json_decref(manifest);
    return NULL;
}
