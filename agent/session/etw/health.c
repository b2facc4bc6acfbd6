/* What `status` and `sessions` say about ETW's sessions. */
#include "base/array.h"
#include "base/json.h"
#include "session/etw/controller.h"

static const char *mode_name(ULONG mode)
{
    if (mode & EVENT_TRACE_BUFFERING_MODE)
        return "memory";
    if (mode & EVENT_TRACE_FILE_MODE_CIRCULAR)
        return "circular";
    return mode & EVENT_TRACE_REAL_TIME_MODE ? "real-time" : "sequential";
}

static json_t *describe_in_words(const struct logger_state *state)
{
    const struct logger_spec *granted = &state->granted;
    struct buffer text = {0};
    buffer_printf(&text, "%s (0x%08lX); %lu to %lu buffers of %luKB, %lu free, %lu written, %lu lost",
                  mode_name(granted->mode), granted->mode, granted->min_buffers, granted->max_buffers,
                  granted->buffer_kilobytes, state->free_buffers, state->buffers_written,
                  state->file_buffers_lost + state->realtime_buffers_lost);
    if (state->file[0])
        buffer_printf(&text, "; %s", state->file);
    json_t *words = json_repaired_string(buffer_text(&text));
    buffer_free(&text);
    return words;
}

json_t *logger_to_json(const struct logger_state *state)
{
    const struct logger_spec *granted = &state->granted;
    const struct {
        const char *key;
        uint64_t value;
    } numbers[] = {
        {"mode_flags", granted->mode},
        {"kernel_flags", granted->flags},
        {"file_size", granted->file_megabytes * MEGABYTE},
        {"flush_seconds", granted->flush_seconds},
        {"buffer_size", logger_buffer_bytes(granted)},
        {"buffers", state->buffers},
        {"free_buffers", state->free_buffers},
        {"min_buffers", granted->min_buffers},
        {"max_buffers", granted->max_buffers},
        {"buffers_written", state->buffers_written},
        {"memory", logger_buffer_bytes(granted) * state->buffers},
        {"lost", state->events_lost},
        {"buffers_lost", (uint64_t)state->file_buffers_lost + state->realtime_buffers_lost},
    };
    json_t *entry = json_pack("{so ss ss so so}", "name", json_repaired_string(granted->name), "kind", "etw", "mode",
                              mode_name(granted->mode), "file", json_repaired_string(state->file), "detail",
                              describe_in_words(state));
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        json_object_set_new(entry, numbers[i].key, json_integer((json_int_t)numbers[i].value));
    return entry;
}

static void note_differences(const struct logger_spec *asked, const struct logger_spec *granted,
                             struct string_list *notes)
{
    bool grows = !(asked->mode & EVENT_TRACE_BUFFERING_MODE);
    if (granted->buffer_kilobytes != asked->buffer_kilobytes || granted->min_buffers != asked->min_buffers ||
        (grows && granted->max_buffers != asked->max_buffers))
        string_list_addf(notes,
                         "Windows gave %s %lu to %lu buffers of %luKB, where %lu to %lu of %luKB were asked for.",
                         asked->name, granted->min_buffers, granted->max_buffers, granted->buffer_kilobytes,
                         asked->min_buffers, asked->max_buffers, asked->buffer_kilobytes);
    if (granted->file_megabytes != asked->file_megabytes)
        string_list_addf(notes, "Windows gave %s a file of %luMB, where %luMB was asked for.", asked->name,
                         granted->file_megabytes, asked->file_megabytes);
}

static void add_failure(struct string_list *sentences, const char *effect, const struct error *failure)
{
    if (failure->cause != CAUSE_NONE)
        string_list_addf(sentences, "%s: %s.", effect, failure->message);
}

static void add_failures(const struct controller *controller, struct session_status *status)
{
    static const char *const outage_effects[STANDING_ROLES] = {
        "Kernel events are not being recorded", "Providers are not being recorded", "Rules see no ETW events"};
    const struct etw_profile *profile = controller->profile;
    for (enum logger_role role = 0; role < STANDING_ROLES; role++) {
        add_failure(&status->problems, outage_effects[role], &controller->outages[role].cause);
        if (controller->outages[role].restarts)
            string_list_addf(&status->notes, "%s was found stopped and was started again (%s times).",
                             profile->loggers[role].name, count_text(controller->outages[role].restarts).text);
    }
    add_failure(profile->taps_kernel ? &status->problems : &status->notes, "Rules see no kernel events",
                &controller->tap_narrowed);
    add_failure(&status->problems, "A provider is not being recorded", &controller->enabling.failure);
    add_failure(&status->problems, "A process that starts from now on will not write the events that were asked for",
                &controller->enabling.unpublished);
    add_failure(&status->problems, "CPU samples come at the machine's rate", &controller->sampling.failure);
    if (controller->sampling.is_shared)
        string_list_add(&status->notes, "Another session takes CPU samples, so they come at its rate.");
    other_sessions_describe(&controller->others, profile, &status->problems);
    heap_session_describe(&controller->heap, &status->problems);
    add_failure(&status->problems, "Kernel events have no call stacks", &controller->stack_failure);
    add_failure(&status->problems, "Events of a process that dies may not decode", &controller->cache_failure);
    for (size_t i = 0; i < controller->enabling.late.count; i++)
        string_list_addf(&status->notes, "A process that hosts %s did not answer when it was enabled.",
                         controller->enabling.late.items[i]);
}

static struct traffic traffic_of(const struct recording *recording)
{
    struct traffic traffic = recording->sample;
    double share = traffic.bytes ? (double)traffic.noisiest_bytes / (double)traffic.bytes : 0;
    traffic.bytes = recording->buffers_written * logger_buffer_bytes(&recording->state.granted);
    traffic.noisiest_bytes = (uint64_t)(share * (double)traffic.bytes);
    return traffic;
}

void controller_status(const struct controller *controller, struct session_status *status)
{
    json_t *sessions = json_array();
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        const struct recording *recording = &controller->recordings[kind];
        status->coverage[kind] = recording_coverage(recording);
        status->traffic[kind] = traffic_of(recording);
        if (recording->is_running) {
            json_array_append_new(sessions, logger_to_json(&recording->state));
            note_differences(&recording->spec, &recording->state.granted, &status->notes);
        }
    }
    if (controller->consumer) {
        json_array_append_new(sessions, logger_to_json(&controller->tap));
        note_differences(&controller->profile->loggers[ROLE_TAP], &controller->tap.granted, &status->notes);
    }
    if (controller->heap.is_running)
        json_array_append_new(sessions, logger_to_json(&controller->heap.state));
    json_object_set_new(status->details, "etw", sessions);
    add_failures(controller, status);

    const struct etw_profile *profile = controller->profile;
    ULONG paged = controller->recordings[SESSION_USER].spec.mode & EVENT_TRACE_USE_PAGED_MEMORY;
    if (paged && !(profile->loggers[ROLE_USER].mode & EVENT_TRACE_USE_PAGED_MEMORY))
        string_list_add(&status->notes, "The user session began in paged memory, which drivers cannot write to; "
                                        "restart the agent if a provider that was added since is a driver's.");
}
