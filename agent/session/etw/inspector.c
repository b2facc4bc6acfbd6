/* What `check`, `doctor` and `sessions` say about ETW. */
#include "base/text.h"
#include "os/platform.h"
#include "session/etw/etw.h"
#include "session/etw/late_arguments.h"
#include "session/etw/ring_folder.h"
#include <stdio.h>
#include <stdlib.h>

#define USUAL_SESSION_LIMIT 64
#define SYSTEM_LOGGER_LIMIT 8
/* The live file, the history, twice as much for rundown, one file over those, and the last rundown. */
#define DISK_PER_RING 6
#define AGENT_MEMORY (160 * MEGABYTE) /* The inbox, and the two rows in which records are put in order. */

static void add_logger_cost(const struct logger_spec *spec, struct session_cost *cost)
{
    cost->sessions++;
    *(spec->mode & EVENT_TRACE_USE_PAGED_MEMORY ? &cost->paged_memory : &cost->system_memory) +=
        logger_worst_memory(spec);
    string_list_addf(&cost->notes, "The ETW session %s has %lu to %lu buffers of %luKB in %s memory: %s at most.",
                     spec->name, spec->min_buffers, spec->max_buffers, spec->buffer_kilobytes,
                     spec->mode & EVENT_TRACE_USE_PAGED_MEMORY ? "paged" : "non-paged",
                     size_text(logger_worst_memory(spec)).text);
}

static void add_ring_cost(const struct logger_spec *spec, enum session_kind kind, struct session_cost *cost)
{
    cost->disk += DISK_PER_RING * logger_ring_bytes(spec);
    if (spec->file_megabytes)
        string_list_addf(&cost->notes,
                         "The %s ring is a circular file of %s. ETW writes it out at least every %lus, so a power loss "
                         "takes that much, and what the disk had not stored.",
                         session_kind_name(kind), size_text(logger_ring_bytes(spec)).text, spec->flush_seconds);
}

static void add_argument_caution(const struct etw_profile *profile, struct string_list *notes)
{
    for (size_t i = 0; i < profile->provider_count; i++)
        if (profile->providers[i].arguments_size && !late_arguments_are_allowed())
            string_list_addf(notes,
                             "This account cannot write the arguments of %s to the registry, so a process that starts "
                             "after the agent will not get them; use an elevated prompt.",
                             profile->providers[i].name);
}

static bool estimate(const struct session_plan *plan, struct session_cost *cost, struct error *err)
{
    struct controller controller;
    bool estimated = etw_prepare_controller(plan, NULL, &controller, err);
    if (estimated) {
        const struct etw_profile *profile = controller.profile;
        for (enum logger_role role = profile->kernel == CHOICE_NO ? ROLE_USER : 0; role < STANDING_ROLES; role++) {
            add_logger_cost(&profile->loggers[role], cost);
            if (role != ROLE_TAP)
                add_ring_cost(&profile->loggers[role], (enum session_kind)role, cost);
        }
        if (profile->records_heap)
            add_logger_cost(&profile->loggers[ROLE_HEAP], cost);
        add_argument_caution(profile, &cost->notes);
        cost->agent_memory += AGENT_MEMORY;
        string_list_addf(&cost->notes,
                         "Those figures are for this machine's %s CPUs. A snapshot may start one more session for a "
                         "few seconds, for rundown.",
                         count_text(processor_count()).text);
        profile_add_notes(profile, plan, &cost->notes);
    }
    controller_free(&controller);
    return estimated;
}

static bool is_ours(const struct session_plan *plan, const char *session)
{
    for (enum logger_role role = 0; role < ROLE_COUNT; role++)
        if (text_same(session, profile_logger_name(plan, role).text))
            return true;
    return false;
}

struct census {
    const struct session_plan *plan;
    unsigned sessions, system_loggers; /* Other people's. */
    json_t *listing;
};

static void count_session(void *context, const struct logger_state *state)
{
    struct census *census = context;
    bool ours = is_ours(census->plan, state->granted.name);
    census->sessions += !ours;
    census->system_loggers += !ours && (state->granted.mode & EVENT_TRACE_SYSTEM_LOGGER_MODE);
    if (census->listing) {
        json_t *entry = logger_to_json(state);
        json_object_set_new(entry, "ours", json_boolean(ours));
        json_array_append_new(census->listing, entry);
    }
}

static bool survey(const struct session_plan *plan, json_t *sessions, struct error *err)
{
    struct census census = {.plan = plan, .listing = sessions};
    return logger_each(count_session, &census, err);
}

static void diagnose_slots(const struct session_plan *plan, struct diagnosis *diagnosis)
{
    struct census census = {.plan = plan};
    struct error err;
    if (!logger_each(count_session, &census, &err)) {
        diagnosis->report(diagnosis, "sessions", err.message, "Use an elevated prompt (Run as administrator).");
        return;
    }
    bool wants_kernel = plan->settings->kernel.enabled != CHOICE_NO;
    bool has_room = census.sessions + STANDING_ROLES <= USUAL_SESSION_LIMIT &&
                    (!wants_kernel || census.system_loggers + 2 <= SYSTEM_LOGGER_LIMIT);
    char finding[160];
    snprintf(finding, sizeof finding,
             "other programs run %u of the usual %d ETW sessions and %u of the %d system loggers", census.sessions,
             USUAL_SESSION_LIMIT, census.system_loggers, SYSTEM_LOGGER_LIMIT);
    diagnosis->report(diagnosis, "sessions", finding,
                      has_room ? NULL
                               : "flightrec needs three sessions, two of them system loggers: `flightrec sessions` "
                                 "lists them, and `logman stop NAME -ets` stops one.");
}

static void diagnose_settings(const struct session_plan *plan, struct diagnosis *diagnosis)
{
    struct controller controller;
    struct error err;
    if (!etw_prepare_controller(plan, NULL, &controller, &err))
        diagnosis->report(diagnosis, "providers", err.message, "Change the settings or the rule.");
    else if (!ring_folder_check_format(controller.folder, &err))
        diagnosis->report(diagnosis, "providers", err.message, "Run the release that wrote it, or move it away.");
    else
        diagnosis->report(diagnosis, "providers", "ETW can record every provider and kernel event that is named", NULL);
    controller_free(&controller);
}

static void diagnose(const struct session_plan *plan, struct diagnosis *diagnosis)
{
    struct error err;
    if (!etw_check_working(&err)) {
        diagnosis->report(diagnosis, "ETW", err.message, "Record on Windows itself; reading snapshots works here.");
        return;
    }
    if (platform_is_privileged())
        diagnosis->report(diagnosis, "ETW", "this prompt is elevated, so it may start sessions", NULL);
    else
        diagnosis->report(diagnosis, "ETW", "this prompt is not elevated, so it may not record kernel events",
                          "Use an elevated prompt (Run as administrator). For providers alone, the group Performance "
                          "Log Users and kernel.enabled = no are enough.");
    diagnose_slots(plan, diagnosis);
    diagnose_settings(plan, diagnosis);
}

const struct inspector etw_inspector = {
    .estimate = estimate,
    .diagnose = diagnose,
    .survey = survey,
    .clean_up = etw_clean_up,
};
