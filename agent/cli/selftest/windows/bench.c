#include "cli/selftest/windows/bench.h"

#include "base/array.h"
#include "base/cursor.h"
#include "cli/selftest/windows/provider.h"
#include "format/formats.h"
#include "os/clock.h"
#include "session/etw/log_file.h"
#include <inttypes.h>
#include <stdio.h>

#define EVENTS_BETWEEN_PAUSES 32

bool bench_command(struct bench *bench, const struct guid *provider, ULONG code, struct error *err)
{
    struct provider_command command = {
        .session = bench->state.handle,
        .provider = *provider,
        .code = code,
        .level = TRACE_LEVEL_VERBOSE,
        .keywords = UINT64_MAX,
        .timeout_milliseconds = BENCH_TIMEOUT_MILLISECONDS,
    };
    ULONG result = provider_command_send(&command, guid_text(provider).text);
    return result == ERROR_SUCCESS || error_from_etw(err, result, "commanding a provider of", bench->spec.name);
}

bool bench_start(struct bench *bench, const struct logger_spec *spec, struct error *err)
{
    bench->spec = *spec;
    return logger_start(spec, spec->file_megabytes ? bench->files[0] : NULL, &bench->state, err) &&
           ((spec->mode & EVENT_TRACE_SYSTEM_LOGGER_MODE) ||
            bench_command(bench, test_provider_guid(), EVENT_CONTROL_CODE_ENABLE_PROVIDER, err));
}

bool bench_write(struct bench *bench, uint64_t count, struct error *err)
{
    for (; count > 0; count--) {
        char number[24];
        snprintf(number, sizeof number, "%" PRIu64, ++bench->written);
        if (!test_provider_write(number, err))
            return false;
        if (bench->written % EVENTS_BETWEEN_PAUSES == 0)
            Sleep(1);
    }
    return true;
}

bool bench_stop(struct bench *bench, struct error *err)
{
    struct logger_state last;
    if (!bench->spec.name[0] || !logger_stop(bench->spec.name, &last, err))
        return !bench->spec.name[0];
    if (last.granted.buffer_kilobytes)
        bench->state = last;
    for (size_t i = 0; i < BENCH_FILES; i++)
        log_file_wait_released(bench->files[i], clock_now() + BENCH_TIMEOUT_MILLISECONDS * MILLISECOND);
    return true;
}

/* From the payload's bytes, so that it needs no manifest. */
static uint64_t number_of(const struct event *event)
{
    struct cursor text = cursor_over(event->payload, event->payload_size);
    uint64_t number = 0;
    for (uint16_t digit; (digit = cursor_u16(&text)) >= '0' && digit <= '9';)
        number = 10 * number + digit - '0';
    return number;
}

static void count_event(struct haul *haul, const struct event *event)
{
    const struct schema *type = event->schema;
    haul->rundown_processes += schema_is_named(type, "kernel/Process/DC*");
    haul->open_files += schema_is_named(type, "kernel/FileIO/FileRundown");
    haul->heap_stacks += schema_is_named(type, "kernel/Heap/Alloc") && event->frame_count;
    /* Another selftest may be running. */
    if (!type->has_guid || !guid_equal(&type->guid, test_provider_guid()) || event->pid != GetCurrentProcessId())
        return;
    haul->manifests += type->id == ETL_MANIFEST_EVENT_ID;
    if (type->id == TEST_EVENT_ID) {
        haul->stacks += event->frame_count > 0;
        haul->oldest = haul->events++ ? LESSER(haul->oldest, number_of(event)) : number_of(event);
        haul->newest = GREATER(haul->newest, number_of(event));
    }
}

bool bench_read(const struct bench *bench, size_t first, size_t count, struct haul *out, struct error *err)
{
    struct log_file logs[BENCH_FILES] = {0};
    struct byte_source *sources[BENCH_FILES];
    struct reader *reader = NULL;
    *out = (struct haul){0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        sources[i] = &logs[i].source;
        ok = log_file_open(bench->files[first + i], &logs[i], err);
    }
    ok = ok && etl_summarise_log(&logs[0].source, &out->first_file, err) &&
         etl_open(sources, count, NULL, 0, &reader, err);
    const struct event *event;
    enum read_result result = READ_FAILED;
    while (ok && (result = reader->ops->next(reader, &event, err)) == READ_EVENT)
        count_event(out, event);
    reader_close(reader);
    for (size_t i = 0; i < count; i++)
        log_file_close(&logs[i]);
    return result == READ_END;
}

void bench_assume(struct bench *bench, const char *check, bool holds, const char *assumption, const char *fallback)
{
    if (holds)
        selftest_report(bench->test, check, VERDICT_PASS, "%s", assumption);
    else if (fallback)
        selftest_report(bench->test, check, VERDICT_HANDLED, "not so: %s; %s", assumption, fallback);
    else
        selftest_report(bench->test, check, VERDICT_FAIL, "not so: %s", assumption);
}
