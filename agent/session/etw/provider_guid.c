#include "session/etw/provider_guid.h"

#include "base/array.h"
#include "base/text.h"
#include "format/clr/layouts.h"
#include "format/etl/record.h"
#include "session/etw/bounded_call.h"
#include "session/etw/logger.h"
#include <bcrypt.h>
#include <stdlib.h>
#include <wchar.h>

#define SHA1_SIZE 20
#define SCHEMA_SOURCE_MOF 1
/* The answer can grow between asking for its size and asking for it. */
#define SIZING_ATTEMPTS 4

const struct guid clr_provider_guid = ETL_GUID(0xe13c0d23, 0xccbc, 0x4e12, 0x931b, 0xd9cc2eee27e4);
const struct guid clr_rundown_provider_guid = ETL_GUID(0xa669021c, 0xc450, 0x4609, 0xa035, 0x5af59af4df18);
static const struct guid tasks_guid = ETL_GUID(0x2e5dba47, 0xa3d2, 0x4d16, 0x8ee0, 0x6671ffdcd7b5);
static const struct guid framework_guid = ETL_GUID(0x8e9f5090, 0x2d75, 0x4d03, 0x8a81, 0xe5afbf85daf1);

static const struct guid iis_guid = ETL_GUID(0xde4649c9, 0x15e8, 0x4fea, 0x9d85, 0x1cdda520c334);

/* .NET's and IIS's providers whose GUID is not their name's hash. */
static const struct {
    const char *name;
    const struct guid *guid;
} chosen_guids[] = {
    {CLR_PROVIDER, &clr_provider_guid},
    {CLR_RUNDOWN_PROVIDER, &clr_rundown_provider_guid},
    {"System.Threading.Tasks.TplEventSource", &tasks_guid},
    {"System.Diagnostics.Eventing.FrameworkEventSource", &framework_guid},
    {"Microsoft-Windows-IIS", &iis_guid},
};

/* A hashed name alone proves nothing: drivers use TraceLogging too. */
static const char *const user_mode_names[] = {
    "System.*",
    "Microsoft?AspNetCore*",
    "Microsoft?Extensions*",
    "Microsoft-Diagnostics-DiagnosticSource",
    "Microsoft-Windows-ASPNET",
    "Microsoft-AdoNet-SystemData",
    "Microsoft.Data.SqlClient.EventSource",
    "Npgsql*",
};

static bool sha1(struct buffer *input, uint8_t digest[SHA1_SIZE])
{
    BCRYPT_ALG_HANDLE algorithm = NULL;
    BCRYPT_HASH_HANDLE hash = NULL;
    bool hashed = BCryptOpenAlgorithmProvider(&algorithm, BCRYPT_SHA1_ALGORITHM, NULL, 0) >= 0 &&
                  BCryptCreateHash(algorithm, &hash, NULL, 0, NULL, 0, 0) >= 0 &&
                  BCryptHashData(hash, input->data, (ULONG)input->size, 0) >= 0 &&
                  BCryptFinishHash(hash, digest, SHA1_SIZE, 0) >= 0;
    if (hash)
        BCryptDestroyHash(hash);
    if (algorithm)
        BCryptCloseAlgorithmProvider(algorithm, 0);
    return hashed;
}

bool provider_guid_from_name(const char *name, struct guid *out, struct error *err)
{
    static const uint8_t name_space[] = {0x48, 0x2C, 0x2D, 0xB2, 0xC3, 0x90, 0x47, 0xC8,
                                         0x87, 0xF8, 0x1A, 0x15, 0xBF, 0xC1, 0x30, 0xFB};
    wchar_t *wide = wide_from_text(name);
    if (!wide)
        return error_no_memory(err);
    int length = (int)wcslen(wide);
    LCMapStringEx(LOCALE_NAME_INVARIANT, LCMAP_UPPERCASE, wide, length, wide, length, NULL, NULL, 0);
    struct buffer input = {0};
    buffer_append(&input, name_space, sizeof name_space);
    for (int i = 0; i < length; i++)
        buffer_append_u16(&input, _byteswap_ushort(wide[i]));
    uint8_t digest[SHA1_SIZE];
    bool hashed = !input.failed && sha1(&input, digest);
    buffer_free(&input);
    free(wide);
    if (!hashed)
        return error_set(err, CAUSE_FAILED, "Windows could not hash the name %s; give the provider's GUID", name);
    memcpy(out->bytes, digest, sizeof out->bytes);
    out->bytes[7] = (uint8_t)((out->bytes[7] & 0x0F) | 0x50);
    return true;
}

static ULONG run_directory_load(void *arguments)
{
    struct provider_directory *directory = arguments;
    ULONG size = 0, code = etw_api()->enumerate_providers(NULL, &size);
    for (int attempt = 0; code == ERROR_INSUFFICIENT_BUFFER && attempt < SIZING_ATTEMPTS; attempt++) {
        void *room = buffer_reserve(&directory->listing, size);
        code = room ? etw_api()->enumerate_providers(room, &size) : ERROR_OUTOFMEMORY;
    }
    if (code == ERROR_SUCCESS && directory->listing.data)
        directory->listing.size = size;
    return code;
}

static void undo_directory_load(void *arguments, ULONG result)
{
    (void)result;
    provider_directory_free(arguments);
}

void provider_directory_load(struct provider_directory *directory)
{
    provider_directory_free(directory);
    struct bounded_call call = {"listing", "the registered providers", run_directory_load, .undo = undo_directory_load};
    /* Where ETW is only a pretence, a call to TDH ends the process. */
    if (etw_check_working(NULL))
        bounded_call_make(call, directory, sizeof *directory);
}

void provider_directory_free(struct provider_directory *directory)
{
    buffer_free(&directory->listing);
}

static const TRACE_PROVIDER_INFO *registrations(const struct provider_directory *directory, size_t *count)
{
    const PROVIDER_ENUMERATION_INFO *listing = (const void *)directory->listing.data;
    *count = directory->listing.size ? listing->NumberOfProviders : 0;
    return *count ? listing->TraceProviderInfoArray : NULL;
}

static bool find_registered_name(const struct provider_directory *directory, const char *name, struct guid *out)
{
    size_t count;
    const TRACE_PROVIDER_INFO *all = registrations(directory, &count);
    wchar_t *wide = wide_from_text(name);
    bool found = false;
    for (size_t i = 0; wide && i < count && !found; i++) {
        found = _wcsicmp(wide, (const void *)(directory->listing.data + all[i].ProviderNameOffset)) == 0;
        if (found)
            *out = guid_from_windows(&all[i].ProviderGuid);
    }
    free(wide);
    return found;
}

static bool find_guid(const struct provider_directory *directory, const char *name, struct guid *out, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(chosen_guids); i++) {
        if (text_same(name, chosen_guids[i].name)) {
            *out = *chosen_guids[i].guid;
            return true;
        }
    }
    return guid_parse(name, out) || find_registered_name(directory, name, out) ||
           provider_guid_from_name(name, out, err);
}

static bool is_dotnet(const struct guid *guid, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(chosen_guids); i++)
        if (guid_equal(guid, chosen_guids[i].guid))
            return true;
    for (size_t i = 0; i < COUNT_OF(user_mode_names); i++)
        if (glob_match(user_mode_names[i], name))
            return true;
    return false;
}

bool provider_identify(const struct provider_directory *directory, const char *name, struct provider_identity *out,
                       struct error *err)
{
    *out = (struct provider_identity){0};
    if (!find_guid(directory, name, &out->guid, err))
        return false;
    bool has_manifest = false, has_mof = false;
    size_t count;
    const TRACE_PROVIDER_INFO *all = registrations(directory, &count);
    for (size_t i = 0; i < count; i++)
        if (memcmp(&all[i].ProviderGuid, &out->guid, sizeof out->guid) == 0)
            *(all[i].SchemaSource == SCHEMA_SOURCE_MOF ? &has_mof : &has_manifest) = true;

    struct provider_hosts hosts;
    provider_find_hosts(&out->guid, &hosts);
    out->is_registered = has_manifest || has_mof;
    out->is_user_mode = is_dotnet(&out->guid, name);
    out->is_classic = !out->is_user_mode && (hosts.count ? hosts.has_classic : has_mof && !has_manifest);
    return true;
}

static void read_sessions(const uint8_t *rows, size_t count, struct provider_hosts *out)
{
    for (size_t i = 0; i < count && out->session_count < PROVIDER_MAX_SESSIONS; i++) {
        TRACE_ENABLE_INFO row;
        memcpy(&row, rows + i * sizeof row, sizeof row);
        if (row.IsEnabled && !provider_hosts_have_session(out, row.LoggerId))
            out->sessions[out->session_count++] = (struct provider_session){row.LoggerId, row.MatchAllKeyword};
    }
}

static void read_hosts(const uint8_t *answer, size_t size, struct provider_hosts *out)
{
    TRACE_GUID_INFO header;
    TRACE_PROVIDER_INSTANCE_INFO instance;
    if (size < sizeof header)
        return;
    memcpy(&header, answer, sizeof header);
    size_t offset = sizeof header;
    for (ULONG i = 0; i < header.InstanceCount && offset + sizeof instance <= size;
         i++, offset += instance.NextOffset) {
        memcpy(&instance, answer + offset, sizeof instance);
        size_t room = (size - offset - sizeof instance) / sizeof(TRACE_ENABLE_INFO);
        read_sessions(answer + offset + sizeof instance, LESSER(instance.EnableCount, room), out);
        if (instance.Flags & TRACE_PROVIDER_FLAG_PRE_ENABLE)
            continue;
        out->has_classic |= (instance.Flags & TRACE_PROVIDER_FLAG_LEGACY) != 0;
        if (out->count < PROVIDER_MAX_HOSTS && !provider_hosts_have(out, instance.Pid))
            out->pids[out->count++] = instance.Pid;
    }
}

struct host_search {
    GUID provider;
    struct provider_hosts hosts;
};

static ULONG run_host_search(void *arguments)
{
    struct host_search *search = arguments;
    struct buffer answer = {0};
    ULONG size = 4096, code = ERROR_INSUFFICIENT_BUFFER;
    for (int attempt = 0; code == ERROR_INSUFFICIENT_BUFFER && attempt < SIZING_ATTEMPTS; attempt++) {
        void *room = buffer_reserve(&answer, size);
        code = room ? etw_api()->enumerate_guids(TraceGuidQueryInfo, &search->provider, sizeof search->provider, room,
                                                 size, &size)
                    : ERROR_OUTOFMEMORY;
    }
    if (code == ERROR_SUCCESS)
        read_hosts(answer.data, size, &search->hosts);
    buffer_free(&answer);
    return code;
}

void provider_find_hosts(const struct guid *provider, struct provider_hosts *out)
{
    struct host_search search = {.provider = guid_to_windows(provider)};
    struct bounded_call call = {"listing", "a provider's processes", .run = run_host_search};
    ULONG code = bounded_call_make(call, &search, sizeof search);
    *out = search.hosts;
    out->is_known = code == ERROR_SUCCESS || code == ERROR_WMI_GUID_NOT_FOUND;
}

bool provider_hosts_have_session(const struct provider_hosts *hosts, uint16_t number)
{
    for (size_t i = 0; i < hosts->session_count; i++)
        if (hosts->sessions[i].number == number)
            return true;
    return false;
}

bool provider_hosts_have(const struct provider_hosts *hosts, uint32_t pid)
{
    for (size_t i = 0; i < hosts->count; i++)
        if (hosts->pids[i] == pid)
            return true;
    return false;
}
