/* gauges.h: what the sources ask the system, in linux/ and windows/. Any thread may call these. */
#pragma once
#include "os/file.h"
#include "os/process.h"

/* Totals over all CPUs since boot, in the system's own unit. */
bool gauge_host_cpu(uint64_t *busy, uint64_t *total, struct error *err);
/* The bytes that cannot be given to a new program, and those that the machine has. Caches count as free. */
bool gauge_host_memory(uint64_t *used, uint64_t *total, struct error *err);
/* For how long since boot some task has waited for "cpu", "memory" or "io". */
bool gauge_host_pressure(const char *resource, int64_t *waited, struct error *err);

/* These two give what the process may use. When its own limit cannot be read, they fail and give the machine's. */
bool gauge_cpu_quota(uint32_t pid, double *cpus, struct error *err);
bool gauge_memory_limit(uint32_t pid, double *bytes, struct error *err);
/* The length of all periods so far in which its CPU quota ran out. */
bool gauge_throttled_time(uint32_t pid, int64_t *throttled, struct error *err);
/* Visits each thread with its CPU time. A process that has ended has none. */
typedef void thread_time_visitor(void *context, uint32_t tid, int64_t cpu);
bool gauge_each_thread(uint32_t pid, thread_time_visitor *visit, void *context, struct error *err);
bool gauge_may_count_handles(uint32_t pid, struct error *err);

/* Where an open file really is, as a new string: asking by name would race with whoever changes the links. */
char *gauge_real_path(const struct file *file, struct error *err);

/* A hold on a live process, through which its exit status may be had later. */
struct exit_watch;
struct exit_watch *exit_watch_open(uint32_t pid); /* NULL when it cannot be had. */
/* False while it runs, and where the system does not tell. */
bool exit_watch_status(struct exit_watch *watch, struct process_exit *out);
/* Whether the status can be had even after the process's parent has taken it. False for NULL. */
bool exit_watch_is_dependable(const struct exit_watch *watch);
void exit_watch_close(struct exit_watch *watch); /* Accepts NULL. */
