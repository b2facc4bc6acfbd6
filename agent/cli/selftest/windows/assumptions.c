/* An experiment for each thing that the agent assumes of ETW and that Microsoft's documents leave open. */
#include "base/array.h"
#include "base/text.h"
#include "cli/selftest/windows/bench.h"
#include "cli/selftest/windows/provider.h"
#include "os/clock.h"
#include "session/etw/enabling.h"
#include "session/etw/inbox.h"
#include "session/etw/kernel_flags.h"
#include "session/etw/log_file.h"
#include <stdlib.h>

#define RING_EVENTS (SELFTEST_RING_BYTES / TEST_EVENT_SIZE)
#define FEW_EVENTS 40
#define ROOMY_MEGABYTES 64

static int64_t usual_deadline(void)
{
    return clock_now() + BENCH_TIMEOUT_MILLISECONDS * MILLISECOND;
}

/* A ring that does not wrap, even with a buffer from each of many CPUs. */
static bool start_roomy(struct bench *bench, enum logger_role role, struct error *err)
{
    struct logger_spec spec = bench->profile->loggers[role];
    spec.file_megabytes = ROOMY_MEGABYTES;
    return bench_start(bench, &spec, err);
}

static bool try_wrapping(struct bench *bench, struct error *err)
{
    struct haul haul;
    if (!bench_start(bench, &bench->profile->loggers[ROLE_USER], err) || !bench_write(bench, 2 * RING_EVENTS, err) ||
        !bench_stop(bench, err) || !bench_read(bench, 0, 1, &haul, err))
        return false;
    bench_assume(bench, "wrapped file",
                 haul.first_file.is_wrapped && haul.oldest > 1 &&
                     haul.newest + bench->state.events_lost >= bench->written,
                 "a wrapped file keeps its header and its newest events, and shows that it wrapped", NULL);
    return true;
}

static DWORD WINAPI write_meanwhile(void *bench)
{
    return !bench_write(bench, RING_EVENTS, NULL);
}

static bool try_switching(struct bench *bench, struct error *err)
{
    if (!start_roomy(bench, ROLE_USER, err) || !bench_write(bench, FEW_EVENTS, err))
        return false;
    HANDLE writer = CreateThread(NULL, 0, write_meanwhile, bench, 0, NULL);
    if (!writer)
        return error_from_win32(err, GetLastError(), "starting a thread");
    Sleep(2);
    bool switched = logger_update(bench->spec.name, 0, bench->files[1], NULL);
    WaitForSingleObject(writer, INFINITE);
    CloseHandle(writer);
    switched = switched && logger_query(bench->spec.name, &bench->state, NULL) &&
               text_same(path_name(bench->state.file), path_name(bench->files[1]));
    bench_assume(bench, "file switch", switched, "a circular session moves to a new file and goes on",
                 "the session is stopped and started instead, and the gap is reported");
    if (!switched)
        return true;

    struct haul old, both;
    bool is_released = log_file_wait_released(bench->files[0], usual_deadline());
    bench_assume(bench, "old file", is_released, "the old file is let go after a switch", "it is copied, not linked");
    if (!bench_read(bench, 0, 1, &old, err) || !bench_stop(bench, err) || !bench_read(bench, 0, 2, &both, err))
        return false;
    bench_assume(bench, "old header", old.first_file.is_finalised, "the old file's header is finished at a switch",
                 "flightrec reads it anyway, but PerfView may show no end time");
    bool is_counted = both.events + bench->state.events_lost >= bench->written;
    bench_assume(bench, "switch loss", both.events == bench->written && !bench->state.events_lost,
                 "a switch loses no event", is_counted ? "ETW counts them, so they are reported" : NULL);
    return true;
}

static bool try_live_copy(struct bench *bench, struct error *err)
{
    struct haul copy = {0};
    if (!start_roomy(bench, ROLE_USER, err) || !bench_write(bench, FEW_EVENTS, err) ||
        !logger_flush(bench->spec.name, NULL, err))
        return false;
    bool is_copied =
        log_file_place(bench->files[0], bench->files[1], false, NULL) && bench_read(bench, 1, 1, &copy, NULL);
    bench_assume(bench, "live copy", is_copied && copy.events == bench->written,
                 "a file that is being written can be flushed, copied and read",
                 "that is only the last resort, when the ring's disk is full");
    return true;
}

static bool try_capture_state(struct bench *bench, struct error *err)
{
    struct haul fresh;
    struct guid nobody;
    if (!start_roomy(bench, ROLE_USER, err) || !logger_update(bench->spec.name, 0, bench->files[1], err) ||
        !provider_guid_from_name(bench->spec.name, &nobody, err) ||
        !bench_command(bench, &nobody, EVENT_CONTROL_CODE_ENABLE_PROVIDER, err))
        return false;
    bench_assume(bench, "absent provider", bench_command(bench, &nobody, EVENT_CONTROL_CODE_CAPTURE_STATE, NULL),
                 "asking a provider that is not running for its state is no error", "that error is passed over");

    long before = test_provider_state_requests();
    bench_command(bench, test_provider_guid(), EVENT_CONTROL_CODE_CAPTURE_STATE, NULL);
    bench_assume(bench, "bare request", test_provider_state_requests() > before,
                 "CAPTURE_STATE reaches a provider with no enable just before it", "an enable is always sent first");

    struct string_list warnings = {0};
    before = test_provider_state_requests();
    providers_request_state(bench->profile, bench->state.handle, &warnings);
    bool has_answered = test_provider_state_requests() > before && !warnings.count;
    string_list_free(&warnings);
    if (!bench_stop(bench, err) || !bench_read(bench, 1, 1, &fresh, err))
        return false;
    bench_assume(bench, "re-emission", has_answered && fresh.manifests > 0,
                 "when the agent's request returns, the manifest has been written to the new file", NULL);
    return true;
}

static bool flush_news(struct bench *bench, size_t index, const char *ledger, struct haul *whole, struct error *err)
{
    return bench_write(bench, FEW_EVENTS, err) && logger_flush(bench->spec.name, bench->files[index], err) &&
           (log_file_wait_released(bench->files[index], usual_deadline()) ||
            error_set(err, CAUSE_TIMEOUT, "ETW did not close the file that it flushed to")) &&
           bench_read(bench, index, 1, whole, err) && log_file_drop_repeats(bench->files[index], ledger, err);
}

static bool try_memory_ring(struct bench *bench, struct error *err)
{
    struct logger_spec spec = bench->profile->loggers[ROLE_USER];
    spec.mode &= ~(ULONG)(EVENT_TRACE_FILE_MODE_CIRCULAR | EVENT_TRACE_FILE_MODE_PREALLOCATE);
    spec.mode |= EVENT_TRACE_BUFFERING_MODE;
    spec.file_megabytes = spec.flush_seconds = 0;
    spec.min_buffers = spec.max_buffers;
    char *ledger = path_join(bench->test->folder, "ledger");
    struct haul second, both;
    bool ok = (ledger || error_no_memory(err)) && bench_start(bench, &spec, err) &&
              flush_news(bench, 0, ledger, &second, err) && flush_news(bench, 1, ledger, &second, err) &&
              bench_read(bench, 0, 2, &both, err);
    free(ledger);
    if (!ok)
        return false;
    bench_assume(bench, "memory ring", second.oldest == 1, "flushing a memory ring does not empty it",
                 "each flush is kept as history");
    bench_assume(bench, "memory repeats", both.events == bench->written,
                 "two flushes of a memory ring give each event once, after repeats are removed", NULL);
    return true;
}

static bool switch_to(struct bench *bench, size_t file, struct error *err)
{
    return logger_update(bench->spec.name, bench->spec.flags, bench->files[file], err);
}

/* Starting and stopping write rundowns of their own, so only the two files between are looked at. */
static bool try_kernel_rundown(struct bench *bench, struct error *err)
{
    struct haul unasked, asked;
    if (!start_roomy(bench, ROLE_KERNEL, err) || !switch_to(bench, 1, err) ||
        !logger_query(bench->spec.name, &bench->state, err) || !switch_to(bench, 2, err))
        return false;
    ULONG wanted = bench->spec.flags & ~(ULONG)EVENT_TRACE_FLAG_NO_SYSCONFIG;
    bench_assume(bench, "kernel flags", (bench->state.granted.flags & wanted) == wanted,
                 "a system logger keeps its events through a switch", "they are turned on again");
    bool was_accepted = kernel_rundown_request(bench->state.handle, BENCH_TIMEOUT_MILLISECONDS, NULL);
    if (!switch_to(bench, 3, err) || !bench_stop(bench, err) || !bench_read(bench, 1, 1, &unasked, err) ||
        !bench_read(bench, 2, 1, &asked, err))
        return false;
    bench_assume(bench, "switch rundown", unasked.rundown_processes == 0, "a switch adds no rundown of its own",
                 "that only takes room");
    /* Processes come and go between the two, but not by half. */
    bench_assume(bench, "kernel rundown", was_accepted && 2 * asked.rundown_processes > 3 * unasked.rundown_processes,
                 "a running system logger lists the processes when asked", "a short session of its own does it");
    return true;
}

/* One event from each CPU that this thread may run on, so that each is in a buffer of its own. */
static bool write_on_each_cpu(struct bench *bench, struct error *err)
{
    DWORD_PTR allowed = 1, all;
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
    bool written = true;
    for (DWORD_PTR cpu = 1; written && cpu; cpu <<= 1)
        if (cpu & allowed) {
            SetThreadAffinityMask(GetCurrentThread(), cpu);
            written = bench_write(bench, 1, err);
        }
    SetThreadAffinityMask(GetCurrentThread(), allowed);
    return written;
}

/* What the inbox held when the barrier came. False if it never did. */
static bool await_barrier(struct inbox *inbox, struct haul *haul)
{
    struct buffer held = {0};
    int64_t sent = clock_now(), deadline = usual_deadline();
    inbox_send_barrier(inbox);
    bool has_come;
    while (!(has_come = inbox_take(inbox, &held).proven >= sent) && clock_now() < deadline)
        Sleep(1);
    *haul = (struct haul){0};
    for (size_t at = 0; at < held.size; at += held_record_at(&held, at)->size) {
        const struct etl_record *record = &held_record_at(&held, at)->record;
        bool is_ours = guid_equal(&record->provider, test_provider_guid()) && record->pid == GetCurrentProcessId();
        haul->events += is_ours && record->id == TEST_EVENT_ID;
        haul->manifests += is_ours && record->id == ETL_MANIFEST_EVENT_ID;
    }
    buffer_free(&held);
    return has_come;
}

static bool enable_as_agent(const struct etw_profile *profile, struct enabling_sessions sessions, struct error *err)
{
    struct enabling_outcome outcome = {0};
    bool enabled = providers_enable(profile, NULL, sessions, &outcome);
    string_list_free(&outcome.late);
    return enabled || error_set(err, outcome.failure.cause, "%s", outcome.failure.message);
}

static bool test_tap(struct bench *bench, struct inbox *inbox, struct error *err)
{
    struct haul haul;
    if (!bench_command(bench, test_provider_guid(), EVENT_CONTROL_CODE_ENABLE_PROVIDER, err) ||
        !write_on_each_cpu(bench, err))
        return false;
    bench_assume(bench, "tap barrier", await_barrier(inbox, &haul) && haul.events == bench->written,
                 "an event written between two flushes arrives after every CPU's earlier ones", NULL);

    /* The agent's own way: the tap asks for manifests alone, and the recording asks for one again. */
    struct bench recording = *bench;
    struct string_list unused = {0};
    bool ok = start_roomy(&recording, ROLE_USER, err) &&
              enable_as_agent(bench->profile, (struct enabling_sessions){.tap = bench->state.handle}, err);
    if (ok) {
        await_barrier(inbox, &haul);
        providers_request_state(bench->profile, recording.state.handle, &unused);
        ok = bench_write(bench, 1, err);
        await_barrier(inbox, &haul);
        bench_assume(bench, "tap manifests", haul.manifests > 0,
                     "a manifest that one session asks for reaches the tap too",
                     "the tap keeps those that it asked for itself");
        bench_assume(bench, "tap filter", haul.events == 0, "the tap is spared the events that no rule reads",
                     "they are passed over when they arrive");
    }
    string_list_free(&unused);
    return bench_stop(&recording, ok ? err : NULL) && ok;
}

static bool try_tap(struct bench *bench, struct error *err)
{
    struct inbox *inbox = NULL;
    struct consumer *consumer = NULL;
    bool ok = bench_start(bench, &bench->profile->loggers[ROLE_TAP], err) &&
              inbox_create(bench->spec.name, NULL, &inbox, err) &&
              consumer_start(inbox, bench->state.handle, BENCH_TIMEOUT_MILLISECONDS, &consumer, err) &&
              test_tap(bench, inbox, err);
    bench_stop(bench, NULL);
    consumer_close(consumer);
    inbox_close(inbox);
    return ok;
}

static const struct experiment {
    const char *name;
    bool (*run)(struct bench *bench, struct error *err);
    bool needs_kernel;
} experiments[] = {
    {"wrapped file", try_wrapping, false},
    {"file switch", try_switching, false},
    {"live copy", try_live_copy, false},
    {"re-emission", try_capture_state, false},
    {"memory ring", try_memory_ring, false},
    {"kernel rundown", try_kernel_rundown, true},
    {"tap barrier", try_tap, false},
    {"program filter", bench_try_filters, false},
    {"session list", bench_try_session_list, false},
    {"late arguments", bench_try_late_arguments, false},
    {"open files", bench_try_open_files, true},
    {"sample rate", bench_try_sample_rate, true},
    {"heap", bench_try_heap, true},
    {"dump", bench_try_dump, false},
    {"worker files", bench_try_confinement, false},
};

static void run_experiment(struct selftest *test, const struct etw_profile *profile, size_t index)
{
    const struct experiment *experiment = &experiments[index];
    struct bench bench = {.test = test, .profile = profile};
    struct error err;
    bool has_files = true;
    for (size_t i = 0; i < BENCH_FILES; i++) {
        bench.files[i] = text_format("%s\\experiment-%zu-%zu.etl", test->folder, index, i);
        has_files &= bench.files[i] != NULL;
    }
    if (experiment->needs_kernel && profile->kernel == CHOICE_NO) {
        selftest_report(test, experiment->name, VERDICT_SKIP, "it needs an elevated prompt");
    } else if (!has_files) {
        selftest_report(test, experiment->name, VERDICT_FAIL, "out of memory");
    } else {
        if (!experiment->run(&bench, &err))
            selftest_report(test, experiment->name, VERDICT_FAIL, "%s", err.message);
        bench_stop(&bench, NULL);
    }
    for (size_t i = 0; i < BENCH_FILES; i++)
        free(bench.files[i]);
}

void bench_test_assumptions(struct selftest *test, const struct etw_profile *profile)
{
    for (size_t i = 0; i < COUNT_OF(experiments); i++)
        run_experiment(test, profile, i);
}
