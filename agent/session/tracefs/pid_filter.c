#include "session/tracefs/pid_filter.h"
#include "base/array.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define INCLUDED "set_event_pid"
#define EXCLUDED "set_event_notrace_pid"
/* One past the highest pid that Linux can give out. */
#define IMPOSSIBLE_PID "4194304"
#define MAX_ROUNDS 4

struct listing {
    struct id_map seen;
    struct buffer text;
};

static void list_if_new(void *context, uint32_t tid)
{
    struct listing *listing = context;
    if (id_map_get(&listing->seen, tid))
        return;
    buffer_printf(&listing->text, "%" PRIu32 " ", tid);
    listing->text.failed |= !id_map_put(&listing->seen, tid, listing);
}

/* A thread that is not yet listed may start another meanwhile, so this repeats until a round finds none. */
static bool write_threads(const struct instance *instance, const char *file, const struct pid_list *processes,
                          struct error *err)
{
    struct listing listing = {0};
    bool ok = true;
    for (int round = 0; ok && round < MAX_ROUNDS; round++) {
        buffer_clear(&listing.text);
        for (size_t i = 0; i < processes->count; i++)
            procfs_each_thread(processes->pids[i], list_if_new, &listing);
        if (listing.text.failed)
            ok = error_no_memory(err);
        else if (listing.text.size == 0)
            break;
        else
            ok = trace_folder_write(&instance->folder, file, buffer_text(&listing.text), err);
    }
    id_map_free(&listing.seen, NULL);
    buffer_free(&listing.text);
    return ok;
}

struct helper_search {
    const struct thread_table *threads;
    struct pid_list found;
};

static void add_if_helper(void *context, uint32_t pid)
{
    struct helper_search *search = context;
    struct thread_status status;
    if (procfs_read_thread(pid, &status) && thread_table_is_helper(search->threads, pid, status.parent))
        pid_list_add(&search->found, pid);
}

/* Linux has this filter from 5.7 on. Where it fails, the event filter drops the agent's events instead. */
void pid_filter_exclude_agent(const struct pid_filter *filter, const struct thread_table *threads)
{
    struct helper_search search = {.threads = threads};
    process_each(add_if_helper, &search, NULL);
    write_threads(filter->instance, EXCLUDED, &search.found, NULL);
    free(search.found.pids);
}

/* An empty filter lets everything through, so it always holds a pid that records nothing. Before Linux 5.16 that
 * must be a possible one, and the agent's own serves. */
bool pid_filter_restrict(const struct pid_filter *filter, uint32_t first, struct error *err)
{
    const struct trace_folder *folder = &filter->instance->folder;
    char agent[16];
    snprintf(agent, sizeof agent, "%d", (int)getpid());
    if (!trace_folder_write(folder, INCLUDED, IMPOSSIBLE_PID, NULL) &&
        !trace_folder_write(folder, INCLUDED, agent, err))
        return false;
    return first == 0 || write_threads(filter->instance, INCLUDED, &(struct pid_list){&first, 1, 1}, err);
}

static void write_batch(uv_work_t *work)
{
    struct pid_filter *filter = CONTAINER_OF(work, struct pid_filter, work);
    if (write_threads(filter->instance, INCLUDED, &filter->batch, &filter->failure))
        filter->failure.cause = CAUSE_NONE;
}

static void start_batch(struct pid_filter *filter);

static void finish_batch(uv_work_t *work, int status)
{
    (void)status;
    struct pid_filter *filter = CONTAINER_OF(work, struct pid_filter, work);
    struct pid_list batch = filter->batch;
    struct error failure = filter->failure;
    filter->batch = (struct pid_list){0};
    start_batch(filter);
    filter->applied(filter, &batch, failure.cause ? &failure : NULL);
    free(batch.pids);
}

static void start_batch(struct pid_filter *filter)
{
    if (pid_filter_is_busy(filter) || filter->waiting.count == 0)
        return;
    filter->batch = filter->waiting;
    filter->waiting = (struct pid_list){0};
    uv_queue_work(filter->loop, &filter->work, write_batch, finish_batch);
}

bool pid_filter_admit(struct pid_filter *filter, uint32_t pid)
{
    bool added = pid_list_add(&filter->waiting, pid);
    start_batch(filter);
    return added;
}

bool pid_filter_is_busy(const struct pid_filter *filter)
{
    return filter->batch.count > 0;
}

void pid_filter_free(struct pid_filter *filter)
{
    free(filter->waiting.pids);
}
