/* Orders of raw events that a real program cannot be made to give on demand. */
#include "os/platform.h"
#include "support/check.h"

#include "base/text.h"
#include "base/units.h"
#include "builtin/builtin.h"
#include "builtin/open_spans.h"
#include "format/jsonl/line.h"

#include <inttypes.h>
#include <stdlib.h>

#define CLR "Microsoft-Windows-DotNETRuntime"

static struct {
    struct source_spec spec;
    struct deriver *deriver;
    struct jsonl_parser *parser;
    struct buffer told;
} bench;

static void tell(void *context, const struct derived *derived)
{
    (void)context;
    static const char *const phases[] = {"event", "start", "stop"};
    buffer_printf(&bench.told, "%s%s %" PRId64 "-%" PRId64 " pid %d ", bench.told.size ? "; " : "",
                  phases[derived->phase], derived->started / MILLISECOND, derived->event->time / MILLISECOND,
                  (int)derived->event->pid);
    struct value fields = {.kind = VALUE_MAP, .items = event_fields(derived->event)};
    value_append_text(&bench.told, &fields);
}

static void derive(enum source_kind kind, const char *name, int64_t every)
{
    struct error err;
    deriver_free(bench.deriver);
    bench.spec = (struct source_spec){.kind = kind, .name = name, .every = every};
    assert_ok(deriver_create(&bench.spec, &bench.deriver, &err), err);
}

/* What one raw event gives. `fields` is JSON with ' for ". The pid is the tid's hundreds. */
static const char *feed(int64_t milliseconds, int tid, const char *provider, const char *name, const char *fields)
{
    char *line = text_format("{'provider':'%s','event':'%s','pid':%d,'tid':%d,'fields':{%s}}", provider, name,
                             tid / 100, tid, fields);
    for (char *quote = line; (quote = strchr(quote, '\''));)
        *quote = '"';
    struct error err;
    bool has_time;
    struct event *event = jsonl_parse_line(bench.parser, line, strlen(line), &has_time, &err);
    assert_ok(event, err);
    event->time = milliseconds * MILLISECOND;
    event->session = strcmp(provider, "kernel") == 0 ? SESSION_KERNEL : SESSION_USER;
    buffer_clear(&bench.told);
    if (source_takes(&bench.spec, event->schema) != INTEREST_NONE)
        deriver_feed(bench.deriver, event, tell, NULL);
    free(line);
    return buffer_text(&bench.told);
}

static const char *bridge(int64_t milliseconds, const char *phase, int id, const char *more)
{
    char *fields = text_format("'EventName':'Microsoft.AspNetCore.Hosting.HttpRequestIn.%s','Arguments':["
                               "{'Key':'Method','Value':'GET'},{'Key':'Id','Value':'%d'},%s]",
                               phase, id, more);
    const char *told = feed(milliseconds, 100, "Microsoft-Diagnostics-DiagnosticSource", "Event", fields);
    free(fields);
    return told;
}

static void a_request_whose_start_is_gone_still_has_its_duration(void **state)
{
    (void)state;
    derive(SOURCE_SPAN, "HTTP.Request", 0);
    for (int id = 0; id <= OPEN_SPANS_MOST; id++)
        bridge(10, "Start", id, "{'Key':'Path','Value':'/asked'}");
    assert_int_equal(deriver_evictions(bench.deriver), 1);
    const char *stop = "{'Key':'Path','Value':'/rewritten'},{'Key':'StatusCode','Value':'503'},"
                       "{'Key':'Ticks','Value':'400000'}";
    assert_string_equal(bridge(70, "Stop", 1, stop),
                        "stop 10-70 pid 1 {method=GET, path=/asked, id=1, stream=false, status=503}");
    assert_string_equal(bridge(70, "Stop", 0, stop),
                        "stop 30-70 pid 1 {method=GET, path=/rewritten, id=0, stream=false, status=503}");
}

static void a_pause_outlasts_another_threads_suspension(void **state)
{
    (void)state;
    derive(SOURCE_SPAN, "dotnet.gc.pause", 0);
    assert_string_equal(feed(1, 101, CLR, "GCSuspendEEBegin", "'Reason':0"), "");
    assert_string_equal(feed(2, 102, CLR, "GCSuspendEEBegin", "'Reason':1"), "start 2-2 pid 1 {}");
    assert_string_equal(feed(3, 101, CLR, "GCRestartEEEnd", ""), "");
    feed(4, 102, CLR, "GCStart", "'Depth':1,'Reason':1");
    assert_string_equal(feed(5, 201, CLR, "GCRestartEEEnd", ""), "");
    assert_string_equal(feed(252, 103, CLR, "GCRestartEEEnd", ""), "stop 2-252 pid 1 {generation=1, reason=induced}");
}

static const char *block(int64_t milliseconds, int tid, const char *step, const char *request)
{
    char *name = text_format("block:block_rq_%s", step), *fields = text_format("'dev':8388608,%s", request);
    const char *told = feed(milliseconds, tid, "kernel", name, fields);
    free(name);
    free(fields);
    return told;
}

static void merged_disk_requests_all_end_under_their_own_pid(void **state)
{
    (void)state;
    derive(SOURCE_SPAN, "disk.io", 0);
    assert_string_equal(block(1, 100, "insert", "'sector':8,'nr_sector':8,'rwbs':'WS'"),
                        "start 1-1 pid 1 {op=write, device=8:0, offset=4096, bytes=4096}");
    block(2, 200, "insert", "'sector':16,'nr_sector':8,'rwbs':'W'");
    block(2, 200, "insert", "'sector':24,'nr_sector':8,'rwbs':'W'");
    assert_string_equal(block(3, 200, "issue", "'sector':0,'nr_sector':24,'rwbs':'W'"), "");
    assert_string_equal(block(4, 900, "issue", "'sector':64,'nr_sector':8,'rwbs':'W','comm':'kworker/0:1H'"), "");
    assert_string_equal(block(5, 0, "complete", "'sector':8,'nr_sector':8,'rwbs':'R','error':0"), "");
    assert_string_equal(block(9, 0, "complete", "'sector':0,'nr_sector':24,'rwbs':'W','error':0"),
                        "stop 1-9 pid 1 {op=write, device=8:0, offset=4096, bytes=4096, error=0}; "
                        "stop 2-9 pid 2 {op=write, device=8:0, offset=8192, bytes=4096, error=0}");
}

static void a_flush_ends_though_its_sector_changes(void **state)
{
    (void)state;
    derive(SOURCE_SPAN, "disk.io", 0);
    assert_string_equal(block(1, 100, "issue", "'sector':0,'nr_sector':0,'rwbs':'N'"), "");
    block(1, 100, "issue", "'sector':0,'nr_sector':0,'rwbs':'FF'");
    assert_string_equal(block(7, 0, "complete", "'sector':'0xffffffffffffffff','nr_sector':0,'rwbs':'FF'"),
                        "stop 1-7 pid 1 {op=flush, device=8:0, offset=0, bytes=0}");
}

static void a_windows_exit_comes_once_with_its_cause(void **state)
{
    (void)state;
    derive(SOURCE_ON, "process.exit", 0);
    assert_string_equal(feed(1, 100, "kernel", "Process/Stop", "'ExitStatus':-1073741819"),
                        "event 1-1 pid 1 {cause=crash, code=3221225477}");
    assert_string_equal(feed(2, 100, "flightrec", "process.exit", "'cause':'crash'"), "");
    assert_contains(feed(3, 100, "flightrec", "process.exit", "'cause':'ok','code':0"), "cause=ok");
    assert_contains(feed(4, 200, "kernel", "Process/Stop", "'ExitStatus':-532462766"), "cause=crash");
    assert_contains(feed(4, 300, "kernel", "Process/Stop", "'ExitStatus':-1073741510"), "cause=killed");
    assert_contains(feed(4, 400, "kernel", "Process/Stop", "'ExitStatus':-1073741801"), "cause=oom");
    assert_contains(feed(4, 500, "kernel", "Process/Stop", "'ExitStatus':-1"), "cause=error");
}

static void a_rule_keeps_its_own_period_when_another_samples_faster(void **state)
{
    (void)state;
    derive(SOURCE_METRIC, "process.cpu", SECOND);
    assert_string_equal(feed(500, 100, "flightrec", "metric", "'name':'process.cpu','value':100,'interval':0.5"), "");
    assert_string_equal(feed(600, 100, "flightrec", "metric", "'name':'process.threads','value':7"), "");
    assert_contains(feed(1000, 100, "flightrec", "metric", "'name':'process.cpu','value':20,'interval':0.5"),
                    "value=60,");
    assert_contains(feed(1100, 100, "flightrec", "metric", "'name':'process.cpu','value':5"), "value=5,");
}

static void a_counter_is_divided_by_the_interval_delivered(void **state)
{
    (void)state;
    derive(SOURCE_METRIC, "counter/Acme/orders", SECOND);
    const char *sum = "'Payload':{'Name':'orders','Increment':50,'IntervalSec':5}";
    assert_contains(feed(1, 100, "Acme", "EventCounters", sum), "value=10, interval=5");
    assert_string_equal(feed(2, 100, "Other", "EventCounters", sum), "");
    const char *empty = "'Payload':{'Name':'orders','Mean':0,'Count':0,'IntervalSec':1}";
    assert_string_equal(feed(3, 100, "Acme", "EventCounters", empty), "");
}

static void a_star_in_a_tail_stays_within_one_name(void **state)
{
    (void)state;
    derive(SOURCE_TAIL, "/logs/*.log", 0);
    assert_contains(feed(1, 0, "flightrec", "line", "'path':'/logs/a.log','line':'x'"), "line=x");
    assert_string_equal(feed(2, 0, "flightrec", "line", "'path':'/logs/other/a.log','line':'x'"), "");
}

static void every_listed_source_exists_and_none_turns_on_counters(void **state)
{
    (void)state;
    struct error err;
    struct needs needs = {0};
    for (enum source_kind kind = SOURCE_ON; kind < SOURCE_KIND_COUNT; kind++) {
        for (const char *const *name = builtin_names(kind); *name; name++)
            assert_ok(source_add_needs(&(struct source_spec){.kind = kind, .name = *name}, &needs, &err), err);
    }
    assert_int_equal(needs.provider_count, this_platform == PLATFORM_WINDOWS ? 12 : 7); /* IIS and .NET Framework. */
    for (size_t i = 0; i < needs.provider_count; i++)
        assert_false(needs.providers[i].arguments && strstr(needs.providers[i].arguments, "Interval"));
    needs_free(&needs);
}

static void a_wrong_name_says_what_to_write(void **state)
{
    (void)state;
    const struct {
        struct source_spec spec;
        const char *advice;
    } cases[] = {
        {{SOURCE_ON, "http.request", 0, NULL}, "span(\"http.request\")"},
        {{SOURCE_SPAN, "dotnet.gc.pauses", 0, NULL}, "span(\"dotnet.gc.pause\")"},
        {{SOURCE_SPAN, "Acme/Request", 0, NULL}, "start ="},
        {{SOURCE_ON, "Acme-Orders", 0, NULL}, "PROVIDER/EVENT"},
        {{SOURCE_ON, "Acme*/Failed", 0, NULL}, "only the part after /"},
        {{SOURCE_ON, "Acme/", 0, NULL}, "PROVIDER/*"},
        {{SOURCE_ON, "kernel/sched_switch", 0, NULL}, "kernel/sched:sched_switch"},
        {{SOURCE_METRIC, "counter/cpu-usage", 0, NULL}, "counter/PROVIDER/NAME"},
        {{SOURCE_METRIC, "host.cpu", MILLISECOND, NULL}, "from 10ms"},
        {{SOURCE_TAIL, "/logs/**", 0, NULL}, "one * for each level"},
        {{SOURCE_ON, NULL, 0, NULL}, NULL},
    };
    for (size_t i = 0; cases[i].advice; i++) {
        struct error err;
        struct source_info info;
        assert_false(source_describe(&cases[i].spec, &info, &err));
        assert_contains(err.message, cases[i].advice);
    }
}

static int open_bench(void **state)
{
    (void)state;
    return !(bench.parser = jsonl_parser_create());
}

static int close_bench(void **state)
{
    (void)state;
    deriver_free(bench.deriver);
    jsonl_parser_free(bench.parser);
    buffer_free(&bench.told);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_whose_start_is_gone_still_has_its_duration),
        cmocka_unit_test(a_pause_outlasts_another_threads_suspension),
        cmocka_unit_test(merged_disk_requests_all_end_under_their_own_pid),
        cmocka_unit_test(a_flush_ends_though_its_sector_changes),
        cmocka_unit_test(a_windows_exit_comes_once_with_its_cause),
        cmocka_unit_test(a_rule_keeps_its_own_period_when_another_samples_faster),
        cmocka_unit_test(a_counter_is_divided_by_the_interval_delivered),
        cmocka_unit_test(a_star_in_a_tail_stays_within_one_name),
        cmocka_unit_test(every_listed_source_exists_and_none_turns_on_counters),
        cmocka_unit_test(a_wrong_name_says_what_to_write),
    };
    return cmocka_run_group_tests(tests, open_bench, close_bench);
}
