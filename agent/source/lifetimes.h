/* lifetimes.h: publishes process.start and process.exit, once for each target process, from whoever tells first:
 * the scan of processes, the kernel session, or COMMAND's parent. The functions are those of sources.h. */
#pragma once
#include "source/publisher.h"

struct lifetimes;

struct lifetimes *lifetimes_create(struct publisher *publisher); /* NULL when out of memory. */
void lifetimes_close(struct lifetimes *lifetimes);
/* Unless a rule wants them, only the exits of scanned targets are published, which the rules need to retire their
 * state: a storm of short processes must not push the applications' history out of the ring. */
void lifetimes_publish_all(struct lifetimes *lifetimes, bool wanted);

void lifetimes_target_added(struct lifetimes *lifetimes, const struct process_info *process, bool is_new);
void lifetimes_target_removed(struct lifetimes *lifetimes, const struct process_info *process);
void lifetimes_command_started(struct lifetimes *lifetimes, uint32_t pid, char *const *argv);
void lifetimes_command_exited(struct lifetimes *lifetimes, uint32_t pid, struct process_exit status);
void lifetimes_observe(struct lifetimes *lifetimes, const struct event *event, bool is_target);
void lifetimes_advance(struct lifetimes *lifetimes, int64_t kernel_time);
bool lifetimes_are_pending(const struct lifetimes *lifetimes);
/* Names a target whose ending only a kernel session could be relied on to tell. */
void lifetimes_report_unwatched(const struct lifetimes *lifetimes, struct string_list *problems);
void lifetimes_report(const struct lifetimes *lifetimes, struct string_list *problems);
