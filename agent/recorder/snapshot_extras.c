#include "recorder/snapshot_extras.h"
#include "base/array.h"
#include "base/text.h"
#include "os/file.h"
#include "recorder/attached_files.h"
#include "snapshot/store.h"
#include <stdlib.h>

#define MAX_ATTACHMENTS 32
#define ATTACHMENT_SIZE (8 * MEGABYTE)
#define LEAST_PATIENCE (500 * MILLISECOND)

void snapshot_extras_set_settings(struct snapshot_extras *extras, const struct settings *settings)
{
    settings_append_ini(settings, &extras->settings);
    extras->is_incomplete |= extras->settings.failed;
}

void snapshot_extras_add_script(struct snapshot_extras *extras, const char *stem, const char *text)
{
    extras->is_incomplete |= !string_list_add(&extras->scripts, stem) || !string_list_add(&extras->scripts, text);
}

static void add_attachment(struct snapshot_extras *extras, const char *rule, const char *match,
                           struct string_list *warnings)
{
    char *path = text_copy(match);
    bool is_wanted = path != NULL;
    for (size_t i = 0; is_wanted && i < extras->attachment_count; i++)
        is_wanted = strcmp(extras->attachments[i].path, path) != 0;
    if (is_wanted && extras->attachment_count < MAX_ATTACHMENTS &&
        ARRAY_RESERVE(extras->attachments, extras->attachment_capacity, extras->attachment_count + 1)) {
        extras->attachments[extras->attachment_count++] = (struct attachment){.path = path, .rule = rule};
        return;
    }
    if (is_wanted)
        string_list_add_once(warnings, "More files matched `attach` than a snapshot takes; the rest are left out.");
    free(path);
}

void snapshot_extras_find_attachments(struct snapshot_extras *extras, const struct firing *firings, size_t count,
                                      int64_t timeout, struct string_list *warnings)
{
    struct string_list expanded = {0};
    for (const struct firing *firing = firings; firing < firings + count; firing++) {
        for (size_t i = 0; i < firing->options.attach.count; i++) {
            const char *glob = firing->options.attach.items[i];
            if (string_list_has(&expanded, glob))
                continue;
            string_list_add(&expanded, glob);
            struct string_list matches = {0};
            struct error err;
            if (!attached_files_find(glob, MAX_ATTACHMENTS + 1, timeout, &matches, &err))
                string_list_addf(warnings, "Files of %s may be missing: %s.", glob, err.message);
            else if (!matches.count)
                string_list_addf(warnings, "No file matches %s, which %s attaches.", glob, firing->rule);
            for (size_t match = 0; match < matches.count; match++)
                add_attachment(extras, firing->rule, matches.items[match], warnings);
            string_list_free(&matches);
        }
    }
    string_list_free(&expanded);
}

/* A path in FOLDER/SUBFOLDER that is free, for a name that may hold anything. */
static char *make_place(const char *folder, const char *subfolder, const char *name, const char *ending,
                        struct error *err)
{
    char safe[100];
    text_put(safe, sizeof safe, name);
    for (char *at = safe; *at; at++)
        if (!strchr("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-.", *at) ||
            (at == safe && *at == '.'))
            *at = '_';
    char *parent = path_join(folder, subfolder), *path = NULL;
    if (parent && !folder_create(parent, err)) {
        free(parent);
        return NULL;
    }
    for (int copy = 1; parent && (copy == 1 || (path && path_exists(path))); copy++) {
        free(path);
        path = copy == 1 ? text_format("%s/%s%s", parent, safe, ending)
                         : text_format("%s/%d-%s%s", parent, copy, safe, ending);
    }
    free(parent);
    if (!path)
        error_no_memory(err);
    return path;
}

static bool write_copy(const char *folder, const char *name, const struct buffer *bytes, struct error *err)
{
    char *path = make_place(folder, SNAPSHOT_ATTACHMENTS, name, "", err);
    bool written = path && file_write_whole(path, bytes->data, bytes->size, err);
    if (path && !written)
        path_remove(path, NULL);
    free(path);
    return written;
}

/* The files may all be on one dead share, so each that times out halves the patience for the next. */
static void write_attachment(const struct attachment *attachment, const char *folder, int64_t *timeout,
                             struct string_list *warnings)
{
    if (!attachment->is_allowed) {
        string_list_addf(warnings, "%s is not attached, since triggers.allow_read does not allow it.",
                         attachment->path);
        return;
    }
    struct error err = {0};
    struct buffer bytes = {0};
    bool is_cut = false;
    if (!attached_files_read(attachment->path, ATTACHMENT_SIZE, *timeout, &bytes, &is_cut, &err) ||
        !write_copy(folder, path_name(attachment->path), &bytes, &err))
        string_list_addf(warnings, "%s is not attached: %s.", attachment->path, err.message);
    else if (is_cut)
        string_list_addf(warnings, "Only the last %s of %s are attached.", size_text(ATTACHMENT_SIZE).text,
                         attachment->path);
    if (err.cause == CAUSE_TIMEOUT && *timeout > LEAST_PATIENCE)
        *timeout /= 2;
    buffer_free(&bytes);
}

bool snapshot_extras_write(const struct snapshot_extras *extras, const char *folder, int64_t timeout,
                           struct string_list *warnings, struct error *err)
{
    char *path = extras->is_incomplete ? NULL : path_join(folder, SNAPSHOT_SETTINGS);
    bool ok = path ? file_write_whole(path, extras->settings.data, extras->settings.size, err) : error_no_memory(err);
    free(path);
    for (size_t i = 0; ok && i < extras->scripts.count; i += 2) {
        const char *text = extras->scripts.items[i + 1];
        path = make_place(folder, SNAPSHOT_SCRIPTS, extras->scripts.items[i], ".lua", err);
        ok = path && file_write_whole(path, text, strlen(text), err);
        free(path);
    }
    for (size_t i = 0; ok && i < extras->attachment_count; i++)
        write_attachment(&extras->attachments[i], folder, &timeout, warnings);
    return ok;
}

void snapshot_extras_free(struct snapshot_extras *extras)
{
    buffer_free(&extras->settings);
    string_list_free(&extras->scripts);
    for (size_t i = 0; i < extras->attachment_count; i++)
        free(extras->attachments[i].path);
    free(extras->attachments);
}
