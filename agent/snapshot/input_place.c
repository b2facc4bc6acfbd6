#include "snapshot/input_place.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "snapshot/store.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#define LATEST "latest"

static const char *choose_id(const char *name, const struct string_list *ids, const char *agent_dir, struct error *err)
{
    if (strcmp(name, LATEST) == 0) {
        if (ids->count > 0)
            return ids->items[ids->count - 1];
        error_set(err, CAUSE_MISSING, "%s has no snapshots yet; --dir names another agent's folder", agent_dir);
        return NULL;
    }
    if (string_list_has(ids, name))
        return name;
    struct suggestion suggestion = {.wanted = name};
    suggestion_offer(&suggestion, LATEST);
    for (size_t i = 0; i < ids->count; i++)
        suggestion_offer(&suggestion, ids->items[i]);
    /* Ids are so alike that the closest to a cut one may be another snapshot's. */
    for (size_t i = 0; i < ids->count; i++)
        if (text_starts_with(ids->items[i], name))
            suggestion.best = ids->items[i];
    error_set(err, CAUSE_MISSING, "%s: no such file or folder, and no such snapshot in %s", name, agent_dir);
    if (suggestion.best)
        error_advise(err, "did you mean %s?", suggestion.best);
    return NULL;
}

static char *or_no_memory(char *text, struct error *err)
{
    if (!text)
        error_no_memory(err);
    return text;
}

char *input_locate(const char *name, const char *agent_dir, struct error *err)
{
    if (!agent_dir || strcmp(name, "-") == 0 || path_name(name) != name || path_exists(name))
        return or_no_memory(text_copy(name), err);
    struct string_list ids = {0};
    const char *id = NULL;
    if (snapshot_list(agent_dir, &ids, err))
        id = choose_id(name, &ids, agent_dir, err);
    else
        error_wrap(err, "%s is no file or folder; looking for such a snapshot", name);
    char *path = id ? or_no_memory(text_format("%s/" SNAPSHOT_FOLDER "/%s", agent_dir, id), err) : NULL;
    string_list_free(&ids);
    return path;
}

bool input_load_manifest(const struct bundle *bundle, json_t **out, struct error *err)
{
    struct bundle_file *file = bundle_find(bundle, SNAPSHOT_MANIFEST);
    if (!file)
        return true;
    struct byte_source *source = &file->source;
    if (bundle->is_one_log)
        return error_set(err, CAUSE_USAGE, "%s only describes a snapshot; give its folder", source->name);
    if (source->size > MANIFEST_MAX_SIZE)
        return error_set(err, CAUSE_DAMAGED, "%s: larger than the limit of %s", source->name,
                         size_text(MANIFEST_MAX_SIZE).text);
    char *text = malloc((size_t)source->size + 1);
    if (!text)
        return error_no_memory(err);
    if (source->read_at(source, 0, text, (size_t)source->size, err))
        *out = snapshot_parse_manifest(source->name, text, (size_t)source->size, err);
    free(text);
    return *out != NULL;
}

static bool compute_checksum(struct byte_source *source, uint64_t *checksum, struct error *err)
{
    uint8_t chunk[128 * KILOBYTE];
    XXH3_state_t *state = XXH3_createState();
    if (!state)
        return error_no_memory(err);
    XXH3_64bits_reset(state);
    bool is_read = true;
    for (uint64_t offset = 0; is_read && offset < source->size; offset += sizeof chunk) {
        size_t size = (size_t)LESSER(sizeof chunk, source->size - offset);
        if ((is_read = source->read_at(source, offset, chunk, size, err)))
            XXH3_64bits_update(state, chunk, size);
    }
    *checksum = XXH3_64bits_digest(state);
    XXH3_freeState(state);
    return is_read;
}

static bool check_content(struct byte_source *source, const json_t *entry, struct error *fault)
{
    uint64_t size = (uint64_t)json_integer_value(json_object_get(entry, "bytes")), checksum = 0;
    if (size != source->size)
        return error_set(fault, CAUSE_DAMAGED, "%s: offset %" PRIu64 ": it has %s bytes, but was saved with %s",
                         source->name, LESSER(size, source->size), count_text(source->size).text,
                         count_text(size).text);
    if (!compute_checksum(source, &checksum, fault))
        return false;
    char actual[17];
    snprintf(actual, sizeof actual, "%016" PRIx64, checksum);
    const char *expected = json_string_value(json_object_get(entry, "xxh3"));
    return (expected && text_same(expected, actual)) ||
           error_set(fault, CAUSE_DAMAGED, "%s: its checksum is %s, but it was saved with %s", source->name, actual,
                     expected ? expected : "none");
}

bool input_check_files(const struct bundle *bundle, const char *path, const json_t *manifest,
                       struct string_list *faults, struct error *err)
{
    size_t index;
    const json_t *entry;
    json_array_foreach (json_object_get(manifest, "files"), index, entry) {
        const char *name = json_string_value(json_object_get(entry, "name"));
        struct bundle_file *file = name ? bundle_find(bundle, name) : NULL;
        struct error fault = {0};
        if (!file)
            error_set(&fault, CAUSE_MISSING, "%s/%s: the file is missing", path, name ? name : "?");
        else if (check_content(&file->source, entry, &fault))
            continue;
        if (!string_list_add(faults, fault.message))
            return error_no_memory(err);
    }
    return true;
}
