/* bounded_call.h: a time limit on calls into Windows that have none. ETW's wait for the session's writer, and so for
 * its disk, and cannot be cancelled. Each therefore runs as a task, which is abandoned when time is up.
 * Use from any thread. */
#pragma once
#include "base/string_list.h"
#include "os/windows/win32.h"

/* Returned in place of Windows' own code. The call may still take effect, at any later time. */
#define CALL_UNANSWERED (APPLICATION_ERROR_MASK | 1ul)

struct bounded_call {
    /* As in "flushing", "the ETW session X". While such a call is unanswered, another like it is not made and fails at
     * once, so that neither threads nor waits pile up. */
    const char *doing, *subject;
    /* It gets a copy of the arguments, which is copied back. They must point to nothing that the caller may free. */
    ULONG (*run)(void *arguments);
    /* Undoes a call that returned after its caller had given up. May be NULL. */
    void (*undo)(void *arguments, ULONG result);
    ULONG own_milliseconds; /* How long the call itself is told to wait. */
};

ULONG bounded_call_make(struct bounded_call call, void *arguments, size_t size);
/* Sets the limit, for the whole process, from snapshots.timeout. */
void bounded_calls_limit(int64_t timeout);
/* Adds a sentence for each call that is past its limit and has still not returned. */
void bounded_calls_name_unanswered(struct string_list *sentences);
/* error_from_win32 for what a bounded call returned. CALL_UNANSWERED is CAUSE_TIMEOUT. */
bool error_from_call(struct error *err, ULONG code, const char *doing, const char *subject);
