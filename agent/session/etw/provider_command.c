#include "session/etw/provider_command.h"

#include "base/array.h"
#include "session/etw/bounded_call.h"
#include "session/etw/provider_guid.h"
#include <assert.h>
#include <stdio.h>

void provider_command_filter(struct provider_command *command, ULONG type, const void *data, size_t size)
{
    assert(command->filter_count < COUNT_OF(command->filters) && size <= FILTER_MAX_BYTES);
    command->filters[command->filter_count].type = type;
    command->filters[command->filter_count].size = (ULONG)size;
    memcpy(command->filters[command->filter_count++].data, data, size);
}

static ULONG run_command(void *arguments)
{
    const struct provider_command *command = arguments;
    EVENT_FILTER_DESCRIPTOR filters[COUNT_OF(command->filters)];
    for (ULONG i = 0; i < command->filter_count; i++)
        filters[i] = (EVENT_FILTER_DESCRIPTOR){(uintptr_t)command->filters[i].data, command->filters[i].size,
                                               command->filters[i].type};
    ENABLE_TRACE_PARAMETERS parameters = {
        .Version = ENABLE_TRACE_PARAMETERS_VERSION_2,
        .EnableProperty = command->with_stacks ? EVENT_ENABLE_PROPERTY_STACK_TRACE : 0,
        .EnableFilterDesc = command->filter_count ? filters : NULL,
        .FilterDescCount = command->filter_count,
    };
    GUID guid = guid_to_windows(&command->provider);
    return etw_api()->enable_trace(command->session, &guid, command->code, command->level, command->keywords,
                                   command->match_all, command->timeout_milliseconds, &parameters);
}

ULONG provider_command_send(struct provider_command *command, const char *name)
{
    static const char *const doings[] = {
        [EVENT_CONTROL_CODE_DISABLE_PROVIDER] = "disabling",
        [EVENT_CONTROL_CODE_ENABLE_PROVIDER] = "enabling",
        [EVENT_CONTROL_CODE_CAPTURE_STATE] = "asking for the state of",
    };
    char subject[192];
    snprintf(subject, sizeof subject, "%s in ETW session %u", name, (unsigned)(command->session & 0xFFFF));
    struct bounded_call call = {doings[command->code], subject, run_command,
                                .own_milliseconds = command->timeout_milliseconds};
    return bounded_call_make(call, command, sizeof *command);
}
