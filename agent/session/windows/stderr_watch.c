/* On Windows a crash's text goes to the Event Log, and standard error is left alone. */
#include "session/stderr_watch.h"

const bool stderr_watch_is_possible = false;

void stderr_watch_start(const struct session_host *host)
{
    (void)host;
}

void stderr_watch_add(const struct process_info *target)
{
    (void)target;
}

void stderr_watch_stop(void)
{
}

bool stderr_watch_read(uint32_t pid, bool has_ended, struct buffer *text, struct error *err)
{
    (void)pid, (void)has_ended, (void)text;
    return error_set(err, CAUSE_FAILED, "it is not recorded on Windows");
}
