#include "session/eventpipe/protocol.h"
#include "base/cursor.h"
#include "base/text.h"
#include "base/unicode.h"
#include "format/clr/layouts.h"
#include <ctype.h>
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

/* "Acme-Orders" for "acme-orders" or "ACME-ORDERS". NULL for a name in mixed case, which is surely meant as it is. */
static char *capitalise(const char *name)
{
    bool has_lower = false, has_upper = false;
    char *usual = text_copy(name);
    for (size_t i = 0; usual && name[i]; i++) {
        unsigned char letter = (unsigned char)name[i];
        has_lower |= islower(letter) != 0;
        has_upper |= isupper(letter) != 0;
        usual[i] = (char)(i == 0 || ispunct((unsigned char)name[i - 1]) ? toupper(letter) : tolower(letter));
    }
    if (usual && has_lower != has_upper && strcmp(usual, name) != 0)
        return usual;
    free(usual);
    return NULL;
}

/* EventPipe knows a provider only by its name, in its own case. Returns how many spellings were asked for. */
static uint32_t append_spellings(struct buffer *out, const struct provider_need *provider)
{
    struct guid guid;
    const char *known = guid_parse(provider->name, &guid) ? clr_provider_name(&guid) : NULL;
    if (text_same(provider->name, CLR_PROVIDER))
        known = CLR_PROVIDER;
    append_provider(out, provider, known ? known : provider->name);
    char *usual = known ? NULL : capitalise(provider->name);
    if (!usual)
        return 1;
    append_provider(out, provider, usual);
    free(usual);
    return 2;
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
