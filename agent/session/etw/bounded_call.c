#include "session/etw/bounded_call.h"

#include "base/array.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "os/clock.h"
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define USUAL_LIMIT (10 * SECOND)
#define SHORTEST_LIMIT (2 * SECOND)

/* The caller frees it, or the thread that runs it once the caller has given up. */
struct pending {
    struct bounded_call call;
    char label[384];
    int64_t began;
    CONDITION_VARIABLE returned;
    bool has_returned, is_abandoned;
    ULONG result;
    struct pending *next;
    max_align_t arguments[];
};

static SRWLOCK lock = SRWLOCK_INIT;
static struct pending *abandoned;
static _Atomic int64_t limit = USUAL_LIMIT;

void bounded_calls_limit(int64_t timeout)
{
    /* Giving up on Windows costs more than giving up on one process, and a switch writes out every buffer. */
    limit = GREATER(time_add(timeout, timeout), SHORTEST_LIMIT);
}

static void forget(struct pending *pending)
{
    AcquireSRWLockExclusive(&lock);
    struct pending **link = &abandoned;
    while (*link != pending)
        link = &(*link)->next;
    *link = pending->next;
    ReleaseSRWLockExclusive(&lock);
    free(pending);
}

static DWORD WINAPI run_pending(void *context)
{
    struct pending *pending = context;
    ULONG result = pending->call.run(pending->arguments);
    AcquireSRWLockExclusive(&lock);
    bool is_abandoned = pending->is_abandoned;
    pending->result = result;
    pending->has_returned = true;
    WakeConditionVariable(&pending->returned);
    ReleaseSRWLockExclusive(&lock);
    if (!is_abandoned)
        return 0;
    if (pending->call.undo)
        pending->call.undo(pending->arguments, result);
    forget(pending);
    return 0;
}

static bool is_still_unanswered(const char *label)
{
    AcquireSRWLockShared(&lock);
    const struct pending *each = abandoned;
    while (each && strcmp(each->label, label) != 0)
        each = each->next;
    ReleaseSRWLockShared(&lock);
    return each != NULL;
}

/* After false, `pending` is no longer the caller's. */
static bool wait_for_answer(struct pending *pending, int64_t deadline)
{
    AcquireSRWLockExclusive(&lock);
    while (!pending->has_returned && clock_now() < deadline)
        SleepConditionVariableSRW(&pending->returned, &lock, (DWORD)clock_milliseconds_until(deadline), 0);
    bool has_returned = pending->has_returned;
    if (!has_returned) {
        pending->is_abandoned = true;
        pending->next = abandoned;
        abandoned = pending;
    }
    ReleaseSRWLockExclusive(&lock);
    return has_returned;
}

ULONG bounded_call_make(struct bounded_call call, void *arguments, size_t size)
{
    struct pending *pending = calloc(1, sizeof *pending + size);
    if (!pending)
        return ERROR_OUTOFMEMORY;
    pending->call = call;
    pending->began = clock_now();
    snprintf(pending->label, sizeof pending->label, "%s %s", call.doing, call.subject);
    memcpy(pending->arguments, arguments, size);

    ULONG result;
    /* Windows' pool keeps its threads, whose coming and going would otherwise fill the kernel's ring. */
    if (is_still_unanswered(pending->label)) {
        result = CALL_UNANSWERED;
    } else if (!QueueUserWorkItem(run_pending, pending, WT_EXECUTELONGFUNCTION)) {
        result = GetLastError();
    } else if (!wait_for_answer(pending, pending->began + limit + call.own_milliseconds * MILLISECOND)) {
        return CALL_UNANSWERED;
    } else {
        result = pending->result;
        memcpy(arguments, pending->arguments, size);
    }
    free(pending);
    return result;
}

void bounded_calls_name_unanswered(struct string_list *sentences)
{
    AcquireSRWLockShared(&lock);
    for (const struct pending *each = abandoned; each; each = each->next)
        string_list_addf(sentences, "Windows has not finished %s after %s; check the disk that holds the rings.",
                         each->label, duration_text((clock_now() - each->began) / SECOND * SECOND).text);
    ReleaseSRWLockShared(&lock);
}

bool error_from_call(struct error *err, ULONG code, const char *doing, const char *subject)
{
    if (code != CALL_UNANSWERED)
        return error_from_win32(err, code, "%s %s", doing, subject);
    return error_set(err, CAUSE_TIMEOUT, "%s %s: Windows did not answer within %s", doing, subject,
                     duration_text(limit).text);
}
