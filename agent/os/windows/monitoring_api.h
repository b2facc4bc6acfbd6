/* monitoring_api.h: the calls to Windows' performance counters and Event Log, in a table that a test can replace. */
#pragma once
#include "os/windows/win32.h"

#include <pdh.h>
#include <winevt.h>

struct monitoring_api {
    PDH_STATUS(WINAPI *open_query)(LPCWSTR source, DWORD_PTR user, PDH_HQUERY *query);
    PDH_STATUS(WINAPI *add_english_counter)(PDH_HQUERY query, LPCWSTR path, DWORD_PTR user, PDH_HCOUNTER *counter);
    PDH_STATUS(WINAPI *collect_query)(PDH_HQUERY query);
    PDH_STATUS(WINAPI *format_counter)(PDH_HCOUNTER counter, DWORD format, LPDWORD type, PPDH_FMT_COUNTERVALUE value);
    PDH_STATUS(WINAPI *close_query)(PDH_HQUERY query);

    EVT_HANDLE(WINAPI *subscribe)
    (EVT_HANDLE session, HANDLE signal, LPCWSTR log, LPCWSTR query, EVT_HANDLE bookmark, PVOID context,
     EVT_SUBSCRIBE_CALLBACK callback, DWORD flags);
    EVT_HANDLE(WINAPI *query)(EVT_HANDLE session, LPCWSTR log, LPCWSTR query, DWORD flags);
    BOOL(WINAPI *next)(EVT_HANDLE results, DWORD most, EVT_HANDLE *entries, DWORD timeout, DWORD flags, PDWORD count);
    EVT_HANDLE(WINAPI *create_render_context)(DWORD path_count, LPCWSTR *paths, DWORD flags);
    BOOL(WINAPI *render)
    (EVT_HANDLE context, EVT_HANDLE entry, DWORD flags, DWORD size, PVOID buffer, PDWORD used, PDWORD count);
    EVT_HANDLE(WINAPI *open_publisher)(EVT_HANDLE session, LPCWSTR name, LPCWSTR file, LCID locale, DWORD flags);
    BOOL(WINAPI *format_message)
    (EVT_HANDLE publisher, EVT_HANDLE entry, DWORD id, DWORD value_count, PEVT_VARIANT values, DWORD flags,
     DWORD capacity, LPWSTR text, PDWORD used);
    BOOL(WINAPI *close)(EVT_HANDLE handle);
};

/* Windows' own, unless replaced before any source is opened. A function that this Windows lacks is NULL. */
struct monitoring_api *monitoring_api(void);
