#include "redact/field_kinds.h"
#include "base/array.h"
#include "base/text.h"

#define CLR "Microsoft-Windows-DotNETRuntime* "
#define KERNEL "kernel KernelTraceControl "
#define BRIDGE "Microsoft-Diagnostics-DiagnosticSource "
#define LOGGING "Microsoft-Extensions-Logging "
#define PLATFORM "Microsoft-* Microsoft.* System.* Private.* Universal.* Npgsql* flightrec perf stacks " KERNEL
#define ANY "* "

/* Globs, with a space after each. The first row that matches decides. A field with no row is replaced by --redact. */
static const struct {
    const char *scopes, *names;
    enum field_kind kind;
} rows[] = {
    {KERNEL, "__buf_val __buff_val __u_msg_ptr_val __*payload_val __value_val ", KIND_WRITTEN},
    {SCOPE_DOCUMENT " ", "raw ", KIND_RAW},
    {SCOPE_DOCUMENT " ", "provider event process stack rule type ", KIND_CODE},
    {SCOPE_DOCUMENT " ",
     "id incident kind version session guid activity related_activity name files xxh3 outcome sensitivity ",
     KIND_LABEL},
    {SCOPE_DOCUMENT " ", "time end first last ", KIND_NUMBER},
    {SCOPE_DOCUMENT " ", "host pod ", KIND_PERSON},
    {SCOPE_DOCUMENT " ", "reason warnings why ", KIND_PROSE},

    {SCOPE_NETTRACE " ", "ProcessId HardwareThreadCount ExpectedCPUSamplingRate SystemPageSize ", KIND_NUMBER},

    {"perf ", "name ", KIND_CODE},
    {"perf ", "* ", KIND_LABEL},
    {"heap ", "type root path ", KIND_CODE},
    {"stacks ", "state syscall wchan ", KIND_LABEL},
    {"stacks ", "name ", KIND_PROSE},
    {"flightrec ", "name type category script ", KIND_CODE},
    {"flightrec ", "version session where cause signal op device id level system ", KIND_LABEL},
    {"flightrec ", "text ", KIND_SQL},
    {KERNEL, "*comm ImageFileName ProcessName ", KIND_CODE},
    {KERNEL, "rwbs ObjectTypeName *FileVersion ProductVersion BuildLab BuildString ", KIND_LABEL},
    {CLR, "*Method*Name* *Signature *Assembly*Name RequestingAssembly HandlerName Name ", KIND_CODE},
    {KERNEL, "ip ", KIND_NUMBER},
    {CLR, "NativeBuildID ", KIND_LABEL},
    {"Universal.* ", "Name ", KIND_CODE},
    {BRIDGE, "SourceName EventName ActivityName OperationName RoutePattern RawText http.route ", KIND_CODE},
    {BRIDGE, "Id ParentId RootId TraceId SpanId ParentSpanId OperationId Kind db.system* ", KIND_LABEL},
    {BRIDGE, "Key Type Upgrade Protocol Client ", KIND_LABEL},
    {LOGGING, "LoggerName EventName ", KIND_CODE},
    {LOGGING, "Activity*Id ", KIND_LABEL},
    {LOGGING "ArgumentsJson ", "{OriginalFormat} ", KIND_TEMPLATE},
    {LOGGING, "ArgumentsJson ExceptionJson ", KIND_JSON},
    {"System.Diagnostics.Metrics ", "meterName instrumentName instrumentType unit sessionId ", KIND_LABEL},
    {"System.Runtime Microsoft.AspNetCore.* Microsoft-AspNetCore-* System.Net.* Npgsql ",
     "Name DisplayName DisplayUnits CounterType Series DisplayRateTimeScale ", KIND_LABEL},
    {PLATFORM, "*StatusCode Status *Ticks Duration *Port value lastValue rate sum count quantiles interval*Time ",
     KIND_NUMBER},
    {PLATFORM, "Irp *Address *ID HResult ", KIND_NUMBER},
    {"ExceptionJson ", "HResult ", KIND_NUMBER},

    {ANY, "*TypeName ExceptionType MethodName MethodNamespace ", KIND_CODE},
    {ANY, "*CommandLine *command_line cmdline ", KIND_COMMAND},
    {ANY, "QueryString url.query ", KIND_QUERY},
    {ANY, "sql CommandText db.statement db.query.text statement query ", KIND_SQL},
    {ANY, "user *UserName *user_name db.user login ComputerName MachineName DomainName ", KIND_PERSON},
    {ANY, "?addr ?addr_v6 *host *HostName ip *IpAddress* server.address net.peer.* DataSource *email* ", KIND_ADDRESS},
    {ANY, "*message *exception* *StackTrace error reason line text *path *url *uri pathAndQuery url.full ", KIND_PROSE},
    {ANY, "file *FileName ImageName AppDomainName *Directory *filename_val *pathname_val PdbName KeyName ", KIND_PROSE},
};

static bool matches_any(const char *globs, const char *text)
{
    for (const char *end; (end = strchr(globs, ' ')); globs = end + 1)
        if (glob_match_parts(globs, (size_t)(end - globs), text, strlen(text)))
            return true;
    return false;
}

enum field_kind field_kind_of(const char *scope, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (matches_any(rows[i].scopes, scope) && matches_any(rows[i].names, name))
            return rows[i].kind;
    return KIND_UNKNOWN;
}

bool provider_is_platforms(const char *provider)
{
    return matches_any(PLATFORM, provider);
}
