/* snapshot_extras.h: what a snapshot holds beside its logs: the settings and scripts in force, and attached files.
 * They are gathered on the loop's thread and written from another. A zeroed value is empty. */
#pragma once
#include "config/settings.h"
#include "snapshot/firing.h"

struct attachment {
    char *path;       /* With links resolved. */
    const char *rule; /* The firing's, which outlives it. */
    bool is_allowed;
};

struct snapshot_extras {
    struct buffer settings;
    struct string_list scripts; /* Each one's stem, then its text. */
    bool is_incomplete;
    struct attachment *attachments;
    size_t attachment_count, attachment_capacity;
};

void snapshot_extras_set_settings(struct snapshot_extras *extras, const struct settings *settings);
void snapshot_extras_add_script(struct snapshot_extras *extras, const char *stem, const char *text);
/* Expands the firings' `attach` globs, blocking for up to `timeout` each.
 * The caller then says which of the files are allowed. */
void snapshot_extras_find_attachments(struct snapshot_extras *extras, const struct firing *firings, size_t count,
                                      int64_t timeout, struct string_list *warnings);
/* Blocks. An attachment that cannot be read within `timeout` is a warning, not a failure. */
bool snapshot_extras_write(const struct snapshot_extras *extras, const char *folder, int64_t timeout,
                           struct string_list *warnings, struct error *err);
void snapshot_extras_free(struct snapshot_extras *extras);
