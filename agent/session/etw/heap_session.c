#include "session/etw/heap_session.h"

#include "base/array.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "session/etw/log_file.h"

static bool has_all(const struct logger_spec *spec, const uint32_t *pids, size_t count)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < spec->heap_pid_count; j++)
            found += spec->heap_pids[j] == pids[i];
    return found == count;
}

bool heap_session_stop(struct heap_session *heap, struct error *err)
{
    heap->is_running = heap->is_running && !logger_stop(heap->spec.name, NULL, err);
    return !heap->is_running;
}

void heap_session_follow(struct heap_session *heap, const struct etw_profile *profile,
                         const struct process_choice *targets)
{
    struct error failure = {0};
    if (heap->is_running && !logger_query(heap->spec.name, &heap->state, &failure) && failure.cause == CAUSE_MISSING)
        heap->is_running = false;
    heap->failure.cause = CAUSE_NONE;
    heap->has_too_many = profile->records_heap && targets->count > LOGGER_MAX_HEAP_PIDS;
    size_t count = LESSER(targets->count, LOGGER_MAX_HEAP_PIDS);
    /* It runs on when its targets end, for the snapshot of their crash. */
    bool is_good = heap->is_running ? heap->has_too_many || has_all(&heap->spec, targets->pids, count) : count == 0;
    if ((profile->records_heap && is_good) || !heap_session_stop(heap, &heap->failure) || !profile->records_heap)
        return;
    heap->spec = profile->loggers[ROLE_HEAP];
    heap->spec.heap_pid_count = count;
    memcpy(heap->spec.heap_pids, targets->pids, count * sizeof *targets->pids);
    heap->is_running = logger_start(&heap->spec, NULL, &heap->state, &heap->failure);
}

void heap_session_describe(const struct heap_session *heap, struct string_list *sentences)
{
    if (heap->failure.cause == CAUSE_EXISTS)
        string_list_add(sentences, "Heap allocations are not being recorded: Windows has one session for them, and "
                                   "another tool runs it; `flightrec sessions` lists them.");
    else if (heap->failure.cause)
        string_list_addf(sentences, "Heap allocations are not being recorded: %s.", heap->failure.message);
    if (heap->has_too_many)
        string_list_addf(sentences, "Heap allocations are recorded for %d processes at most; name fewer targets.",
                         LOGGER_MAX_HEAP_PIDS);
    if (heap->is_running && heap->state.events_lost)
        string_list_addf(sentences,
                         "The heap session has lost %s events, so memory that was freed may look kept; raise "
                         "kernel.buffer_size, or kernel.size for more buffers.",
                         count_text(heap->state.events_lost).text);
}

bool heap_session_save(struct heap_session *heap, const char *path, int64_t timeout, struct string_list *warnings)
{
    struct error err;
    bool is_flushed = heap->is_running && logger_flush(heap->spec.name, path, &err);
    if (heap->is_running && !is_flushed)
        string_list_addf(warnings, "The heap allocations are missing: %s.", err.message);
    if (is_flushed)
        logger_query(heap->spec.name, &heap->state, NULL);
    if (is_flushed && log_file_wait_released(path, time_add(clock_now(), timeout)))
        log_file_align_clock(path, NULL);
    heap_session_describe(heap, warnings);
    return is_flushed;
}
