/* win32.h: the Windows API, and what every caller of it needs: UTF-16 at the call, and failures as errors. */
#pragma once
#include "base/buffer.h"
#include <winsock2.h>

#include <windows.h>

/* These return a new string, or NULL when out of memory. */
wchar_t *wide_from_text(const char *text);
char *text_from_wide(const wchar_t *wide);
/* Absolute, and with the \\?\ prefix where it is too long to do without. */
wchar_t *wide_from_path(const char *path);

/* "CONTEXT: Windows' text for code (error N)", with the cause that code implies. Returns false. */
bool error_from_win32(struct error *err, DWORD code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Accepts NULL and INVALID_HANDLE_VALUE. */
struct process_info;
/* NULL, with CAUSE_MISSING, when that very process has ended. The message is a clause. */
HANDLE process_open(const struct process_info *process, DWORD rights, struct error *err);
/* False too when the process cannot be read. */
bool process_has_module(uint32_t pid, const wchar_t *name);

void handle_close(HANDLE handle);

/* User and system time in nanoseconds; 0 when it cannot be read. */
int64_t process_cpu_time(HANDLE process);

/* A function that some versions of Windows lack, from a library in the system folder; NULL when it is missing. */
typedef void win32_function(void);
win32_function *win32_find_function(const wchar_t *library, const char *name);

/* Turns on a privilege that the process holds, such as L"SeDebugPrivilege". False when it does not hold it. */
bool win32_enable_privilege(const wchar_t *name);

/* Appends an argument to a command line, quoted so that the C runtime reads it back unchanged. */
void command_line_append(struct buffer *line, const char *argument);
/* A new command line for the NULL-ended arguments, or NULL. */
wchar_t *command_line_make(char *const *argv);
