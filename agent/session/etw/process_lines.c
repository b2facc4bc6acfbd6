#include "session/etw/process_lines.h"

#include "base/array.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "format/etl/process_names.h"
#include "os/clock.h"

#define DRIFT_STEP (10 * MILLISECOND)

/* Windows stamps a process by the wall clock, from which event time drifts. Whole steps give one process the same
 * start each time that it is seen, and one step less keeps that before its first event. A clock that has been
 * set back since can put it in the future. */
static int64_t start_of(const struct process_info *process)
{
    int64_t drift = (clock_now() - clock_wall()) / DRIFT_STEP * DRIFT_STEP;
    return LESSER(time_add(timestamp_from_filetime((int64_t)process->start_stamp), drift - DRIFT_STEP), clock_now());
}

void process_lines_add(struct buffer *lines, const struct process_info *process, int64_t until)
{
    etl_process_names_write(lines, &(struct etl_tenure){process->pid, start_of(process), until, process->name});
}

static void add_running(void *lines, uint32_t pid)
{
    struct process_info process;
    if (process_describe(pid, &process) && !process.has_ended)
        process_lines_add(lines, &process, TIME_NEVER);
}

bool process_lines_add_all(struct buffer *lines, struct error *err)
{
    return process_each(add_running, lines, err) && (!lines->failed || error_no_memory(err));
}
