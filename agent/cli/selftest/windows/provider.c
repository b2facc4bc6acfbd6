#include "cli/selftest/windows/provider.h"

#include "base/unicode.h"
#include "format/etl/record.h"
#include "session/etw/provider_guid.h"
#include <stdatomic.h>

#define MANIFEST_OPCODE 0xFE
#define MANIFEST_KEYWORDS 0x00FFFFFFFFFFFFFFull
#define MANIFEST                                                                                                       \
    "<instrumentationManifest xmlns='http://schemas.microsoft.com/win/2004/08/events'><instrumentation "               \
    "xmlns:win='http://manifests.microsoft.com/win/2004/08/windows/events'><events>"                                   \
    "<provider name='" TEST_PROVIDER "' guid='{%s}' symbol='Selftest'>"                                                \
    "<tasks><task name='Tick' value='1'/></tasks>"                                                                     \
    "<events><event value='1' version='0' level='win:Informational' symbol='Tick' task='Tick' template='T'/></events>" \
    "<templates><template tid='T'><data name='Text' inType='win:UnicodeString'/>"                                      \
    "<data name='Filler' inType='win:UnicodeString'/></template></templates>"                                          \
    "</provider></events></instrumentation></instrumentationManifest>"

static struct {
    struct guid guid;
    REGHANDLE registration;
    atomic_long state_requests;
    atomic_bool had_filter;
} provider;

static ULONG write_event(const EVENT_DESCRIPTOR *type, const struct buffer *payload)
{
    EVENT_DATA_DESCRIPTOR data = {.Ptr = (uintptr_t)payload->data, .Size = (ULONG)payload->size};
    return payload->failed ? ERROR_INVALID_DATA : etw_api()->event_write(provider.registration, type, 1, &data);
}

static void send_manifest(void)
{
    /* Format 1, version 1.0, the magic byte, and chunk 0 of 1. */
    static const uint8_t envelope[] = {1, 1, 0, 0x5B, 1, 0, 0, 0};
    static const EVENT_DESCRIPTOR type = {.Id = ETL_MANIFEST_EVENT_ID,
                                          .Version = 1,
                                          .Opcode = MANIFEST_OPCODE,
                                          .Task = ETL_MANIFEST_EVENT_ID,
                                          .Keyword = MANIFEST_KEYWORDS};
    struct buffer payload = {0};
    buffer_append(&payload, envelope, sizeof envelope);
    buffer_printf(&payload, MANIFEST, guid_text(&provider.guid).text);
    write_event(&type, &payload);
    buffer_free(&payload);
}

static void NTAPI on_command(const GUID *source, ULONG code, UCHAR level, ULONGLONG any, ULONGLONG all,
                             EVENT_FILTER_DESCRIPTOR *filter, void *context)
{
    (void)source, (void)level, (void)any, (void)all, (void)context;
    provider.had_filter = filter != NULL;
    if (code == EVENT_CONTROL_CODE_CAPTURE_STATE)
        provider.state_requests++;
    if (code != EVENT_CONTROL_CODE_DISABLE_PROVIDER && provider.registration)
        send_manifest();
}

bool test_provider_register(struct error *err)
{
    if (!provider_guid_from_name(TEST_PROVIDER, &provider.guid, err))
        return false;
    GUID guid = guid_to_windows(&provider.guid);
    ULONG code = etw_api()->event_register(&guid, on_command, NULL, &provider.registration);
    return code == ERROR_SUCCESS || error_from_win32(err, code, "registering the provider " TEST_PROVIDER);
}

void test_provider_unregister(void)
{
    etw_api()->event_unregister(provider.registration);
}

const struct guid *test_provider_guid(void)
{
    return &provider.guid;
}

bool test_provider_write(const char *text, struct error *err)
{
    static const EVENT_DESCRIPTOR type = {.Id = TEST_EVENT_ID, .Level = TRACE_LEVEL_INFORMATION, .Task = 1};
    struct buffer payload = {0};
    utf16_append_from_utf8(&payload, text);
    buffer_append_u16(&payload, 0);
    while (payload.size < TEST_EVENT_SIZE && !payload.failed)
        buffer_append_u16(&payload, '.');
    buffer_append_u16(&payload, 0);
    ULONG code = write_event(&type, &payload);
    buffer_free(&payload);
    bool had_no_room = code == ERROR_NOT_ENOUGH_MEMORY || code == ERROR_LOG_FILE_FULL;
    return code == ERROR_SUCCESS || had_no_room || error_from_win32(err, code, "writing an event");
}

bool test_provider_had_filter(void)
{
    return provider.had_filter;
}

long test_provider_state_requests(void)
{
    return provider.state_requests;
}
