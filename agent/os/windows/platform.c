#include "os/platform.h"

#include "base/array.h"
#include "base/text.h"
#include "os/windows/security.h"
#include <ctype.h>
#include <fcntl.h>
#include <io.h>
#include <shellapi.h>
#include <shlobj.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

const enum platform this_platform = PLATFORM_WINDOWS;
/* Making a link takes a privilege here, and the folders that the agent writes to are closed to others. */
const int platform_no_follow_flag = 0;

/* libuv 1.50 imports these two from kernel32.dll, where Server 2016 lacks them, and the program would not load. The
 * linker takes these pointers in their place. Threads then have no names, on which nothing depends. */
static HRESULT WINAPI refuse_thread_name(HANDLE thread, void *name)
{
    (void)thread, (void)name;
    return E_NOTIMPL;
}
HRESULT(WINAPI *const set_thread_name)(HANDLE, void *) __asm__("__imp_SetThreadDescription") = refuse_thread_name;
HRESULT(WINAPI *const get_thread_name)(HANDLE, void *) __asm__("__imp_GetThreadDescription") = refuse_thread_name;

static struct string_list arguments;
static UINT console_code_page;

static bool convert_arguments(int *argc, char ***argv, struct error *err)
{
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), argc);
    bool converted = wide != NULL;
    for (int i = 0; converted && i < *argc; i++) {
        char *text = text_from_wide(wide[i]);
        converted = text && string_list_add(&arguments, text);
        free(text);
    }
    LocalFree(wide);
    *argv = arguments.items;
    return converted || error_no_memory(err);
}

static void restore_console(void)
{
    fflush(NULL);
    SetConsoleOutputCP(console_code_page);
}

static void prepare_console(void)
{
    console_code_page = GetConsoleOutputCP();
    if (console_code_page && console_code_page != CP_UTF8 && SetConsoleOutputCP(CP_UTF8))
        atexit(restore_console);
    HANDLE output = GetStdHandle(STD_OUTPUT_HANDLE);
    DWORD mode;
    if (GetConsoleMode(output, &mode))
        SetConsoleMode(output, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

bool platform_start(int *argc, char ***argv, struct error *err)
{
    /* Libraries that are loaded from here on come from the system alone, not from beside the program. */
    SetDefaultDllDirectories(LOAD_LIBRARY_SEARCH_SYSTEM32);
    FILE *streams[] = {stdin, stdout, stderr};
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        if (_fileno(streams[i]) >= 0) /* A service has none. */
            _setmode(_fileno(streams[i]), _O_BINARY);
    prepare_console();
    return convert_arguments(argc, argv, err);
}

void platform_trim_heap(void)
{
    (void)HeapCompact(GetProcessHeap(), 0); /* The result is the size of the largest free block. */
}

void platform_report_unheard(const char *message)
{
    HANDLE log = GetStdHandle(STD_ERROR_HANDLE) ? NULL : RegisterEventSourceW(NULL, L"flightrec");
    if (!log)
        return;
    wchar_t *wide = wide_from_text(message);
    const wchar_t *texts[] = {wide};
    if (wide)
        ReportEventW(log, EVENTLOG_ERROR_TYPE, 0, 1, NULL, COUNT_OF(texts), 0, texts, NULL);
    free(wide);
    DeregisterEventSource(log);
}

bool path_is_separator(char character)
{
    return character == '\\' || character == '/';
}

bool path_is_absolute(const char *path)
{
    return path_is_separator(path[0]) || (isalpha((unsigned char)path[0]) && path[1] == ':');
}

const char *path_for_system(const char *path)
{
    static _Thread_local char *results[2];
    static _Thread_local size_t turn;
    wchar_t *wide = wide_from_path(path);
    char *prefixed = wide && wcsncmp(wide, L"\\\\?\\", 4) == 0 ? text_from_wide(wide) : NULL;
    free(wide);
    if (!prefixed)
        return path;
    turn = (turn + 1) % COUNT_OF(results);
    free(results[turn]);
    return results[turn] = prefixed;
}

char *platform_state_folder(struct error *err)
{
    wchar_t wide[MAX_PATH];
    HRESULT result = SHGetFolderPathW(NULL, CSIDL_COMMON_APPDATA, NULL, SHGFP_TYPE_CURRENT, wide);
    if (FAILED(result)) {
        error_from_win32(err, (DWORD)result, "finding the ProgramData folder");
        error_advise(err, "name a folder with --dir");
        return NULL;
    }
    char *program_data = text_from_wide(wide);
    char *folder = program_data ? text_format("%s\\flightrec", program_data) : NULL;
    free(program_data);
    if (!folder)
        error_no_memory(err);
    return folder;
}

static bool has_entries(const char *path)
{
    struct string_list names = {0};
    bool is_empty = folder_list(path, &names, NULL) && names.count == 0;
    string_list_free(&names);
    return !is_empty;
}

static bool close_existing_folder(const char *path, wchar_t *wide, ACL *entries, struct error *err)
{
    if (!(GetFileAttributesW(wide) & FILE_ATTRIBUTE_DIRECTORY))
        return error_set(err, CAUSE_EXISTS, "%s is not a folder; choose another with --dir", path);
    /* Closing a folder that others use would lock them out, and leaving it open would show them the recording. */
    if (!path_check_protected(path, err) || (has_entries(path) && !path_check_unshared(path, err)))
        return error_advise(err, "name a folder that does not exist yet, and flightrec makes it private");
    /* An owner can always open it up again, and the service refuses a folder that a user owns. */
    uint8_t administrators[SECURITY_MAX_SID_SIZE];
    DWORD size = sizeof administrators;
    bool takes_over =
        platform_is_privileged() && CreateWellKnownSid(WinBuiltinAdministratorsSid, NULL, administrators, &size);
    SECURITY_INFORMATION parts = DACL_SECURITY_INFORMATION | (takes_over ? OWNER_SECURITY_INFORMATION : 0);
    SECURITY_DESCRIPTOR descriptor;
    return (InitializeSecurityDescriptor(&descriptor, SECURITY_DESCRIPTOR_REVISION) &&
            SetSecurityDescriptorDacl(&descriptor, TRUE, entries, FALSE) &&
            SetSecurityDescriptorControl(&descriptor, SE_DACL_PROTECTED, SE_DACL_PROTECTED) &&
            SetSecurityDescriptorOwner(&descriptor, takes_over ? administrators : NULL, FALSE) &&
            SetFileSecurityW(wide, parts, &descriptor)) ||
           error_from_win32(err, GetLastError(), "making %s private", path);
}

static bool create_private(const char *path, wchar_t *wide, struct error *err)
{
    struct access_list list;
    if (!access_list_make(AUDIENCE_ADMINISTRATORS, &list, err))
        return false;
    SECURITY_ATTRIBUTES attributes = {sizeof attributes, list.descriptor, FALSE};
    DWORD code = CreateDirectoryW(wide, &attributes) ? ERROR_SUCCESS : GetLastError();
    bool done = code == ERROR_SUCCESS;
    if (code == ERROR_ALREADY_EXISTS)
        done = close_existing_folder(path, wide, list.entries, err);
    else if (!done)
        error_from_win32(err, code, "creating %s", path);
    access_list_free(&list);
    return done;
}

bool folder_make_private(const char *path, struct error *err)
{
    char *parent = path_folder(path);
    wchar_t *wide = wide_from_path(path);
    bool done = parent && wide ? (path_exists(parent) || folder_create(parent, err)) && create_private(path, wide, err)
                               : error_no_memory(err);
    free(parent);
    free(wide);
    return done;
}

bool folder_sync(const char *path, struct error *err)
{
    wchar_t *wide = wide_from_path(path);
    if (!wide)
        return error_no_memory(err);
    HANDLE folder = CreateFileW(wide, GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                                OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    DWORD code = folder != INVALID_HANDLE_VALUE && FlushFileBuffers(folder) ? ERROR_SUCCESS : GetLastError();
    handle_close(folder);
    free(wide);
    /* Some file systems cannot flush a folder, and a folder that we may only add to cannot be opened for it. */
    if (code == ERROR_SUCCESS || code == ERROR_INVALID_FUNCTION || code == ERROR_NOT_SUPPORTED ||
        code == ERROR_ACCESS_DENIED)
        return true;
    return error_from_win32(err, code, "syncing %s", path);
}

bool file_allocate(struct file *file, uint64_t size, struct error *err)
{
    /* Files are not sparse unless asked to be, so a longer file has its clusters. */
    struct file_info info;
    return file_describe(file, &info, err) && (info.size >= size || file_truncate(file, size, err));
}

bool file_lock(struct file *file, struct error *err)
{
    /* Windows' locks keep readers out, so the locked byte lies far past any content. */
    OVERLAPPED position = {.OffsetHigh = INT32_MAX};
    DWORD flags = LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY;
    return LockFileEx(uv_get_osfhandle(file->descriptor), flags, 0, 1, 0, &position) ||
           error_from_win32(err, GetLastError(), "locking %s", file->path);
}

static SRWLOCK unfinished_lock = SRWLOCK_INIT;
static const char *unfinished_path;

/* Runs on a thread of its own. Declining the event lets the default handler end the process. */
static BOOL WINAPI remove_unfinished(DWORD event)
{
    (void)event;
    AcquireSRWLockExclusive(&unfinished_lock);
    if (unfinished_path)
        path_remove(unfinished_path, NULL);
    ReleaseSRWLockExclusive(&unfinished_lock);
    return FALSE;
}

void path_remove_if_interrupted(const char *path)
{
    AcquireSRWLockExclusive(&unfinished_lock);
    unfinished_path = path;
    ReleaseSRWLockExclusive(&unfinished_lock);
    SetConsoleCtrlHandler(remove_unfinished, path != NULL);
}
