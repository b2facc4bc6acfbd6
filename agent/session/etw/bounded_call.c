#include "session/etw/bounded_call.h"

#include "base/array.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/task.h"
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#define USUAL_LIMIT (10 * SECOND)
#define SHORTEST_LIMIT (2 * SECOND)

struct pending {
    struct task task;
    struct bounded_call call;
    char label[384];
    int64_t began;
    bool has_run;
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

static void run_pending(struct task *task)
{
    struct pending *pending = (struct pending *)task;
    pending->result = pending->call.run(pending->arguments);
    pending->has_run = true;
}

static void undo_and_forget(struct task *task)
{
    struct pending *pending = (struct pending *)task;
    if (pending->has_run && pending->call.undo)
        pending->call.undo(pending->arguments, pending->result);
    AcquireSRWLockExclusive(&lock);
    struct pending **link = &abandoned;
    while (*link != pending)
        link = &(*link)->next;
    *link = pending->next;
    ReleaseSRWLockExclusive(&lock);
    free(pending);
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
    pending->task = (struct task){
        .work = run_pending, .free = undo_and_forget, .subject = XXH3_64bits(pending->label, strlen(pending->label))};

    task_start(NULL, &pending->task);
    if (!task_wait(&pending->task, limit + call.own_milliseconds * MILLISECOND)) {
        AcquireSRWLockExclusive(&lock);
        pending->next = abandoned;
        abandoned = pending;
        ReleaseSRWLockExclusive(&lock);
        task_abandon(&pending->task);
        return CALL_UNANSWERED;
    }
    ULONG result = pending->result;
    memcpy(arguments, pending->arguments, size);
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
