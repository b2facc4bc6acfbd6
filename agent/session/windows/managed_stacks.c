#include "session/windows/managed_stacks.h"

#include "base/cursor.h"
#include "base/id_map.h"
#include "base/unicode.h"
#include "base/units.h"
#include "format/formats.h"
#include "os/windows/win32.h"

#include <stdio.h>

#define SAMPLER "Microsoft-DotNETCore-SampleProfiler"
#define MAGIC "DOTNET_IPC_V1"
enum { SIZE_AT = 14, COMMAND_AT = 16, HEADER_SIZE = 20 };
enum { STOP_TRACING = 0x0102, COLLECT_TRACING_2 = 0x0302, ANSWER_OK = 0x00FF };
#define RUNTIME_MEGABYTES 16
#define MOST_BYTES (32 * MEGABYTE)
#define READ_SIZE 65536
/* The sampler stops the runtime each millisecond, so it runs for as short a time as gives one sweep. */
#define FIRST_MILLISECONDS 16
#define MOST_MILLISECONDS 1024
/* The runtime makes the next instance of its pipe only when it has dealt with a request. */
#define CONNECT_TRIES 100
#define CONNECT_PAUSE_MILLISECONDS 10

/* Anyone can make a pipe of that name, and its server must not act as the agent. */
static HANDLE connect_to(uint32_t pid, bool is_known_to_exist)
{
    char name[64];
    snprintf(name, sizeof name, "\\\\.\\pipe\\dotnet-diagnostic-%lu", (unsigned long)pid);
    DWORD flags = SECURITY_SQOS_PRESENT | SECURITY_ANONYMOUS;
    for (int tries = 0; tries < CONNECT_TRIES; tries++, Sleep(CONNECT_PAUSE_MILLISECONDS)) {
        HANDLE pipe = CreateFileA(name, GENERIC_READ | GENERIC_WRITE, 0, NULL, OPEN_EXISTING, flags, NULL);
        ULONG server = 0;
        if (pipe == INVALID_HANDLE_VALUE && (is_known_to_exist || GetLastError() == ERROR_PIPE_BUSY))
            continue;
        if (pipe != INVALID_HANDLE_VALUE && GetNamedPipeServerProcessId(pipe, &server) && server == pid)
            return pipe;
        handle_close(pipe);
        break;
    }
    return NULL;
}

static bool send_request(HANDLE pipe, uint16_t command, const void *payload, size_t size)
{
    uint8_t message[256] = MAGIC;
    DWORD written;
    store_u16(message + SIZE_AT, (uint16_t)(HEADER_SIZE + size));
    store_u16(message + COMMAND_AT, command);
    memcpy(message + HEADER_SIZE, payload, size);
    return WriteFile(pipe, message, (DWORD)(HEADER_SIZE + size), &written, NULL);
}

/* No rundown: the snapshot's own names the methods. */
static bool start_sampler(HANDLE pipe, uint64_t *session)
{
    struct buffer request = {0};
    buffer_append_u32(&request, RUNTIME_MEGABYTES);
    buffer_append_u32(&request, 1); /* The nettrace format. */
    buffer_append_u8(&request, false);
    buffer_append_u32(&request, 1); /* One provider, with no keywords, at level 4 and with no arguments. */
    buffer_append_u64(&request, 0);
    buffer_append_u32(&request, 4);
    buffer_append_u32(&request, sizeof SAMPLER);
    buffer_append(&request, u"" SAMPLER, 2 * sizeof SAMPLER);
    buffer_append_u32(&request, 0);
    uint8_t answer[HEADER_SIZE + sizeof *session];
    DWORD size = 0;
    bool is_started = !request.failed && send_request(pipe, COLLECT_TRACING_2, request.data, request.size) &&
                      ReadFile(pipe, answer, sizeof answer, &size, NULL) && size == sizeof answer &&
                      load_u16(answer + COMMAND_AT) == ANSWER_OK;
    *session = is_started ? load_u64(answer + HEADER_SIZE) : 0;
    buffer_free(&request);
    return is_started;
}

/* The runtime answers the stop only once the stream has been read, so that answer is not waited for. Closing the stream
 * ends the session too, as does the agent's death. */
static bool sample_for(uint32_t pid, DWORD milliseconds, bool has_pipe, struct buffer *stream, struct error *err)
{
    HANDLE pipe = connect_to(pid, has_pipe), stopper = NULL;
    if (!pipe)
        return error_set(err, CAUSE_MISSING, "its diagnostics pipe is closed, as by DOTNET_EnableDiagnostics=0");
    uint64_t session;
    bool ok = start_sampler(pipe, &session);
    if (ok)
        Sleep(milliseconds);
    ok = ok && (stopper = connect_to(pid, true)) && send_request(stopper, STOP_TRACING, &session, sizeof session);
    DWORD size;
    for (void *room; ok && stream->size < MOST_BYTES && (room = buffer_reserve(stream, READ_SIZE)) &&
                     ReadFile(pipe, room, READ_SIZE, &size, NULL) && size;)
        stream->size += size;
    handle_close(stopper);
    handle_close(pipe);
    return ok || error_set(err, CAUSE_FAILED, "its runtime did not take the request");
}

static size_t visit_first_of_each(const struct buffer *stream, void (*visit)(void *, const struct event *),
                                  void *context)
{
    struct memory_source memory = memory_source_over(SAMPLER, stream->data, stream->size);
    struct reader *reader = NULL;
    struct id_map threads = {0};
    struct error err;
    const struct event *event;
    bool is_open = nettrace_open(&memory.source, &reader, &err);
    while (is_open && reader->ops->next(reader, &event, &err) == READ_EVENT)
        if (strcmp(event->schema->provider, SAMPLER) == 0 && !id_map_get(&threads, event->tid) &&
            id_map_put(&threads, event->tid, reader))
            visit(context, event);
    size_t count = threads.count;
    id_map_free(&threads, NULL);
    reader_close(reader);
    return count;
}

bool managed_stacks_take(uint32_t pid, void (*visit)(void *context, const struct event *sample), void *context,
                         struct error *err)
{
    struct buffer stream = {0};
    bool ok = true, has_any = false;
    for (DWORD wait = FIRST_MILLISECONDS; ok && !has_any && wait <= MOST_MILLISECONDS; wait *= 4) {
        buffer_clear(&stream);
        ok = sample_for(pid, wait, wait > FIRST_MILLISECONDS, &stream, err);
        has_any = ok && visit_first_of_each(&stream, visit, context) > 0;
    }
    buffer_free(&stream);
    return has_any || (ok && error_set(err, CAUSE_TIMEOUT, "its runtime's sampler did not run in time"));
}
