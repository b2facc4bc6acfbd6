/* The agent does not connect to .NET's diagnostics pipe on Windows, where events come through ETW. */
#include "session/process_dump.h"

static bool refuse(struct error *err)
{
    return error_set(err, CAUSE_FAILED, "dumps are taken only on Linux; have a hook run procdump or dotnet-dump");
}

uint64_t process_dump_guess(uint32_t pid, enum collect_kind kind)
{
    (void)pid, (void)kind;
    return 0;
}

bool process_dump_estimate(const struct process_info *process, enum collect_kind kind, uint64_t *bytes,
                           struct error *err)
{
    (void)process, (void)kind;
    *bytes = 0;
    return refuse(err);
}

bool process_dump_take(const struct process_info *process, enum collect_kind kind, uint64_t bytes, uint64_t min_free,
                       struct file *out, struct error *err)
{
    (void)process, (void)kind, (void)bytes, (void)min_free, (void)out;
    return refuse(err);
}
