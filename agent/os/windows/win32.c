#include "os/windows/win32.h"

#include "base/array.h"
#include "base/unicode.h"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>

/* A folder's path must leave room for an 8.3 name within MAX_PATH. */
#define LONGEST_PLAIN_PATH (MAX_PATH - 13)

wchar_t *wide_from_text(const char *text)
{
    struct buffer wide = {0};
    utf16_append_from_utf8(&wide, text);
    buffer_append_u16(&wide, 0);
    return (wchar_t *)(void *)buffer_take(&wide);
}

char *text_from_wide(const wchar_t *wide)
{
    struct buffer text = {0};
    utf8_append_from_utf16(&text, wide, wcslen(wide));
    return buffer_take(&text);
}

static wchar_t *full_path(const wchar_t *path)
{
    DWORD capacity = GetFullPathNameW(path, 0, NULL, NULL);
    wchar_t *full = capacity ? calloc(capacity, sizeof *full) : NULL;
    if (full && GetFullPathNameW(path, capacity, full, NULL) < capacity)
        return full;
    free(full);
    return _wcsdup(path);
}

static wchar_t *with_long_prefix(const wchar_t *full)
{
    bool is_share = wcsncmp(full, L"\\\\", 2) == 0;
    const wchar_t *prefix = is_share ? L"\\\\?\\UNC" : L"\\\\?\\", *rest = is_share ? full + 1 : full;
    struct buffer path = {0};
    buffer_append(&path, prefix, wcslen(prefix) * sizeof *prefix);
    buffer_append(&path, rest, (wcslen(rest) + 1) * sizeof *rest);
    return (wchar_t *)(void *)buffer_take(&path);
}

wchar_t *wide_from_path(const char *path)
{
    wchar_t *given = wide_from_text(path);
    wchar_t *full = given ? full_path(given) : NULL;
    free(given);
    if (!full || wcslen(full) <= LONGEST_PLAIN_PATH || wcsncmp(full, L"\\\\?\\", 4) == 0)
        return full;
    wchar_t *prefixed = with_long_prefix(full);
    free(full);
    return prefixed;
}

static enum cause cause_of(DWORD code)
{
    switch (code) {
    case ERROR_ACCESS_DENIED:
    case ERROR_PRIVILEGE_NOT_HELD:
    case ERROR_BAD_EXE_FORMAT:
        return CAUSE_DENIED;
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_SERVICE_DOES_NOT_EXIST:
    case ERROR_WMI_INSTANCE_NOT_FOUND:
        return CAUSE_MISSING;
    case ERROR_ALREADY_EXISTS:
    case ERROR_FILE_EXISTS:
    case ERROR_LOCK_VIOLATION:
    case ERROR_SERVICE_EXISTS:
        return CAUSE_EXISTS;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
        return CAUSE_NO_SPACE;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
        return CAUSE_MEMORY;
    case ERROR_TIMEOUT:
    case ERROR_SEM_TIMEOUT:
        return CAUSE_TIMEOUT;
    default:
        return CAUSE_FAILED;
    }
}

bool error_from_win32(struct error *err, DWORD code, const char *format, ...)
{
    char context[sizeof err->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);

    wchar_t message[512];
    DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    DWORD length = FormatMessageW(flags, NULL, code, 0, message, COUNT_OF(message), NULL);
    while (length > 0 && wcschr(L" .\r\n", message[length - 1]))
        length--;
    struct buffer reason = {0};
    utf8_append_from_utf16(&reason, message, length);
    error_set(err, cause_of(code), "%s: %s (error %lu)", context, length ? buffer_text(&reason) : "failed", code);
    buffer_free(&reason);
    return false;
}

void handle_close(HANDLE handle)
{
    if (handle && handle != INVALID_HANDLE_VALUE)
        CloseHandle(handle);
}

win32_function *win32_find_function(const wchar_t *library, const char *name)
{
    HMODULE module = LoadLibraryExW(library, NULL, LOAD_LIBRARY_SEARCH_SYSTEM32);
    return module ? (win32_function *)GetProcAddress(module, name) : NULL;
}

bool win32_enable_privilege(const wchar_t *name)
{
    TOKEN_PRIVILEGES wanted = {.PrivilegeCount = 1, .Privileges = {{.Attributes = SE_PRIVILEGE_ENABLED}}};
    HANDLE token = NULL;
    /* AdjustTokenPrivileges succeeds for a privilege that is not held, and says so only in the last error. */
    bool enabled = LookupPrivilegeValueW(NULL, name, &wanted.Privileges[0].Luid) &&
                   OpenProcessToken(GetCurrentProcess(), TOKEN_ADJUST_PRIVILEGES, &token) &&
                   AdjustTokenPrivileges(token, FALSE, &wanted, 0, NULL, NULL) &&
                   GetLastError() != ERROR_NOT_ALL_ASSIGNED;
    handle_close(token);
    return enabled;
}

void command_line_append(struct buffer *line, const char *argument)
{
    if (line->size > 0)
        buffer_append_u8(line, ' ');
    if (*argument && !strpbrk(argument, " \t\n\v\"")) {
        buffer_append_text(line, argument);
        return;
    }
    buffer_append_u8(line, '"');
    for (const char *at = argument; *at; at++) {
        /* Backslashes are special only in a run that ends at a quote, the closing one included. */
        char after_run = at[strspn(at, "\\")];
        if (*at == '"' || (*at == '\\' && (after_run == '"' || after_run == '\0')))
            buffer_append_u8(line, '\\');
        buffer_append(line, at, 1);
    }
    buffer_append_u8(line, '"');
}

wchar_t *command_line_make(char *const *argv)
{
    struct buffer line = {0};
    for (; *argv; argv++)
        command_line_append(&line, *argv);
    wchar_t *wide = line.failed ? NULL : wide_from_text(buffer_text(&line));
    buffer_free(&line);
    return wide;
}
