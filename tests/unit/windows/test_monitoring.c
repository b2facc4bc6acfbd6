/* perf/ and eventlog/ against stand-ins that behave as Microsoft documents PDH and the Event Log to. */
#include "os/windows/monitoring_api.h"

#include "support/check.h"

#include "base/text.h"
#include "base/units.h"
#include "source/gauges.h"
#include "source/windows/probes.h"

#include <pdhmsg.h>
#include <stdlib.h>

struct fake_entry {
    const wchar_t *source, *message, *inserted;
    uint16_t id;
    uint8_t level;
};

static struct {
    struct publisher publisher;
    struct probe *probe;
    struct buffer told;
    struct string_list problems, notes;
    int open_handles, readings;
    bool is_installed;
    DWORD next_failure;
    struct fake_entry *entries; /* Ends with a NULL source. */
} bench;

static void *opened(void *handle)
{
    bench.open_handles++;
    return handle;
}

static BOOL failed(DWORD code)
{
    SetLastError(code);
    return FALSE;
}

static PDH_STATUS WINAPI open_query(LPCWSTR source, DWORD_PTR user, PDH_HQUERY *query)
{
    assert_true(!source && !user);
    *query = opened(&bench);
    return ERROR_SUCCESS;
}

static PDH_STATUS WINAPI add_counter(PDH_HQUERY query, LPCWSTR path, DWORD_PTR user, PDH_HCOUNTER *counter)
{
    (void)user;
    *counter = query;
    assert_int_equal(wcscmp(path, L"\\Shop(_Total)\\Orders/sec"), 0);
    return bench.is_installed ? ERROR_SUCCESS : (PDH_STATUS)PDH_CSTATUS_NO_OBJECT;
}

static PDH_STATUS WINAPI collect_query(PDH_HQUERY query)
{
    assert_non_null(query);
    bench.readings++;
    return ERROR_SUCCESS;
}

static PDH_STATUS WINAPI format_counter(PDH_HCOUNTER counter, DWORD format, LPDWORD type, PPDH_FMT_COUNTERVALUE value)
{
    assert_true(counter && !type && format == (PDH_FMT_DOUBLE | PDH_FMT_NOCAP100 | PDH_FMT_NOSCALE));
    value->CStatus = bench.readings < 2 ? (DWORD)PDH_CSTATUS_INVALID_DATA : PDH_CSTATUS_VALID_DATA;
    value->doubleValue = 250.5;
    return bench.readings < 2 ? (PDH_STATUS)PDH_INVALID_DATA : ERROR_SUCCESS;
}

static BOOL WINAPI close_handle(EVT_HANDLE handle)
{
    assert_non_null(handle);
    return --bench.open_handles >= 0;
}

static PDH_STATUS WINAPI close_query(PDH_HQUERY query)
{
    return !close_handle(query);
}

static EVT_HANDLE WINAPI subscribe(EVT_HANDLE session, HANDLE signal, LPCWSTR log, LPCWSTR query, EVT_HANDLE bookmark,
                                   PVOID context, EVT_SUBSCRIBE_CALLBACK callback, DWORD flags)
{
    assert_true(!session && signal && query && !bookmark && !context && !callback);
    assert_int_equal(flags, EvtSubscribeToFutureEvents);
    return wcscmp(log, L"Application") == 0 || failed(ERROR_EVT_CHANNEL_NOT_FOUND) ? opened(&bench) : NULL;
}

static BOOL WINAPI next(EVT_HANDLE results, DWORD most, EVT_HANDLE *entries, DWORD timeout, DWORD flags, PDWORD count)
{
    assert_true(results && timeout != INFINITE && !flags);
    if (most * 64 * KILOBYTE > 2 * MEGABYTE) /* As if each entry were as large as can be. */
        return failed(RPC_S_INVALID_BOUND);
    if (bench.next_failure)
        return failed(bench.next_failure);
    for (*count = 0; bench.entries && bench.entries->source && *count < most;)
        entries[(*count)++] = opened(bench.entries++);
    return *count ? TRUE : failed(ERROR_NO_MORE_ITEMS);
}

static char contexts[EvtRenderContextUser + 1];

static EVT_HANDLE WINAPI create_context(DWORD path_count, LPCWSTR *paths, DWORD flags)
{
    assert_true(!path_count && !paths);
    return opened(&contexts[flags]);
}

static BOOL WINAPI render(EVT_HANDLE context, EVT_HANDLE handle, DWORD flags, DWORD size, PVOID buffer, PDWORD used,
                          PDWORD count)
{
    struct fake_entry *entry = handle;
    EVT_VARIANT *values = buffer;
    *count = context == &contexts[EvtRenderContextSystem] ? EvtSystemPropertyIdEND : 1;
    *used = *count * (DWORD)sizeof *values;
    assert_true(flags == EvtRenderEventValues && size >= *used);
    memset(values, 0, *used);
    if (*count == 1) {
        values[0] = (EVT_VARIANT){.Count = 1, .Type = EvtVarTypeString | EVT_VARIANT_TYPE_ARRAY};
        values[0].StringArr = (LPWSTR *)&entry->inserted;
        return TRUE;
    }
    values[EvtSystemProviderName] = (EVT_VARIANT){.StringVal = entry->source, .Type = EvtVarTypeString};
    values[EvtSystemEventID] = (EVT_VARIANT){.UInt16Val = entry->id, .Type = EvtVarTypeUInt16};
    values[EvtSystemLevel] = (EVT_VARIANT){.ByteVal = entry->level, .Type = EvtVarTypeByte};
    values[EvtSystemEventRecordId] = (EVT_VARIANT){.UInt64Val = 7, .Type = EvtVarTypeUInt64};
    return TRUE;
}

static EVT_HANDLE WINAPI open_publisher(EVT_HANDLE session, LPCWSTR name, LPCWSTR file, LCID locale, DWORD flags)
{
    assert_true(!session && !file && !locale && !flags);
    return wcscmp(name, L"Unregistered") != 0 || failed(ERROR_FILE_NOT_FOUND) ? opened(&bench) : NULL;
}

static BOOL WINAPI format_message(EVT_HANDLE publisher, EVT_HANDLE handle, DWORD id, DWORD value_count,
                                  PEVT_VARIANT values, DWORD flags, DWORD capacity, LPWSTR text, PDWORD used)
{
    const struct fake_entry *entry = handle;
    *used = (DWORD)wcslen(entry->message) + 1;
    assert_true(publisher && !id && !value_count && !values && flags == EvtFormatMessageEvent && capacity >= *used);
    memcpy(text, entry->message, *used * sizeof *text);
    return !wcschr(text, L'%') || failed(ERROR_EVT_UNRESOLVED_VALUE_INSERT);
}

static void describe_event(void *context, const struct event *event)
{
    (void)context;
    buffer_printf(&bench.told, "%s/%s ", event->schema->provider, event->schema->name);
    value_append_text(&bench.told, &(struct value){.kind = VALUE_MAP, .items = event_fields(event)});
}

static const char *one_round(void)
{
    buffer_clear(&bench.told);
    string_list_free(&bench.problems);
    string_list_free(&bench.notes);
    bench.probe->collect(bench.probe);
    bench.probe->deliver(bench.probe, &bench.problems, &bench.notes);
    return buffer_text(&bench.told);
}

static int install_stand_ins(void **state)
{
    (void)state;
    *monitoring_api() = (struct monitoring_api){
        open_query, add_counter,    collect_query, format_counter, close_query,    subscribe,   NULL,
        next,       create_context, render,        open_publisher, format_message, close_handle};
    bench.publisher.host.publish = describe_event;
    return 0;
}

static int check_handles_are_closed(void **state)
{
    (void)state;
    bench.probe->free(bench.probe);
    return bench.open_handles;
}

static void a_counter_is_found_once_installed_and_needs_two_readings(void **state)
{
    (void)state;
    char name[] = "perf/Shop(_Total)\\Orders/sec";
    bench.probe = perf_counter_probe(&bench.publisher, &(struct metric_need){name, SECOND, true});
    assert_string_equal(one_round(), "");
    assert_contains(bench.problems.items[0], "is no counter on this machine");
    bench.is_installed = true;
    assert_string_equal(one_round(), "");
    assert_int_equal(bench.problems.count, 0);
    assert_contains(one_round(), "flightrec/metric {name=perf/Shop(_Total)\\Orders/sec, value=250.5,");
}

static void a_counter_with_a_wildcard_is_refused(void **state)
{
    (void)state;
    char name[] = "perf/Shop(*)\\Orders/sec";
    bench.probe = perf_counter_probe(&bench.publisher, &(struct metric_need){name, SECOND, true});
    assert_string_equal(one_round(), "");
    assert_contains(bench.problems.items[0], "has a wildcard");
}

static void a_burst_of_entries_comes_in_one_round_even_with_stray_percent_signs(void **state)
{
    (void)state;
    struct fake_entry burst[101] = {0};
    for (uint16_t i = 0; i < 100; i++)
        burst[i] = (struct fake_entry){L"WAS", L"No answer from fe80::1%12", L"fe80::1%12", i, 2};
    bench.probe = event_log_probe(&bench.publisher, "Application");
    one_round();
    bench.entries = burst;
    assert_contains(one_round(), "id=99, level=error, message=No answer from fe80::1%12,");
    bench.entries = NULL;
}

static void entries_have_their_message_or_their_inserted_texts(void **state)
{
    (void)state;
    bench.probe = event_log_probe(&bench.publisher, "Application");
    assert_string_equal(one_round(), "");
    bench.entries = (struct fake_entry[]){
        {L".NET Runtime", L"It died \u2620", NULL, 1026, 2}, {L"Unregistered", NULL, L"plain", 1, 0}, {0}};
    assert_string_equal(one_round(),
                        "eventlog/Application {source=.NET Runtime, id=1026, level=error, message=It died \u2620, "
                        "record=7}eventlog/Application {source=Unregistered, id=1, level=information, message=plain, "
                        "record=7}");
    assert_string_equal(one_round(), "");
    assert_int_equal(bench.problems.count, 0);
    bench.entries = NULL;
}

static void a_dead_subscription_is_reported_and_made_again(void **state)
{
    (void)state;
    bench.probe = event_log_probe(&bench.publisher, "Application");
    one_round();
    bench.next_failure = ERROR_EVT_QUERY_RESULT_STALE;
    one_round();
    assert_contains(bench.problems.items[0], "The Event Log Application cannot be read");
    bench.next_failure = 0;
    one_round();
    bench.entries = (struct fake_entry[]){{L"WAS", L"back", NULL, 1, 3}, {0}};
    assert_contains(one_round(), "level=warning, message=back");
    assert_contains(bench.notes.items[0], "may have missed entries of the Event Log Application");
    bench.entries = NULL;
}

static void a_missing_log_is_named(void **state)
{
    (void)state;
    bench.probe = event_log_probe(&bench.publisher, "Aplication");
    one_round();
    assert_contains(bench.problems.items[0], "no Event Log named Aplication");
}

static void the_gauges_read_this_system(void **state)
{
    struct error err;
    uint64_t busy, total, used;
    uint64_t installed;
    double cpus;
    assert_ok(gauge_host_cpu(&busy, &total, &err) && gauge_host_memory(&used, &installed, &err), err);
    assert_true(busy > 0 && busy <= total && used > MEGABYTE);
    assert_true(used < installed && gauge_cpu_quota(GetCurrentProcessId(), &cpus, &err) && cpus >= 1);

    struct file file;
    char *path = path_join(*state, "app.log");
    assert_ok(file_open(path, FILE_MODE_NEW, &file, &err), err);
    char *real_path = gauge_real_path(&file, &err);
    assert_ok(real_path, err);
    assert_true(glob_match("?:\\*\\app.log", real_path));
    file_close(&file);
    free(real_path);
    free(path);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, install_stand_ins, check_handles_are_closed)
    const struct CMUnitTest tests[] = {
        TEST(a_counter_is_found_once_installed_and_needs_two_readings),
        TEST(a_counter_with_a_wildcard_is_refused),
        TEST(a_burst_of_entries_comes_in_one_round_even_with_stray_percent_signs),
        TEST(entries_have_their_message_or_their_inserted_texts),
        TEST(a_dead_subscription_is_reported_and_made_again),
        TEST(a_missing_log_is_named),
        cmocka_unit_test_setup_teardown(the_gauges_read_this_system, scratch_folder_create, scratch_folder_remove),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
