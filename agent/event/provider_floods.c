#include "event/provider_floods.h"
#include "base/array.h"
#include "base/text.h"
#include "event/needs.h"

#define ANY UINT64_MAX

static const struct flood {
    const char *glob;
    uint64_t keywords; /* It floods with any of these, from this level on. */
    uint8_t level;
    const char *deed, *remedy;
    bool is_filtered_by_arguments;
} floods[] = {
    {"Microsoft-Extensions-Logging", 0xE, 4, "writes every log message",
     "use on(\"dotnet.log\"), or keywords 0x4 and level 3", true},
    {"Microsoft-Extensions-DependencyInjection", ANY, 5, "writes an event for each service that is resolved",
     "use level 4", false},
    {"Microsoft.Data.SqlClient.EventSource", ~UINT64_C(1), 4, "traces every call within the driver",
     "use span(\"db.query\"), or keywords 0x1", false},
    {"System.Buffers.ArrayPoolEventSource", ANY, 5, "writes an event for each buffer that is rented or returned",
     "use level 4", false},
    {"System.Diagnostics.Eventing.FrameworkEventSource", 0x12, 4, "writes events for each work item and timer",
     "turn it on only briefly, with :record()", false},
    {"System.Threading.Tasks.TplEventSource", 0x3, 4, "writes several events for each task",
     "for activity ids alone, use keywords 0x80", false},
    {"Private.InternalDiagnostics.*", ANY, 4, "traces every network call", "use level 2", false},
    {"Microsoft-Windows-DotNETRuntime", 0x900000, 1, "stops the process to collect or walk its heap",
     "leave out the keywords 0x900000, and use collect = heap", false},
    {"Microsoft-DotNETCore-SampleProfiler", ANY, 1, "stops the process each millisecond to walk every stack",
     "causes.record = samples costs far less", false},
};

static bool floods_as(const struct flood *flood, const struct provider_need *provider)
{
    return glob_match(flood->glob, provider->name) && provider->level >= flood->level &&
           (flood->keywords == ANY || (provider->keywords & flood->keywords)) &&
           !(flood->is_filtered_by_arguments && provider->arguments);
}

bool provider_floods_list(const char *spec, struct string_list *sentences)
{
    struct needs needs = {0};
    size_t count = needs_add_provider(&needs, spec, false, NULL) ? needs.provider_count : 0;
    bool ok = true;
    for (size_t i = 0; i < count; i++)
        for (const struct flood *flood = floods; ok && flood < floods + COUNT_OF(floods); flood++)
            ok = !floods_as(flood, &needs.providers[i]) ||
                 string_list_addf(sentences, "%s %s, which can flood the ring and slow the application; %s.",
                                  needs.providers[i].name, flood->deed, flood->remedy);
    needs_free(&needs);
    return ok;
}
