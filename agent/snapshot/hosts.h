/* hosts.h: the inputs of several hosts, read as one. Their times are put on the first host's clock. A process keeps its
 * pid unless another host's has it, and is named PROCESS@HOST. What has no process belongs to one named HOST. */
#pragma once
#include "snapshot/input.h"

#define MOST_HOSTS 100
#define HOST_NAME_CAPACITY 80

struct host {
    struct input *input;
    size_t index;
    char name[HOST_NAME_CAPACITY]; /* No two are equal. */
    int64_t offset;                /* How far its clock is ahead of the first host's. */
};

struct host_process {
    const struct host *host;
    uint32_t pid, own_pid; /* In the whole, and on its host, where it may be EVENT_NO_ID. */
};

struct hosts;

/* Takes over the inputs, on failure too. */
bool hosts_create(struct input *const *inputs, size_t count, struct hosts **out, struct error *err);
void hosts_free(struct hosts *hosts); /* Accepts NULL. */
size_t hosts_count(const struct hosts *hosts);
const struct host *hosts_at(const struct hosts *hosts, size_t index);

/* An alignment holds no text, so it serves for cleaned copies of the same inputs too. It is
 *     {"clocks": [{"offset", "error", "calls"}], "calls": [{"by", "confidence", "ends": [CALLER, CALLEE]}]}
 * with a clock for each host, in nanoseconds, whose error is null when nothing tells of it.
 * An end is {"host", "pid", "tid", "time"}, with its host's index, and as that host has them. */
void hosts_align(struct hosts *hosts, json_t *alignment);
json_t *hosts_alignment(const struct hosts *hosts);

/* One manifest for all. It adds `hosts`, as docs/explain.md describes it, and `calls`: the alignment's, with pids and
 * times as the whole has them. NULL when out of memory. */
json_t *hosts_manifest(struct hosts *hosts);
/* From the host's first event. */
bool hosts_open_reader(struct hosts *hosts, size_t index, struct reader **out, struct error *err);

/* The pid in the whole. EVENT_NO_ID when out of memory. */
uint32_t hosts_pid(struct hosts *hosts, size_t index, uint32_t own_pid);
const struct host_process *hosts_find_process(const struct hosts *hosts, uint32_t pid); /* NULL when unknown. */
