/* gauges.h: what the sources ask the system, in linux/ and windows/. Any thread may call these. */
#pragma once
#include "os/file.h"
#include "os/process.h"

/* Totals over all CPUs since boot, in the system's own unit. */
bool gauge_host_cpu(uint64_t *busy, uint64_t *total, struct error *err);
/* Bytes that cannot be given to a new program. Caches are not among them. */
bool gauge_host_memory(uint64_t *used, struct error *err);
/* How many CPUs' worth of time the process may use: the least of its quotas and the CPUs that it may run on. */
double gauge_cpu_quota(uint32_t pid);

/* Where an open file really is, as a new string: asking by name would race with whoever changes the links. */
char *gauge_real_path(const struct file *file, struct error *err);

/* A hold on a live process, through which its exit status may be had later. */
struct exit_watch;
struct exit_watch *exit_watch_open(uint32_t pid); /* NULL when it cannot be had. */
/* False while it runs, and where the system does not tell. */
bool exit_watch_status(struct exit_watch *watch, struct process_exit *out);
void exit_watch_close(struct exit_watch *watch); /* Accepts NULL. */
