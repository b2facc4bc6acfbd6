#include "session/eventpipe/protocol.h"
#include "base/array.h"
#include "base/cursor.h"
#include "base/text.h"
#include "base/unicode.h"
#include "format/clr/layouts.h"
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#define MAGIC "DOTNET_IPC_V1"
#define SIZE_AT 14
#define COMMAND_AT 16
#define ANSWER_OK 0x00FF
#define ANSWER_ERROR 0xFFFF
#define ERROR_UNKNOWN_COMMAND 0x80131385u
#define FORMAT_NETTRACE 1
/* Loader, JIT, precompiled code and the closing marker. The runtime's default adds IL maps, which are most of it. */
#define RUNDOWN_KEYWORDS UINT64_C(0x138)

void protocol_store_header(uint8_t *at, size_t message_size, enum protocol_command command)
{
    memcpy(at, MAGIC, sizeof MAGIC);
    store_u16(at + SIZE_AT, (uint16_t)message_size);
    store_u32(at + COMMAND_AT, command);
}

static void append_string(struct buffer *out, const char *text)
{
    size_t count_at = out->size;
    buffer_append_u32(out, 0);
    if (!text || !*text)
        return;
    utf16_append_from_utf8(out, text);
    buffer_append_u16(out, 0);
    if (!out->failed)
        store_u32(out->data + count_at, (uint32_t)((out->size - count_at - sizeof(uint32_t)) / 2));
}

static void append_provider(struct buffer *out, const struct provider_need *provider, const char *name)
{
    buffer_append_u64(out, provider->keywords);
    buffer_append_u32(out, provider->level);
    append_string(out, name);
    append_string(out, provider->arguments);
}

/* Those of .NET itself whose capitals no rule would guess. */
static const char *const known_names[] = {
    CLR_PROVIDER,
    "Microsoft-DotNETCore-SampleProfiler",
    "Microsoft-Diagnostics-DiagnosticSource",
    "Microsoft.AspNetCore.Hosting",
    "Microsoft.AspNetCore.Http.Connections",
    "Microsoft-AspNetCore-Server-Kestrel",
    "System.Buffers.ArrayPoolEventSource",
    "System.Net.NameResolution",
    "System.Threading.Tasks.TplEventSource",
};

static const char *known_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(known_names); i++)
        if (text_same(name, known_names[i]))
            return known_names[i];
    struct guid guid;
    return guid_parse(name, &guid) ? clr_provider_name(&guid) : NULL;
}

/* "Acme-OrderService" for "ACME-orderService": capitals within a word stay if it has small letters too. */
static void capitalise(char *name)
{
    for (char *word = name, *end; *word; word = *end ? end + 1 : end) {
        bool has_lower = false;
        for (end = word; *end && !ispunct((unsigned char)*end); end++)
            has_lower |= islower((unsigned char)*end) != 0;
        for (char *at = word; at < end; at++)
            *at = (char)(at == word ? toupper((unsigned char)*at) : has_lower ? *at : tolower((unsigned char)*at));
    }
}

/* EventPipe knows a provider only by its name, in its own case, and cannot list them. Returns how many spellings were
 * asked for. */
static uint32_t append_spellings(struct buffer *out, const struct provider_need *provider)
{
    const char *known = known_name(provider->name);
    append_provider(out, provider, known ? known : provider->name);
    char *usual = known ? NULL : text_copy(provider->name);
    if (usual)
        capitalise(usual);
    bool differs = usual && strcmp(usual, provider->name) != 0;
    if (differs)
        append_provider(out, provider, usual);
    free(usual);
    return differs ? 2 : 1;
}

bool protocol_write_start(struct buffer *out, enum protocol_command command, const struct session_request *request,
                          struct error *err)
{
    buffer_append(out, (uint8_t[PROTOCOL_HEADER_SIZE]){0}, PROTOCOL_HEADER_SIZE);
    buffer_append_u32(out, request->megabytes);
    buffer_append_u32(out, FORMAT_NETTRACE);
    if (command == PROTOCOL_COLLECT_TRACING_2) {
        buffer_append_u8(out, request->rundown);
    } else {
        buffer_append_u64(out, request->rundown ? RUNDOWN_KEYWORDS : 0);
        buffer_append_u8(out, request->stacks);
    }
    size_t count_at = out->size;
    uint32_t count = 0;
    buffer_append_u32(out, 0);
    for (size_t i = 0; i < request->provider_count; i++)
        count += append_spellings(out, &request->providers[i]);
    if (out->failed)
        return error_no_memory(err);
    if (out->size > UINT16_MAX)
        return error_set(err, CAUSE_USAGE, "the providers and their arguments pass .NET's limit of 64KB; name fewer");
    store_u32(out->data + count_at, count);
    protocol_store_header(out->data, out->size, command);
    return true;
}

struct protocol_reply protocol_read_reply(const uint8_t *data, size_t size)
{
    if (size < PROTOCOL_HEADER_SIZE)
        return (struct protocol_reply){.kind = REPLY_INCOMPLETE};
    size_t whole = load_u16(data + SIZE_AT);
    uint16_t answer = load_u16(data + COMMAND_AT);
    size_t least = PROTOCOL_HEADER_SIZE + (answer == ANSWER_OK ? sizeof(uint64_t) : sizeof(uint32_t));
    if (memcmp(data, MAGIC, sizeof MAGIC) != 0 || (answer != ANSWER_OK && answer != ANSWER_ERROR) || whole < least)
        return (struct protocol_reply){.kind = REPLY_GARBAGE};
    if (size < whole)
        return (struct protocol_reply){.kind = REPLY_INCOMPLETE};
    if (answer == ANSWER_OK)
        return (struct protocol_reply){REPLY_STARTED, whole, load_u64(data + PROTOCOL_HEADER_SIZE)};
    uint32_t code = load_u32(data + PROTOCOL_HEADER_SIZE);
    return (struct protocol_reply){code == ERROR_UNKNOWN_COMMAND ? REPLY_UNKNOWN_COMMAND : REPLY_REFUSED, whole, code};
}

static void take_string(struct cursor *cur, char *out, size_t capacity)
{
    size_t units = cursor_u32(cur);
    const uint8_t *start = cursor_take(cur, 2 * units);
    struct buffer text = {0};
    if (start)
        utf8_append_from_utf16(&text, start, units);
    text_put(out, capacity, buffer_text(&text));
    buffer_free(&text);
}

bool protocol_read_identity(const uint8_t *data, size_t size, struct runtime_identity *out)
{
    enum { PID_AND_COOKIE_SIZE = 24, STRINGS_BEFORE = 3 }; /* The command line, the system and the processor. */
    struct cursor cur = cursor_over(data, size);
    const uint8_t *header = cursor_take(&cur, PROTOCOL_HEADER_SIZE + PID_AND_COOKIE_SIZE);
    for (int i = 0; i < STRINGS_BEFORE; i++)
        cursor_take(&cur, 2 * (size_t)cursor_u32(&cur));
    take_string(&cur, out->assembly, sizeof out->assembly);
    take_string(&cur, out->version, sizeof out->version);
    out->version[strcspn(out->version, "+")] = '\0';
    return header && !cur.failed && memcmp(header, MAGIC, sizeof MAGIC) == 0 &&
           load_u16(header + COMMAND_AT) == ANSWER_OK;
}

bool protocol_write_dump(struct buffer *out, const char *path, enum collect_kind kind)
{
    static const uint32_t codes[] = {[COLLECT_DUMP_MINI] = 1, [COLLECT_DUMP_HEAP] = 2, [COLLECT_DUMP_FULL] = 4};
    struct buffer pattern = {0};
    for (const char *at = path; *at; at++)
        buffer_append(&pattern, *at == '%' ? "%%" : at, *at == '%' ? 2 : 1);
    buffer_append(out, (uint8_t[PROTOCOL_HEADER_SIZE]){0}, PROTOCOL_HEADER_SIZE);
    append_string(out, buffer_text(&pattern));
    buffer_append_u32(out, codes[kind]);
    buffer_append_u32(out, 0);
    bool ok = !out->failed && !pattern.failed;
    if (ok)
        protocol_store_header(out->data, out->size, PROTOCOL_DUMP_3);
    buffer_free(&pattern);
    return ok;
}

bool protocol_read_dump_reply(const uint8_t *data, size_t size, struct error *err)
{
    struct cursor cur = cursor_over(data, size);
    const uint8_t *header = cursor_take(&cur, PROTOCOL_HEADER_SIZE);
    uint32_t code = cursor_u32(&cur);
    if (cur.failed || memcmp(header, MAGIC, sizeof MAGIC) != 0)
        return error_set(err, CAUSE_FAILED, "it hung up instead of answering");
    if (load_u16(header + COMMAND_AT) == ANSWER_OK && code == 0)
        return true;
    struct buffer text = {0};
    size_t units = cursor_u32(&cur);
    utf8_append_from_utf16(&text, cur.at, LESSER(units, cursor_left(&cur) / 2));
    const char *said = buffer_text(&text);
    error_set(err, CAUSE_FAILED, "its runtime failed with error 0x%08" PRIx32 "%s%.*s", code, *said ? ": " : "",
              (int)strcspn(said, "\r\n"), said);
    buffer_free(&text);
    return false;
}
