#include "format/tracedat/thread_log.h"
#include "base/cursor.h"
#include "base/unicode.h"
#include <inttypes.h>
#include <stdlib.h>

/* Each entry's two names share one allocation, which `comm` points to. */
struct thread_history {
    size_t count;
    struct thread_identity entries[];
};

void thread_identity_append(struct buffer *out, const struct thread_identity *identity)
{
    buffer_append_u64(out, identity->since);
    buffer_append_u32(out, identity->tid);
    buffer_append_u32(out, identity->pid);
    buffer_append(out, identity->comm, strlen(identity->comm) + 1);
    buffer_append(out, identity->process, strlen(identity->process) + 1);
}

static bool copy_names(struct thread_identity *identity)
{
    struct buffer names = {0};
    utf8_append_repaired(&names, identity->comm, strlen(identity->comm));
    buffer_append_u8(&names, 0);
    size_t process_at = names.size;
    utf8_append_repaired(&names, identity->process, strlen(identity->process));
    buffer_append_u8(&names, 0);
    char *copy = names.failed ? NULL : malloc(names.size);
    if (copy) {
        identity->comm = memcpy(copy, names.data, names.size);
        identity->process = copy + process_at;
    }
    buffer_free(&names);
    return copy != NULL;
}

static bool same_identity(const struct thread_identity *a, const struct thread_identity *b)
{
    return a->pid == b->pid && strcmp(a->comm, b->comm) == 0 && strcmp(a->process, b->process) == 0;
}

/* A history has room for the next power of two of entries. */
static struct thread_history *make_room(struct thread_log *log, uint32_t tid, struct thread_history *history)
{
    size_t count = history ? history->count : 0;
    if (count & (count - 1))
        return history;
    struct thread_history *grown = malloc(sizeof *grown + (count ? 2 * count : 1) * sizeof grown->entries[0]);
    if (!grown || !id_map_put(&log->threads, tid, grown)) {
        free(grown);
        return NULL;
    }
    grown->count = count;
    if (history)
        memcpy(grown->entries, history->entries, count * sizeof grown->entries[0]);
    free(history);
    return grown;
}

bool thread_log_add(struct thread_log *log, const struct thread_identity *identity)
{
    struct thread_history *history = id_map_get(&log->threads, identity->tid);
    if (history && same_identity(&history->entries[history->count - 1], identity))
        return true;
    struct thread_identity copy = *identity;
    if (!copy_names(&copy))
        return false;
    history = make_room(log, identity->tid, history);
    if (!history) {
        free((char *)copy.comm);
        return false;
    }
    history->entries[history->count++] = copy;
    return true;
}

bool thread_log_load(struct thread_log *log, const void *data, size_t size, struct error *err)
{
    for (struct cursor cur = cursor_over(data, size); cursor_left(&cur) > 0;) {
        struct thread_identity identity;
        identity.since = cursor_u64(&cur);
        identity.tid = cursor_u32(&cur);
        identity.pid = cursor_u32(&cur);
        identity.comm = cursor_text(&cur);
        identity.process = cursor_text(&cur);
        if (cur.failed)
            return error_set(err, CAUSE_DAMAGED, "the list of threads is cut short");
        if (!thread_log_add(log, &identity))
            return error_no_memory(err);
    }
    return true;
}

void thread_log_store(const struct thread_log *log, struct buffer *out)
{
    const struct thread_history *history;
    for (size_t position = 0; (history = id_map_next(&log->threads, &position, NULL));)
        for (size_t i = 0; i < history->count; i++)
            thread_identity_append(out, &history->entries[i]);
}

void thread_log_store_comms(const struct thread_log *log, struct buffer *out)
{
    const struct thread_history *history;
    for (size_t position = 0; (history = id_map_next(&log->threads, &position, NULL));) {
        const struct thread_identity *last = &history->entries[history->count - 1];
        const char *comm = last->comm + strspn(last->comm, " ");
        if (last->tid == 0 || !comm[0])
            continue;
        buffer_printf(out, "%" PRIu32 " ", last->tid);
        utf8_append_printable(out, comm, strlen(comm));
        buffer_append_u8(out, '\n');
    }
}

const struct thread_identity *thread_log_find(const struct thread_log *log, uint32_t tid, uint64_t time,
                                              uint64_t *until)
{
    const struct thread_history *history = id_map_get(&log->threads, tid);
    *until = UINT64_MAX;
    if (!history)
        return NULL;
    size_t low = 0, high = history->count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (history->entries[middle].since <= time)
            low = middle;
        else
            high = middle;
    }
    if (high < history->count)
        *until = history->entries[high].since;
    return &history->entries[low];
}

static void free_history(void *value)
{
    struct thread_history *history = value;
    for (size_t i = 0; i < history->count; i++)
        free((char *)history->entries[i].comm);
    free(history);
}

void thread_log_free(struct thread_log *log)
{
    id_map_free(&log->threads, free_history);
}
