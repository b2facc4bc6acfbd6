/* kept.h: the data that outlives a ring's wraps, by key. A value is its file, followed by what is not yet saved there;
 * so a failing disk loses none of it, and with no folder it all stays in memory. Any thread may call these. */
#pragma once
#include "base/buffer.h"
#include "base/id_map.h"
#include "base/string_list.h"

struct kept;

/* Values that stay readable whatever becomes of their keys. A zeroed set is empty. */
struct kept_set {
    struct id_map values;
    bool failed; /* Out of memory. */
};

struct kept *kept_create(const char *folder); /* folder may be NULL. Returns NULL when out of memory. */
/* What a dead agent left in the folder, for reading. Here and in kept_set_read, `damaged` gets the name of each file
 * that is not whole. */
bool kept_load(struct kept *kept, struct string_list *damaged, struct error *err);
void kept_free(struct kept *kept); /* Accepts NULL. */

/* These never wait for the disk. */
bool kept_put(struct kept *kept, const char *key, const void *data, size_t size, bool replaces);
void kept_forget(struct kept *kept, const char *key);
uint64_t kept_size(struct kept *kept);
void kept_hold(struct kept *kept, const char *key, struct kept_set *set);
void kept_hold_all(struct kept *kept, struct kept_set *set);
void kept_release(struct kept *kept, struct kept_set *set);

/* Writes what is new, and removes what nothing needs. One thread calls it; after a failure it tries again. */
bool kept_save(struct kept *kept, struct error *err);
/* One thread calls it, which may be another. */
bool kept_sync(struct kept *kept, struct error *err);

bool kept_set_read(struct kept *kept, const struct kept_set *set, const char *key, struct buffer *out,
                   struct string_list *damaged, struct error *err);
