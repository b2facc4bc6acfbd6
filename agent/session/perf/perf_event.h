/* perf_event.h: the kernel's sampling events, and the buffers that they write to. */
#pragma once
#include "session/perf/unwind.h"
#include <linux/perf_event.h>

#define PERF_MAX_RECORD 65536

/* An event on the thread's CPU time, whose samples have a stack of this many bytes. The caller may change it. */
struct perf_event_attr perf_sampling_attributes(uint64_t period, uint32_t stack_size);
/* A descriptor, or -1 and errno. `cpu` may be -1. */
int perf_open(struct perf_event_attr *attributes, uint32_t tid, int cpu);
/* Tries the attributes on the agent itself, and takes out of them what this kernel lacks or these rights forbid. */
bool perf_fit_attributes(struct perf_event_attr *attributes, struct error *err);

struct perf_buffer {
    struct perf_event_mmap_page *control; /* NULL when closed. */
    int descriptor;
};

/* Takes over the descriptor. It is smaller than `size`, down to `least`, where locked memory is short. */
bool perf_buffer_open(struct perf_buffer *buffer, int descriptor, size_t size, size_t least);
void perf_buffer_close(struct perf_buffer *buffer);
size_t perf_buffer_unread(const struct perf_buffer *buffer);
/* The time of the oldest record, on the kernel's monotonic clock. False when there is none. */
bool perf_buffer_peek_time(const struct perf_buffer *buffer, uint64_t *time);
/* What follows that record's header, until it is dropped. `spare` holds PERF_MAX_RECORD bytes, for one that wraps. */
struct cursor perf_buffer_peek(const struct perf_buffer *buffer, uint8_t *spare, struct perf_event_header *header);
void perf_buffer_drop(struct perf_buffer *buffer, const struct perf_event_header *header);

struct perf_sample {
    uint32_t pid, tid;
    uint64_t time, id;
    struct cursor raw; /* A tracepoint's record. */
    const uint8_t *kernel_chain;
    size_t kernel_count;
    struct thread_state user;
};

bool perf_sample_parse(struct cursor record, struct perf_sample *out);
/* Its kernel frames, and then its user frames. `frames` holds SAMPLES_MAX_FRAMES. */
uint16_t perf_sample_unwind(const struct perf_sample *sample, struct unwinder *unwinder, struct code_map *map,
                            uint64_t *frames);
