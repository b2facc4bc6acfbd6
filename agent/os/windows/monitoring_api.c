#include "os/windows/monitoring_api.h"

#include <uv.h>

static struct monitoring_api api;

static void find(void *place, const wchar_t *library, const char *name)
{
    win32_function *function = win32_find_function(library, name);
    memcpy(place, &function, sizeof function);
}

/* Loaded at first use, so that an agent with no such rule never maps these libraries. */
static void load(void)
{
    find(&api.open_query, L"pdh.dll", "PdhOpenQueryW");
    find(&api.add_english_counter, L"pdh.dll", "PdhAddEnglishCounterW");
    find(&api.collect_query, L"pdh.dll", "PdhCollectQueryData");
    find(&api.format_counter, L"pdh.dll", "PdhGetFormattedCounterValue");
    find(&api.close_query, L"pdh.dll", "PdhCloseQuery");
    find(&api.subscribe, L"wevtapi.dll", "EvtSubscribe");
    find(&api.query, L"wevtapi.dll", "EvtQuery");
    find(&api.next, L"wevtapi.dll", "EvtNext");
    find(&api.create_render_context, L"wevtapi.dll", "EvtCreateRenderContext");
    find(&api.render, L"wevtapi.dll", "EvtRender");
    find(&api.open_publisher, L"wevtapi.dll", "EvtOpenPublisherMetadata");
    find(&api.format_message, L"wevtapi.dll", "EvtFormatMessage");
    find(&api.close, L"wevtapi.dll", "EvtClose");
}

struct monitoring_api *monitoring_api(void)
{
    static uv_once_t once = UV_ONCE_INIT;
    uv_once(&once, load);
    return &api;
}
