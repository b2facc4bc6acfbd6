/* bench.h: what the experiments on ETW share: one session at a time, with numbered events and files to read them in. */
#pragma once
#include "cli/selftest/selftest.h"
#include "format/etl/survey.h"
#include "session/etw/profile.h"

#define BENCH_FILES 4
#define BENCH_TIMEOUT_MILLISECONDS 10000

struct bench {
    struct selftest *test;
    const struct etw_profile *profile; /* As an agent with small rings would have it. */
    struct logger_spec spec;
    struct logger_state state;
    char *files[BENCH_FILES]; /* They do not exist yet when an experiment begins. */
    uint64_t written;
};

/* What some files hold. */
struct haul {
    struct etl_log_summary first_file;
    uint64_t events, stacks, oldest, newest; /* Of the test provider's. */
    uint64_t manifests, rundown_processes, open_files, heap_stacks;
};

/* Starts `spec`, on the first file if it needs one, and enables the test provider unless it is a system logger. */
bool bench_start(struct bench *bench, const struct logger_spec *spec, struct error *err);
bool bench_command(struct bench *bench, const struct guid *provider, ULONG code, struct error *err);
bool bench_write(struct bench *bench, uint64_t count, struct error *err);
/* Stops the session, and waits for its files. */
bool bench_stop(struct bench *bench, struct error *err);
/* Reads `count` files from `first` on. */
bool bench_read(const struct bench *bench, size_t first, size_t count, struct haul *out, struct error *err);

/* Reports an assumption, which has to hold when `fallback` is NULL. */
void bench_assume(struct bench *bench, const char *check, bool holds, const char *assumption, const char *fallback);

/* In causes.c. */
bool bench_try_filters(struct bench *bench, struct error *err);
bool bench_try_session_list(struct bench *bench, struct error *err);
bool bench_try_late_arguments(struct bench *bench, struct error *err);
bool bench_try_open_files(struct bench *bench, struct error *err);
bool bench_try_sample_rate(struct bench *bench, struct error *err);
bool bench_try_heap(struct bench *bench, struct error *err);
bool bench_try_dump(struct bench *bench, struct error *err);
bool bench_try_confinement(struct bench *bench, struct error *err);

/* Runs every experiment. In assumptions.c. */
void bench_test_assumptions(struct selftest *test, const struct etw_profile *profile);
