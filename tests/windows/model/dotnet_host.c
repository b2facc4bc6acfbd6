/* Starts Microsoft's .NET as an application's own NAME.exe would, with the runtime's calls to ETW and the Event Log
 * turned to the model. The runtime's native half imports them, and its managed half looks them up by name. */
#include "client.h"

#include "base/array.h"
#include "wire.h"

#include <dbghelp.h>
#include <psapi.h>
#include <shellapi.h>
#include <stdio.h>
#include <uv.h>
#include <wchar.h>

typedef int host_main(int argc, wchar_t **argv, const wchar_t *program, const wchar_t *root, const wchar_t *assembly);

static _Thread_local GUID thread_activity;

static ULONG WINAPI write_transfer(REGHANDLE registration, const EVENT_DESCRIPTOR *descriptor, const GUID *activity,
                                   const GUID *related, ULONG count, EVENT_DATA_DESCRIPTOR *data)
{
    return model_write_event(registration, descriptor, activity ? activity : &thread_activity, related, count, data);
}

static ULONG WINAPI write_event(REGHANDLE registration, const EVENT_DESCRIPTOR *descriptor, ULONG count,
                                EVENT_DATA_DESCRIPTOR *data)
{
    return write_transfer(registration, descriptor, NULL, NULL, count, data);
}

/* All that .NET sets is that its descriptors carry their types, which the model takes for granted. */
static ULONG WINAPI set_information(REGHANDLE registration, int kind, void *information, ULONG size)
{
    (void)registration, (void)kind, (void)information, (void)size;
    return ERROR_SUCCESS;
}

static ULONG WINAPI control_activity(ULONG code, GUID *activity)
{
    GUID given = *activity, before = thread_activity;
    if (code == EVENT_ACTIVITY_CTRL_CREATE_ID || code == EVENT_ACTIVITY_CTRL_CREATE_SET_ID)
        uv_random(NULL, NULL, &given, sizeof given, 0, NULL);
    if (code != EVENT_ACTIVITY_CTRL_GET_ID && code != EVENT_ACTIVITY_CTRL_CREATE_ID)
        thread_activity = given;
    if (code != EVENT_ACTIVITY_CTRL_SET_ID)
        *activity = code == EVENT_ACTIVITY_CTRL_CREATE_ID ? given : before;
    return ERROR_SUCCESS;
}

static HANDLE WINAPI register_source(const wchar_t *server, const wchar_t *source)
{
    (void)server;
    return _wcsdup(source);
}

static BOOL WINAPI report_event(HANDLE source, WORD type, WORD category, DWORD id, PSID user, WORD count,
                                DWORD data_size, const wchar_t **texts, void *data)
{
    (void)type, (void)category, (void)user, (void)data_size, (void)data;
    struct model_call call = MODEL_CALL("report_event", id);
    model_call_add_text(&call, source);
    model_call_add_text(&call, count ? texts[0] : L"");
    return model_call_end(&call, model_call_send(&call)) == ERROR_SUCCESS;
}

/* The model's kernel cannot ask Wine how a process ended. */
static void tell_exit_status(DWORD status)
{
    struct model_call call = MODEL_CALL("exit_status", status);
    model_call_end(&call, model_call_send(&call));
}

static LPTOP_LEVEL_EXCEPTION_FILTER runtime_filter;

static LPTOP_LEVEL_EXCEPTION_FILTER WINAPI set_filter(LPTOP_LEVEL_EXCEPTION_FILTER filter)
{
    runtime_filter = filter;
    return NULL;
}

static LONG WINAPI on_unhandled(EXCEPTION_POINTERS *exception)
{
    if (runtime_filter && runtime_filter(exception) == EXCEPTION_CONTINUE_EXECUTION)
        return EXCEPTION_CONTINUE_EXECUTION;
    tell_exit_status(exception->ExceptionRecord->ExceptionCode);
    return EXCEPTION_EXECUTE_HANDLER;
}

static void WINAPI fail_fast(EXCEPTION_RECORD *exception, CONTEXT *context, DWORD flags)
{
    (void)context, (void)flags;
    DWORD status = exception ? exception->ExceptionCode : 0xC0000602;
    tell_exit_status(status);
    TerminateProcess(GetCurrentProcess(), status);
}

static win32_function *find_replacement(const char *name);

static FARPROC WINAPI look_up(HMODULE library, const char *name)
{
    win32_function *replacement = (uintptr_t)name > UINT16_MAX ? find_replacement(name) : NULL;
    return replacement ? (FARPROC)replacement : GetProcAddress(library, name);
}

static win32_function *find_replacement(const char *name)
{
    const struct {
        const char *name;
        win32_function *function;
    } replacements[] = {
        {"EventRegister", (win32_function *)etw_api()->event_register},
        {"EventUnregister", (win32_function *)etw_api()->event_unregister},
        {"EnumerateTraceGuidsEx", (win32_function *)etw_api()->enumerate_guids},
        {"EventWrite", (win32_function *)write_event},
        {"EventWriteTransfer", (win32_function *)write_transfer},
        {"EventSetInformation", (win32_function *)set_information},
        {"EventActivityIdControl", (win32_function *)control_activity},
        {"RegisterEventSourceW", (win32_function *)register_source},
        {"ReportEventW", (win32_function *)report_event},
        {"RaiseFailFastException", (win32_function *)fail_fast},
        {"SetUnhandledExceptionFilter", (win32_function *)set_filter},
        {"GetProcAddress", (win32_function *)look_up},
    };
    for (size_t i = 0; i < COUNT_OF(replacements); i++)
        if (strcmp(name, replacements[i].name) == 0)
            return replacements[i].function;
    return NULL;
}

static void replace_imports(uint8_t *image)
{
    ULONG size;
    DWORD protection;
    const IMAGE_IMPORT_DESCRIPTOR *library =
        ImageDirectoryEntryToData(image, TRUE, IMAGE_DIRECTORY_ENTRY_IMPORT, &size);
    for (; library->Name; library++) {
        const uint64_t *name = (void *)(image + library->OriginalFirstThunk);
        for (win32_function **slot = (void *)(image + library->FirstThunk); *name; name++, slot++) {
            win32_function *replacement =
                IMAGE_SNAP_BY_ORDINAL(*name) ? NULL : find_replacement((const char *)image + *name + sizeof(WORD));
            if (replacement && VirtualProtect(slot, sizeof *slot, PAGE_READWRITE, &protection))
                *slot = replacement;
        }
    }
}

/* The model's kernel would see each load. These are the images that native frames lie in. */
static void tell_images(void)
{
    HMODULE modules[256];
    DWORD size = 0;
    EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &size);
    for (size_t i = 0; i < LESSER(size, sizeof modules) / sizeof *modules; i++) {
        const IMAGE_OPTIONAL_HEADER *header = &ImageNtHeader(modules[i])->OptionalHeader;
        struct model_call call = MODEL_CALL("load_image", (uintptr_t)modules[i], header->SizeOfImage, header->CheckSum);
        wchar_t path[MAX_PATH];
        GetModuleFileNameW(modules[i], path, MAX_PATH);
        model_call_add_text(&call, path);
        model_call_end(&call, model_call_send(&call));
    }
}

int main(void)
{
    wchar_t program[MAX_PATH], root[MAX_PATH], assembly[MAX_PATH];
    GetModuleFileNameW(NULL, program, MAX_PATH);
    wcscpy(wcsrchr(wcscpy(assembly, program), L'.'), L".dll");
    wcsrchr(wcscpy(root, program), L'\\')[1] = L'\0';
    HMODULE runtime = LoadLibraryW(L"coreclr.dll"), host = LoadLibraryW(L"hostfxr.dll");
    win32_function *start = host ? (win32_function *)GetProcAddress(host, "hostfxr_main_startupinfo") : NULL;
    if (!runtime || !start) {
        fputs("there is no .NET beside this program\n", stderr);
        return 1;
    }
    replace_imports((uint8_t *)runtime);
    tell_images();
    SetUnhandledExceptionFilter(on_unhandled);
    int argc;
    wchar_t **argv = CommandLineToArgvW(GetCommandLineW(), &argc);
    return ((host_main *)start)(argc, argv, program, root, assembly);
}
