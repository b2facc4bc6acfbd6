#include "snapshot/manifest.h"
#include "base/array.h"
#include "base/encoding.h"
#include "base/json.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "os/file.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

static const char *const kind_names[] = {
    [SNAPSHOT_TRIGGER] = "trigger",     [SNAPSHOT_MANUAL] = "manual", [SNAPSHOT_TEST] = "test",
    [SNAPSHOT_RECOVERED] = "recovered", [SNAPSHOT_FLEET] = "fleet",
};

const char *snapshot_kind_name(enum snapshot_kind kind)
{
    return kind_names[kind];
}

struct incident_id incident_id_from(const void *sixteen_bytes)
{
    struct incident_id id;
    for (size_t i = 0; i < sizeof id.text / 2; i++)
        snprintf(id.text + 2 * i, 3, "%02x", ((const uint8_t *)sixteen_bytes)[i]);
    return id;
}

bool incident_id_make(struct incident_id *out)
{
    uint8_t random[sizeof out->text / 2];
    if (uv_random(NULL, NULL, random, sizeof random, 0, NULL) != 0)
        return false;
    *out = incident_id_from(random);
    return true;
}

bool incident_id_parse(const char *text, struct incident_id *out)
{
    size_t length = strspn(text, "0123456789abcdef");
    text_put(out->text, sizeof out->text, text);
    return length == sizeof out->text - 1 && !text[length];
}

enum snapshot_kind manifest_kind(const json_t *manifest)
{
    for (size_t kind = 0; kind < COUNT_OF(kind_names); kind++)
        if (strcmp(json_text_of(manifest, "kind"), kind_names[kind]) == 0)
            return (enum snapshot_kind)kind;
    return SNAPSHOT_TRIGGER;
}

/* Takes both; returns the object, or NULL when either is missing or there is no memory. */
static json_t *with_member(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *count_to_json(uint64_t count)
{
    return json_integer((json_int_t)LESSER(count, (uint64_t)INT64_MAX));
}

json_t *coverage_to_json(const struct coverage *coverage)
{
    json_t *places = json_object();
    for (enum loss_place place = 0; place < LOSS_PLACE_COUNT; place++)
        places = with_member(places, loss_place_name(place), count_to_json(coverage->lost[place]));
    return json_pack("{ss ss so so sb so}", "first", timestamp_text(coverage->first).text, "last",
                     timestamp_text(coverage->last).text, "events", count_to_json(coverage->events), "lost",
                     count_to_json(coverage_lost(coverage)), "wrapped", coverage->wrapped, "lost_by", places);
}

/* It ends at `end` and not at the earliest `last`: a session that is quiet still covers the time. */
json_t *coverage_overlap_to_json(const struct coverage coverage[SESSION_KIND_COUNT], int64_t end)
{
    int64_t first = INT64_MIN;
    for (size_t kind = 0; kind < SESSION_KIND_COUNT; kind++)
        if (coverage[kind].present)
            first = GREATER(first, coverage[kind].first);
    if (first == INT64_MIN || first > end)
        return json_null();
    return json_pack("{ss ss}", "first", timestamp_text(first).text, "last", timestamp_text(end).text);
}

static json_t *sessions_to_json(const struct coverage *coverage)
{
    json_t *sessions = json_object();
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++)
        if (coverage[kind].present)
            sessions = with_member(sessions, session_kind_name(kind), coverage_to_json(&coverage[kind]));
    return sessions;
}

json_t *manifest_firing(const struct firing *firing)
{
    json_t *object = json_pack(
        "{ss so so sb}", "time", timestamp_text(firing->time).text, "rule", json_repaired_string(firing->rule),
        "reason", json_repaired_string(firing->reason ? firing->reason : ""), "uncertain", firing->uncertain);
    if (firing->subject.pid)
        object = with_member(object, "pid", json_integer(firing->subject.pid));
    if (firing->subject.name[0])
        object = with_member(object, "process", json_repaired_string(firing->subject.name));
    if (container_is_known(&firing->container))
        object = with_member(object, "container", container_to_json(&firing->container));
    if (firing->options.worst) {
        object = with_member(object, "worst", json_integer(firing->options.worst));
        object = with_member(object, "score", json_real(isfinite(firing->score) ? firing->score : 0));
    }
    return with_member(object, "evidence", firing->evidence ? json_deep_copy(firing->evidence) : json_array());
}

static json_t *firings_to_json(const struct snapshot_summary *summary)
{
    json_t *firings = json_array();
    for (size_t i = 0; i < summary->firing_count; i++) {
        if (json_array_append_new(firings, manifest_firing(&summary->firings[i])) != 0) {
            json_decref(firings);
            return NULL;
        }
    }
    return firings;
}

static const struct snapshot_part *part_of_file(const struct snapshot_summary *summary, const char *name)
{
    for (const struct snapshot_part *part = summary->parts; part < summary->parts + summary->part_count; part++)
        for (const char *const *glob = part->file_globs; *glob; glob++)
            if (glob_match(*glob, name))
                return part;
    return NULL;
}

/* A part that had nothing to save is left out. */
static json_t *parts_to_json(const struct snapshot_summary *summary, const json_t *files)
{
    static const char *const sensitivities[] = {[SENSITIVITY_SETTINGS] = "settings",
                                                [SENSITIVITY_EVENTS] = "events",
                                                [SENSITIVITY_TEXT] = "text",
                                                [SENSITIVITY_MEMORY] = "memory"};
    json_t *parts = json_array();
    for (const struct snapshot_part *part = summary->parts; part < summary->parts + summary->part_count; part++) {
        json_t *names = json_array(), *file;
        size_t index;
        json_array_foreach (files, index, file)
            if (part_of_file(summary, json_text_of(file, "name")) == part)
                json_array_append(names, json_object_get(file, "name"));
        const char *outcome = !part->failure ? "saved" : json_array_size(names) ? "partial" : "failed";
        if (part->failure || json_array_size(names))
            json_array_append_new(parts, json_pack("{ss ss ss sO so*}", "name", part->name, "outcome", outcome,
                                                   "sensitivity", sensitivities[part->sensitivity], "files", names,
                                                   "why", part->failure ? json_repaired_string(part->failure) : NULL));
        json_decref(names);
    }
    return parts;
}

json_t *manifest_create(const struct snapshot_summary *summary, const char *id, const char *host, uint64_t sequence,
                        json_t *files)
{
    json_t *manifest =
        json_pack("{si ss so ss ss so ss}", "format", SNAPSHOT_FORMAT, "id", id, "host",
                  json_repaired_string(host ? host : ""), "kind", kind_names[summary->kind], "end",
                  timestamp_text(summary->end).text, "sequence", count_to_json(sequence), "version", FLIGHTREC_VERSION);
    manifest = with_member(manifest, "incident", json_string(summary->incident.text));
    if (container_is_known(&summary->firings[0].container))
        manifest = with_member(manifest, "container", container_to_json(&summary->firings[0].container));
    if (summary->pinned_at)
        manifest = with_member(manifest, "pinned", json_string(timestamp_text(summary->pinned_at).text));
    manifest = with_member(manifest, "firings", firings_to_json(summary));
    manifest = with_member(manifest, "sessions", sessions_to_json(summary->coverage));
    manifest = with_member(manifest, "overlap", coverage_overlap_to_json(summary->coverage, summary->end));
    manifest = with_member(manifest, "warnings", summary->warnings ? json_from_list(summary->warnings) : json_array());
    manifest = with_member(manifest, "parts", parts_to_json(summary, files));
    return with_member(manifest, "files", files);
}

bool manifest_write(const json_t *manifest, const char *folder, struct error *err)
{
    char *text = json_dumps(manifest, JSON_INDENT(1)), *path = path_join(folder, SNAPSHOT_MANIFEST);
    struct file file = {0};
    bool written = text && path
                       ? file_open(path, FILE_MODE_NEW, &file, err) && file_write(&file, text, strlen(text), err) &&
                             file_write(&file, "\n", 1, err) && file_sync(&file, err)
                       : error_no_memory(err);
    file_close(&file);
    free(path);
    free(text);
    return written;
}

static bool check_format(const char *name, const json_t *manifest, struct error *err)
{
    long long format = json_count_of(manifest, "format");
    if (format > SNAPSHOT_FORMAT)
        return error_set(err, CAUSE_TOO_NEW,
                         "%s is in format %lld and this release knows format %d; read it with a newer flightrec", name,
                         format, SNAPSHOT_FORMAT);
    if (format < 1 || !json_is_array(json_object_get(manifest, "files")))
        return error_set(err, CAUSE_DAMAGED, "%s is not a snapshot's manifest: it lacks \"format\" or \"files\"", name);
    return true;
}

/* Version 0.1.0 put no bound on all evidence together. This copies a manifest, as the agent lays it out, without the
 * evidence that passes today's bound, and returns how many firings lose theirs. */
static uint64_t copy_bounding_evidence(const char *text, const char *end, struct buffer *out)
{
    static const char key[] = "\n   \"evidence\": ";
    uint64_t left = MANIFEST_EVIDENCE_MEMORY, dropped = 0;
    for (const char *at = text; (size_t)(end - at) > sizeof key;) {
        if (*at++ != '\n' || memcmp(at - 1, key, strlen(key)) != 0)
            continue;
        const char *start = at += strlen(key) - 1;
        uint64_t memory = json_memory_for(&at, end);
        if (memory <= left) {
            left -= memory;
            continue;
        }
        buffer_append(out, text, (size_t)(start - text));
        buffer_append_text(out, "[]");
        text = at;
        dropped++;
    }
    buffer_append(out, text, dropped ? (size_t)(end - text) : 0);
    return dropped;
}

static json_t *parse_within_limit(const char *text, size_t size, struct error *err)
{
    if (json_memory_for(&(const char *){text}, text + size) <= MANIFEST_MAX_MEMORY)
        return json_parse(text, size, MANIFEST_MAX_MEMORY, err);
    struct buffer shorter = {0};
    uint64_t dropped = copy_bounding_evidence(text, text + size, &shorter);
    const char *rest = buffer_text(&shorter);
    json_t *manifest = json_parse(*rest ? rest : text, *rest ? shorter.size : size, MANIFEST_MAX_MEMORY, err);
    json_array_append_new(json_object_get(manifest, "warnings"),
                          json_sprintf("The evidence of %s firing(s) is too large to read; it is in the file.",
                                       count_text(dropped).text));
    buffer_free(&shorter);
    return manifest;
}

json_t *snapshot_parse_manifest(const char *name, const void *text, size_t size, struct error *err)
{
    size_t mark_size;
    size_t skipped = text_encoding_of(text, size, &mark_size) == ENCODING_UTF8 ? mark_size : 0;
    json_t *manifest = parse_within_limit(size ? (const char *)text + skipped : "", size - skipped, err);
    if (!manifest) {
        error_wrap(err, "%s", name);
    } else if (!check_format(name, manifest, err)) {
        json_decref(manifest);
        manifest = NULL;
    }
    return manifest;
}

json_t *snapshot_read_manifest(const char *folder, struct error *err)
{
    char *path = path_join(folder, SNAPSHOT_MANIFEST);
    struct buffer text = {0};
    json_t *manifest = NULL;
    if (!path)
        error_no_memory(err);
    else if (file_read_whole(path, MANIFEST_MAX_SIZE, &text, err))
        manifest = snapshot_parse_manifest(path, text.data, text.size, err);
    buffer_free(&text);
    free(path);
    return manifest;
}
