/* ETW's sessions outlive the agent, and go on recording into their rings until the next start or `cleanup`. */
#include "session/etw/bounded_call.h"
#include "session/etw/etw.h"
#include "session/etw/ring_folder.h"
#include "session/etw/saving.h"
#include <stdlib.h>

bool etw_prepare_controller(const struct session_plan *plan, struct provider_directory *directory,
                            struct controller *out, struct error *err)
{
    struct provider_directory own = {0};
    if (!directory)
        directory = &own;
    bounded_calls_limit(plan->settings->snapshots.timeout);
    provider_directory_load(directory);
    struct etw_profile *profile = profile_make(plan, directory, err);
    provider_directory_free(&own);
    *out = (struct controller){0};
    return profile && controller_init(out, plan, profile, err);
}

static bool has_history(const struct controller *controller)
{
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++)
        if (controller->recordings[kind].is_running ||
            (controller->recordings[kind].history.count && ring_folder_is_in_use(controller->folder)))
            return true;
    return false;
}

bool etw_has_leftovers(const struct session_type *type, const struct session_plan *plan, bool *out, struct error *err)
{
    (void)type;
    struct controller controller;
    bool looked = etw_prepare_controller(plan, NULL, &controller, err) && controller_adopt(&controller, NULL, err);
    *out = looked && has_history(&controller);
    controller_free(&controller);
    return looked;
}

/* Sessions that still run are saved like any others, with fresh manifests and rundown. */
bool etw_recover(const struct session_type *type, const struct session_plan *plan, struct capture *capture,
                 struct error *err)
{
    (void)type;
    struct controller controller;
    bool recovered = etw_prepare_controller(plan, NULL, &controller, err) && controller_adopt(&controller, NULL, err) &&
                     ring_folder_create(controller.folder, err);
    if (recovered) {
        struct saving saving = {.capture = capture, .methods_of.is_everyone = !plan->has_targets};
        capture->is_immediate = true;
        saving_begin(&saving, &controller);
        saving_pin(&saving, &controller);
        saving_collect(&saving, &controller);
        saving_write(&saving);
        saving_release(&saving, &controller);
        if (capture->error.cause != CAUSE_NONE)
            recovered = error_set(err, capture->error.cause, "%s", capture->error.message);
    }
    controller_free(&controller);
    return recovered;
}

bool etw_discard(const struct session_type *type, const struct session_plan *plan, struct error *err)
{
    (void)type;
    struct controller controller;
    bool discarded = etw_prepare_controller(plan, NULL, &controller, err) && controller_adopt(&controller, NULL, err) &&
                     controller_stop(&controller, err);
    controller_free(&controller);
    return discarded;
}

static bool stop_keeping_history(struct recording *recording, struct string_list *removed, struct error *err)
{
    if (!recording->is_running)
        return true;
    struct error failure;
    if (recording->history.is_in_memory && !recording_cut(recording, &failure))
        string_list_addf(removed, "the history in %s, which could not be saved: %s", recording->spec.name,
                         failure.message);
    return recording_stop(recording, err) &&
           (string_list_addf(removed, "the ETW session %s", recording->spec.name) || error_no_memory(err));
}

bool etw_clean_up(const struct session_plan *plan, struct string_list *removed, struct error *err)
{
    struct controller controller;
    bool cleaned = etw_prepare_controller(plan, NULL, &controller, err) && controller_adopt(&controller, removed, err);
    for (enum session_kind kind = 0; cleaned && kind < SESSION_KIND_COUNT; kind++)
        cleaned = stop_keeping_history(&controller.recordings[kind], removed, err);
    controller_free(&controller);
    return cleaned;
}
