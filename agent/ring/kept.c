#include "ring/kept.h"
#include "base/text.h"
#include "os/platform.h"
#include "ring/kept_file.h"
#include "ring/owner.h"
#include <stdlib.h>
#include <uv.h>
#include <xxhash.h>

#define MAX_KEYS 16384

struct kept_value {
    struct kept_value *next;
    char key[KEPT_KEY_CAPACITY];
    char *path; /* NULL in memory. */
    uint64_t generation;
    uint64_t size;      /* What counts against the bound. */
    uint64_t file_size; /* Written so far. */
    struct buffer unsaved;
    size_t holders;
    bool needs_save, needs_sync;
    bool is_durable;     /* It would survive a power loss, so it stays until its successor would. */
    uint64_t retired_at; /* The generation at which it was replaced or forgotten; 0 while it is current. */
};

struct kept {
    uv_mutex_t lock; /* Never held during a file call. */
    char *folder;
    struct id_map current;
    struct kept_value *values; /* Retired ones too. Only kept_save takes any out. */
    uint64_t size;
    uint64_t generation;                /* Counts new values and retirements. */
    uint64_t saved_until, synced_until; /* Generations. */
};

static uint64_t key_hash(const char *key)
{
    return XXH3_64bits(key, strlen(key));
}

struct kept *kept_create(const char *folder)
{
    struct kept *kept = calloc(1, sizeof *kept);
    if (!kept)
        return NULL;
    kept->folder = text_copy(folder);
    if ((kept->folder || !folder) && uv_mutex_init(&kept->lock) == 0)
        return kept;
    free(kept->folder);
    free(kept);
    return NULL;
}

static void value_free(struct kept_value *value)
{
    buffer_free(&value->unsaved);
    free(value->path);
    free(value);
}

void kept_free(struct kept *kept)
{
    if (!kept)
        return;
    for (struct kept_value *value = kept->values, *next; value; value = next) {
        next = value->next;
        value_free(value);
    }
    id_map_free(&kept->current, NULL);
    uv_mutex_destroy(&kept->lock);
    free(kept->folder);
    free(kept);
}

static void retire(struct kept *kept, struct kept_value *value)
{
    if (!value)
        return;
    value->retired_at = ++kept->generation;
    kept->size -= value->size;
}

/* Makes a new value, with this data, the key's current one. */
static struct kept_value *add_value(struct kept *kept, const char *key, uint64_t generation, const void *data,
                                    size_t size)
{
    struct kept_value *old = id_map_get(&kept->current, key_hash(key));
    struct kept_value *value = calloc(1, sizeof *value);
    if (!value)
        return NULL;
    text_put(value->key, sizeof value->key, key);
    value->generation = generation;
    value->path = kept->folder ? kept_file_path(kept->folder, key, generation) : NULL;
    buffer_append(&value->unsaved, data, size);
    if ((kept->folder && !value->path) || value->unsaved.failed || !id_map_put(&kept->current, key_hash(key), value)) {
        value_free(value);
        return NULL;
    }
    retire(kept, old);
    value->next = kept->values;
    kept->values = value;
    return value;
}

static bool put_locked(struct kept *kept, const char *key, const void *data, size_t size, bool replaces)
{
    struct kept_value *value = id_map_get(&kept->current, key_hash(key));
    uint64_t others = kept->size - (value && replaces ? value->size : 0);
    uint64_t cost = (uint64_t)size + KEPT_RECORD_HEADER_SIZE;
    if (others + cost > RING_KEPT_LIMIT || (!value && kept->current.count >= MAX_KEYS))
        return false;
    if (value && !replaces) {
        value->unsaved.failed = false;
        buffer_append(&value->unsaved, data, size);
    } else {
        value = add_value(kept, key, ++kept->generation, data, size);
    }
    if (!value || value->unsaved.failed)
        return false;
    value->size += cost;
    kept->size += cost;
    value->needs_save = value->path != NULL;
    return true;
}

bool kept_put(struct kept *kept, const char *key, const void *data, size_t size, bool replaces)
{
    uv_mutex_lock(&kept->lock);
    bool put = kept_key_is_valid(key) && put_locked(kept, key, data, size, replaces);
    uv_mutex_unlock(&kept->lock);
    return put;
}

void kept_forget(struct kept *kept, const char *key)
{
    uv_mutex_lock(&kept->lock);
    retire(kept, id_map_remove(&kept->current, key_hash(key)));
    uv_mutex_unlock(&kept->lock);
}

uint64_t kept_size(struct kept *kept)
{
    uv_mutex_lock(&kept->lock);
    uint64_t size = kept->size;
    uv_mutex_unlock(&kept->lock);
    return size;
}

static void hold_value(struct kept_set *set, uint64_t hash, struct kept_value *value)
{
    struct kept_value *old = id_map_get(&set->values, hash);
    if (!id_map_put(&set->values, hash, value)) {
        set->failed = true;
        return;
    }
    value->holders++;
    if (old)
        old->holders--;
}

void kept_hold(struct kept *kept, const char *key, struct kept_set *set)
{
    uv_mutex_lock(&kept->lock);
    struct kept_value *value = id_map_get(&kept->current, key_hash(key));
    if (value)
        hold_value(set, key_hash(key), value);
    uv_mutex_unlock(&kept->lock);
}

void kept_hold_all(struct kept *kept, struct kept_set *set)
{
    uv_mutex_lock(&kept->lock);
    size_t position = 0;
    uint64_t hash;
    for (struct kept_value *value; (value = id_map_next(&kept->current, &position, &hash));)
        hold_value(set, hash, value);
    uv_mutex_unlock(&kept->lock);
}

void kept_release(struct kept *kept, struct kept_set *set)
{
    uv_mutex_lock(&kept->lock);
    size_t position = 0;
    for (struct kept_value *value; (value = id_map_next(&set->values, &position, NULL));)
        value->holders--;
    uv_mutex_unlock(&kept->lock);
    id_map_free(&set->values, NULL);
}

/* Called with the lock held, which it lets go of meanwhile. */
static bool save_value(struct kept *kept, struct kept_value *value, struct error *err)
{
    static const uint8_t header_room[KEPT_RECORD_HEADER_SIZE];
    struct buffer record = {0};
    size_t size = value->unsaved.size;
    buffer_append(&record, header_room, sizeof header_room);
    buffer_append(&record, value->unsaved.data, size);
    uv_mutex_unlock(&kept->lock);
    bool saved = record.failed ? error_no_memory(err) : kept_file_write(value->path, value->file_size, &record, err);
    uv_mutex_lock(&kept->lock);
    if (saved) {
        value->file_size += record.size;
        value->needs_sync = true;
        value->needs_save = value->unsaved.size > size;
        if (value->needs_save)
            buffer_consume(&value->unsaved, size);
        else
            buffer_free(&value->unsaved);
    }
    buffer_free(&record);
    return saved;
}

static bool is_garbage(const struct kept *kept, const struct kept_value *value)
{
    if (!value->retired_at || value->holders)
        return false;
    return !value->file_size || value->retired_at <= (value->is_durable ? kept->synced_until : kept->saved_until);
}

static struct kept_value *take_garbage(struct kept *kept)
{
    struct kept_value *garbage = NULL;
    for (struct kept_value **link = &kept->values, *value; (value = *link);) {
        if (is_garbage(kept, value)) {
            *link = value->next;
            value->next = garbage;
            garbage = value;
        } else {
            link = &value->next;
        }
    }
    return garbage;
}

bool kept_save(struct kept *kept, struct error *err)
{
    bool saved = true;
    uv_mutex_lock(&kept->lock);
    uint64_t generation = kept->generation;
    for (struct kept_value *value = kept->values; value && saved; value = value->next)
        if (value->needs_save && (!value->retired_at || value->retired_at > generation))
            saved = save_value(kept, value, err);
    if (saved)
        kept->saved_until = generation;
    struct kept_value *garbage = take_garbage(kept);
    uv_mutex_unlock(&kept->lock);

    for (struct kept_value *next; garbage; garbage = next) {
        next = garbage->next;
        /* A file that cannot be removed now goes with the folder. */
        if (garbage->path)
            path_remove(garbage->path, NULL);
        value_free(garbage);
    }
    return saved;
}

/* Called with the lock held, which it lets go of meanwhile. */
static bool sync_value(struct kept *kept, struct kept_value *value, struct error *err)
{
    value->needs_sync = false;
    value->is_durable = true;
    value->holders++;
    uv_mutex_unlock(&kept->lock);
    bool synced = kept_file_sync(value->path, err);
    uv_mutex_lock(&kept->lock);
    value->holders--;
    value->needs_sync |= !synced;
    return synced;
}

bool kept_sync(struct kept *kept, struct error *err)
{
    bool synced = true;
    uv_mutex_lock(&kept->lock);
    uint64_t generation = kept->saved_until;
    bool has_new_files = generation > kept->synced_until;
    for (struct kept_value *value = kept->values; value && synced; value = value->next)
        if (value->needs_sync && (!value->retired_at || value->retired_at > generation))
            synced = sync_value(kept, value, err);
    uv_mutex_unlock(&kept->lock);
    if (!synced || (has_new_files && !folder_sync(kept->folder, err)))
        return false;
    uv_mutex_lock(&kept->lock);
    kept->synced_until = generation;
    uv_mutex_unlock(&kept->lock);
    return true;
}

/* A file with no intact record leaves its predecessor in force. An empty one was only just made. */
static bool load_file(struct kept *kept, const char *name, struct string_list *damaged, struct error *err)
{
    char key[KEPT_KEY_CAPACITY];
    uint64_t generation, intact = 0;
    if (!kept_file_parse_name(name, key, &generation))
        return true;
    const struct kept_value *known = id_map_get(&kept->current, key_hash(key));
    if (known && known->generation > generation)
        return true;
    char *path = kept_file_path(kept->folder, key, generation);
    if (!path)
        return error_no_memory(err);
    struct file_info info = {.size = 1};
    struct buffer data = {0};
    bool is_usable = path_describe(path, &info, NULL) && info.size <= RING_KEPT_LIMIT &&
                     kept_file_read(path, info.size, &data, &intact, NULL) && intact > 0;
    buffer_free(&data);
    free(path);
    if (!is_usable)
        return !info.size || string_list_add_once(damaged, name) || error_no_memory(err);
    struct kept_value *value = add_value(kept, key, generation, NULL, 0);
    if (!value)
        return error_no_memory(err);
    value->size = value->file_size = info.size;
    kept->size += info.size;
    return true;
}

bool kept_load(struct kept *kept, struct string_list *damaged, struct error *err)
{
    struct string_list names = {0};
    bool loaded = !path_exists(kept->folder) || folder_list(kept->folder, &names, err);
    for (size_t i = 0; loaded && i < names.count; i++)
        loaded = load_file(kept, names.items[i], damaged, err);
    string_list_free(&names);
    return loaded;
}

bool kept_set_read(struct kept *kept, const struct kept_set *set, const char *key, struct buffer *out,
                   struct string_list *damaged, struct error *err)
{
    const struct kept_value *value = id_map_get(&set->values, key_hash(key));
    if (!value)
        return error_set(err, CAUSE_MISSING, "the ring keeps nothing named %s", key);
    struct buffer unsaved = {0};
    uv_mutex_lock(&kept->lock);
    uint64_t file_size = value->file_size, intact = 0;
    buffer_append(&unsaved, value->unsaved.data, value->unsaved.size);
    uv_mutex_unlock(&kept->lock);

    bool read = !file_size || kept_file_read(value->path, file_size, out, &intact, err);
    buffer_append(out, unsaved.data, unsaved.size);
    bool is_noted = intact == file_size || string_list_add_once(damaged, path_name(value->path));
    if (read && (unsaved.failed || out->failed || !is_noted))
        read = error_no_memory(err);
    buffer_free(&unsaved);
    return read;
}
