#include "session/etw/inbox.h"

#include "base/cursor.h"
#include "base/text.h"
#include "base/units.h"
#include "os/clock.h"
#include "session/etw/bounded_call.h"
#include "session/etw/log_file.h"
#include "session/etw/provider_command.h"
#include "session/etw/provider_guid.h"
#include <stdatomic.h>
#include <stdlib.h>

#define MOST_BYTES (32 * MEGABYTE)
#define WAKING_BYTES (2 * MEGABYTE)
#define CONSUMER_END_MILLISECONDS 10000
#define BARRIER_KEYWORD 1
#define BARRIER_NAME "the agent's own provider"

static const struct guid lost_event_guid = ETL_GUID(0x6a399ae0, 0x4bc6, 0x4de9, 0x870b, 0x3657f8947e7e);

struct inbox {
    atomic_int references;
    char tap_name[LOGGER_NAME_CAPACITY];
    struct etl_clock clock;
    struct guid barrier_provider;
    REGHANDLE barrier_writer;
    struct description_cache descriptions;

    SRWLOCK lock;
    uv_async_t *wake;
    struct buffer records;
    struct inbox_news news;
    ULONG session_events_lost, session_buffers_lost; /* As last counted. */
};

struct consumer {
    struct inbox *inbox;
    TRACEHANDLE trace;
    HANDLE thread;
};

static void release(struct inbox *inbox)
{
    if (atomic_fetch_sub(&inbox->references, 1) > 1)
        return;
    description_cache_free(&inbox->descriptions);
    buffer_free(&inbox->records);
    free(inbox);
}

struct registration {
    GUID provider;
    REGHANDLE handle;
};

static ULONG run_register(void *arguments)
{
    struct registration *registration = arguments;
    return etw_api()->event_register(&registration->provider, NULL, NULL, &registration->handle);
}

static ULONG run_unregister(void *handle)
{
    return etw_api()->event_unregister(*(REGHANDLE *)handle);
}

static bool register_barrier(struct inbox *inbox, struct error *err)
{
    char *name = text_format("%s-barrier", inbox->tap_name);
    bool named = name ? provider_guid_from_name(name, &inbox->barrier_provider, err) : error_no_memory(err);
    free(name);
    if (!named)
        return false;
    struct registration registration = {.provider = guid_to_windows(&inbox->barrier_provider)};
    struct bounded_call call = {"registering", BARRIER_NAME, .run = run_register};
    ULONG code = bounded_call_make(call, &registration, sizeof registration);
    inbox->barrier_writer = registration.handle;
    return code == ERROR_SUCCESS || error_from_etw(err, code, "registering a provider for", inbox->tap_name);
}

bool inbox_create(const char *tap_name, uv_async_t *wake, struct inbox **out, struct error *err)
{
    struct inbox *inbox = calloc(1, sizeof *inbox);
    if (!inbox)
        return error_no_memory(err);
    atomic_init(&inbox->references, 1);
    text_put(inbox->tap_name, sizeof inbox->tap_name, tap_name);
    inbox->clock = etw_clock();
    inbox->wake = wake;
    if (!register_barrier(inbox, err)) {
        release(inbox);
        return false;
    }
    *out = inbox;
    return true;
}

void inbox_close(struct inbox *inbox)
{
    if (!inbox)
        return;
    AcquireSRWLockExclusive(&inbox->lock);
    inbox->wake = NULL;
    ReleaseSRWLockExclusive(&inbox->lock);
    struct bounded_call call = {"unregistering", BARRIER_NAME, .run = run_unregister};
    bounded_call_make(call, &inbox->barrier_writer, sizeof inbox->barrier_writer);
    release(inbox);
}

struct description_cache *inbox_descriptions(struct inbox *inbox)
{
    return &inbox->descriptions;
}

struct inbox_news inbox_take(struct inbox *inbox, struct buffer *held)
{
    AcquireSRWLockExclusive(&inbox->lock);
    struct inbox_news news = inbox->news;
    inbox->news = (struct inbox_news){.proven = news.proven};
    buffer_append(held, inbox->records.data, inbox->records.size);
    news.has_uncounted_loss |= held->failed;
    held->failed = false;
    buffer_clear(&inbox->records);
    ReleaseSRWLockExclusive(&inbox->lock);
    return news;
}

#define BORROWED_PARTS(record)                                                                                         \
    {                                                                                                                  \
        &(record)->payload, &(record)->description, &(record)->traits, &(record)->stack                                \
    }

const struct etl_record *held_record_open(struct held_record *held)
{
    struct etl_bytes *parts[] = BORROWED_PARTS(&held->record);
    const uint8_t *at = (const uint8_t *)(held + 1);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; at += parts[i++]->size)
        if (parts[i]->data)
            parts[i]->data = at;
    return &held->record;
}

static bool append_record(struct buffer *records, const struct etl_record *record, int64_t time)
{
    const struct etl_bytes *parts[] = BORROWED_PARTS(record);
    size_t size = sizeof(struct held_record);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        size += parts[i]->size;
    size = (size + 7) & ~(size_t)7;
    uint8_t *at = records->size + size <= MOST_BYTES ? buffer_reserve(records, size) : NULL;
    if (!at)
        return false;
    memcpy(at, &(struct held_record){size, time, *record}, sizeof(struct held_record));
    at += sizeof(struct held_record);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; at += parts[i++]->size)
        if (parts[i]->size)
            memcpy(at, parts[i]->data, parts[i]->size);
    records->size += size;
    return true;
}

static struct etl_record convert(const EVENT_RECORD *native, const struct etl_clock *clock)
{
    const EVENT_HEADER *header = &native->EventHeader;
    const EVENT_DESCRIPTOR *type = &header->EventDescriptor;
    struct etl_record record = {
        .kind = header->Flags & EVENT_HEADER_FLAG_TRACE_MESSAGE    ? ETL_RECORD_MESSAGE
                : header->Flags & EVENT_HEADER_FLAG_CLASSIC_HEADER ? ETL_RECORD_CLASSIC
                                                                   : ETL_RECORD_EVENT,
        .clock = clock,
        .raw_time = header->TimeStamp.QuadPart,
        .provider = guid_from_windows(&header->ProviderId),
        .activity = guid_from_windows(&header->ActivityId),
        .pid = header->ProcessId,
        .tid = header->ThreadId,
        .cpu = header->Flags & EVENT_HEADER_FLAG_PROCESSOR_INDEX ? load_u16(&native->BufferContext)
                                                                 : native->BufferContext.ProcessorNumber,
        .id = type->Id,
        .task = type->Task,
        .version = type->Version,
        .channel = type->Channel,
        .level = type->Level,
        .opcode = type->Opcode,
        .keywords = type->Keyword,
        .pointer_size = header->Flags & EVENT_HEADER_FLAG_32_BIT_HEADER ? 4 : 8,
        .is_text = header->Flags & EVENT_HEADER_FLAG_STRING_ONLY,
        .payload = {native->UserData, native->UserDataLength},
    };
    for (USHORT i = 0; i < native->ExtendedDataCount; i++) {
        const EVENT_HEADER_EXTENDED_DATA_ITEM *item = &native->ExtendedData[i];
        etl_record_extend(&record, item->ExtType, (const void *)(uintptr_t)item->DataPtr, item->DataSize);
    }
    return record;
}

/* Returns whether the loop should look. The lock is held. */
static bool receive(struct inbox *inbox, const struct etl_record *record)
{
    if (guid_equal(&record->provider, &inbox->barrier_provider)) {
        /* Any process can write as any provider. */
        if (record->pid == GetCurrentProcessId() && record->payload.size == sizeof(int64_t))
            inbox->news.proven = (int64_t)load_u64(record->payload.data);
        return true;
    }
    if (guid_equal(&record->provider, &lost_event_guid)) {
        inbox->news.has_uncounted_loss = true;
        return false;
    }
    size_t before = inbox->records.size;
    if (!append_record(&inbox->records, record, etl_clock_time(&inbox->clock, record->raw_time)))
        inbox->news.events_lost++;
    return before < WAKING_BYTES && inbox->records.size >= WAKING_BYTES;
}

static void WINAPI on_record(EVENT_RECORD *native)
{
    struct inbox *inbox = native->UserContext;
    struct etl_record record = convert(native, &inbox->clock);
    description_cache_prepare(&inbox->descriptions, &record);
    AcquireSRWLockExclusive(&inbox->lock);
    if (receive(inbox, &record) && inbox->wake)
        uv_async_send(inbox->wake);
    ReleaseSRWLockExclusive(&inbox->lock);
}

static void count_losses(struct inbox *inbox, const struct logger_state *tap)
{
    ULONG buffers_lost = tap->realtime_buffers_lost + tap->file_buffers_lost;
    AcquireSRWLockExclusive(&inbox->lock);
    inbox->news.events_lost += logger_counter_growth(inbox->session_events_lost, tap->events_lost);
    inbox->news.has_uncounted_loss |= logger_counter_growth(inbox->session_buffers_lost, buffers_lost) > 0;
    inbox->session_events_lost = tap->events_lost;
    inbox->session_buffers_lost = buffers_lost;
    ReleaseSRWLockExclusive(&inbox->lock);
}

void inbox_send_barrier(struct inbox *inbox)
{
    int64_t time = clock_now();
    struct logger_state tap;
    if (!logger_flush(inbox->tap_name, NULL, NULL) || !logger_query(inbox->tap_name, &tap, NULL))
        return;
    /* Losses go first, so that no rule takes a lost Stop for a hung request and is sure of it. */
    count_losses(inbox, &tap);
    EVENT_DESCRIPTOR type = {.Id = 1, .Level = TRACE_LEVEL_CRITICAL, .Keyword = BARRIER_KEYWORD};
    EVENT_DATA_DESCRIPTOR payload = {.Ptr = (uintptr_t)&time, .Size = sizeof time};
    if (etw_api()->event_write(inbox->barrier_writer, &type, 1, &payload) == ERROR_SUCCESS)
        logger_flush(inbox->tap_name, NULL, NULL);
}

static DWORD WINAPI consume(void *context)
{
    /* consumer_close frees the original even if this thread outlasts its wait. */
    struct consumer *own = context;
    etw_api()->process_trace(&own->trace, 1, NULL, NULL);
    release(own->inbox);
    free(own);
    return 0;
}

struct opening {
    char name[LOGGER_NAME_CAPACITY];
    struct inbox *inbox; /* Only passed on, to callbacks that come once the trace is processed. */
    TRACEHANDLE trace;
};

static ULONG run_open(void *arguments)
{
    struct opening *opening = arguments;
    EVENT_TRACE_LOGFILEW log = {.LoggerName = wide_from_text(opening->name), .Context = opening->inbox};
    if (!log.LoggerName)
        return ERROR_OUTOFMEMORY;
    log.ProcessTraceMode =
        PROCESS_TRACE_MODE_REAL_TIME | PROCESS_TRACE_MODE_EVENT_RECORD | PROCESS_TRACE_MODE_RAW_TIMESTAMP;
    log.EventRecordCallback = on_record;
    opening->trace = etw_api()->open_trace(&log);
    DWORD code = GetLastError();
    free(log.LoggerName);
    return code;
}

static ULONG run_close(void *trace)
{
    return etw_api()->close_trace(*(TRACEHANDLE *)trace);
}

static void undo_open(void *arguments, ULONG result)
{
    (void)result;
    struct opening *opening = arguments;
    if (opening->trace != INVALID_PROCESSTRACE_HANDLE)
        run_close(&opening->trace);
}

static bool open_trace(struct consumer *consumer, struct error *err)
{
    struct opening opening = {.inbox = consumer->inbox, .trace = INVALID_PROCESSTRACE_HANDLE};
    text_put(opening.name, sizeof opening.name, consumer->inbox->tap_name);
    struct bounded_call call = {"opening", "the ETW tap", run_open, .undo = undo_open};
    ULONG code = bounded_call_make(call, &opening, sizeof opening);
    consumer->trace = opening.trace;
    return consumer->trace != INVALID_PROCESSTRACE_HANDLE || error_from_etw(err, code, "reading", opening.name);
}

static bool start_thread(struct consumer *consumer, struct error *err)
{
    struct consumer *copy = malloc(sizeof *copy);
    if (!copy)
        return error_no_memory(err);
    *copy = *consumer;
    atomic_fetch_add(&consumer->inbox->references, 1);
    consumer->thread = CreateThread(NULL, 0, consume, copy, 0, NULL);
    if (consumer->thread)
        return true;
    error_from_win32(err, GetLastError(), "starting the tap's thread");
    release(consumer->inbox);
    free(copy);
    return false;
}

static bool enable_barrier(struct inbox *inbox, TRACEHANDLE tap, ULONG timeout, struct error *err)
{
    struct provider_command command = {
        .session = tap,
        .provider = inbox->barrier_provider,
        .code = EVENT_CONTROL_CODE_ENABLE_PROVIDER,
        .level = TRACE_LEVEL_CRITICAL,
        .keywords = BARRIER_KEYWORD,
        .timeout_milliseconds = timeout,
    };
    ULONG code = provider_command_send(&command, BARRIER_NAME);
    return code == ERROR_SUCCESS || code == ERROR_TIMEOUT ||
           error_from_etw(err, code, "enabling a provider in", inbox->tap_name);
}

bool consumer_start(struct inbox *inbox, TRACEHANDLE tap, ULONG timeout, struct consumer **out, struct error *err)
{
    struct consumer *consumer = calloc(1, sizeof *consumer);
    if (!consumer)
        return error_no_memory(err);
    *consumer = (struct consumer){.inbox = inbox, .trace = INVALID_PROCESSTRACE_HANDLE};
    count_losses(inbox, &(struct logger_state){0}); /* A new session counts from 0. */
    if (!enable_barrier(inbox, tap, timeout, err) || !open_trace(consumer, err) || !start_thread(consumer, err)) {
        consumer_close(consumer);
        return false;
    }
    *out = consumer;
    return true;
}

bool consumer_has_ended(const struct consumer *consumer)
{
    return WaitForSingleObject(consumer->thread, 0) == WAIT_OBJECT_0;
}

void consumer_close(struct consumer *consumer)
{
    if (!consumer)
        return;
    struct bounded_call call = {"closing", "the ETW tap", .run = run_close};
    if (consumer->trace != INVALID_PROCESSTRACE_HANDLE)
        bounded_call_make(call, &consumer->trace, sizeof consumer->trace);
    if (consumer->thread)
        WaitForSingleObject(consumer->thread, CONSUMER_END_MILLISECONDS);
    handle_close(consumer->thread);
    free(consumer);
}
