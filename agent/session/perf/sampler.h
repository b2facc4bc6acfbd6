/* sampler.h: samples the CPU stacks of a set of processes, catches their fatal signals, and turns both into a ring's
 * chunks. A chunk names its own native code, so it reads whatever else is overwritten or lost.
 * Use a sampler from one thread at a time. All but sampler_has_records may block. */
#pragma once
#include "event/coverage.h"
#include "os/process.h"
#include "ring/ring.h"

struct sampling_plan {
    uint32_t rate; /* A second; 0 for no samples. */
    bool catches_crashes;
    bool is_for_machine; /* Also for every process that is not listed, but for the agent's own. */
    struct process_info *processes;
    size_t count, capacity;
    int64_t made_at;
};

struct sampling_cost {
    uint32_t pid;
    int64_t cpu; /* An estimate of what being sampled has cost the process. */
};

/* The caller empties the first group when it has taken it. */
struct sampler_output {
    /* Each is a struct ring_chunk and its records. Its `stream` counts the samples that were lost since the last. */
    struct buffer chunks;
    struct buffer costs; /* Each is a struct sampling_cost. */
    bool has_loss;
    struct loss loss;

    struct string_list shortfalls; /* Sentences: what the plan asks and cannot have. */
    uint64_t samples, lost;
    size_t threads;
    int64_t chunk_began; /* When the chunk that is not yet in `chunks` did, or 0. */
};

struct sampler;
struct sampler *sampler_create(void);    /* NULL when out of memory. */
void sampler_free(struct sampler *self); /* Accepts NULL. */
struct sampler_output *sampler_output(struct sampler *self);

void sampler_follow(struct sampler *self, const struct sampling_plan *plan);
bool sampler_has_records(const struct sampler *self);
/* Takes in all that the kernel has recorded until now. */
void sampler_drain(struct sampler *self);
void sampler_end_chunk(struct sampler *self);
/* The longest that it may go undrained at a rate. */
uint64_t sampler_period_ms(uint32_t rate);
