/* ETW's sessions outlive the agent, and go on recording into their rings until the next start or `cleanup`. */
#include "base/log.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "os/file.h"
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
    /* What was set aside is saved on another thread, while a reload may be changing the needs. It has none. */
    struct session_plan usable = *plan;
    const struct needs none = {0};
    usable.needs = plan->aside ? &none : plan->needs;
    struct etw_profile *profile = profile_make(&usable, directory, err);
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
        struct saving saving = {.capture = capture, .targets.is_everyone = !plan->has_targets};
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

static uint64_t bytes_of(const struct etw_history *history)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < history->count; i++) {
        struct file_info info;
        bytes += path_describe(history->segments[i].path, &info, NULL) ? info.size : 0;
    }
    return bytes;
}

static uint64_t room_for_new_rings(const struct etw_profile *profile)
{
    uint64_t megabytes = profile->loggers[ROLE_USER].file_megabytes;
    megabytes += profile->kernel == CHOICE_NO ? 0 : profile->loggers[ROLE_KERNEL].file_megabytes;
    return megabytes ? megabytes * MEGABYTE + profile->min_free : 0;
}

/* The oldest files give way to the new rings, unless even all of them would not be enough. */
static bool make_room_for_new_rings(struct controller *controller, struct error *err)
{
    struct etw_history *kernel = &controller->recordings[SESSION_KERNEL].history;
    struct etw_history *user = &controller->recordings[SESSION_USER].history;
    uint64_t wanted = room_for_new_rings(controller->profile), free_bytes;
    while (folder_free_space(controller->folder, &free_bytes, err)) {
        uint64_t of_kernel = bytes_of(kernel), of_user = bytes_of(user);
        if (free_bytes >= wanted || free_bytes + of_kernel + of_user < wanted)
            return true;
        struct etw_history *larger = of_kernel >= of_user ? kernel : user;
        if (!etw_history_remove_oldest(larger, err))
            return false;
        log_warning("the oldest %s file from before the crash gives way to the new rings",
                    session_kind_name(larger->kind));
    }
    return false;
}

static bool move_aside(struct controller *controller, const char *folder, struct error *err)
{
    struct string_list sentences = {0};
    bool stopped = true;
    for (enum session_kind kind = 0; stopped && kind < SESSION_KIND_COUNT; kind++) {
        struct recording *recording = &controller->recordings[kind];
        stopped = stop_keeping_history(recording, &sentences, err);
        /* This gives back the room that a file has not used. */
        etw_history_seal(&recording->history, time_add(clock_now(), controller->profile->timeout), &sentences);
    }
    string_list_free(&sentences);
    if (stopped)
        sampling_put_back(controller->folder);
    return stopped && make_room_for_new_rings(controller, err) && path_remove(folder, err) &&
           path_rename_within(controller->folder, folder, controller->profile->timeout, err);
}

bool etw_set_aside(const struct session_type *type, const struct session_plan *plan, unsigned aside, struct error *err)
{
    (void)type;
    struct session_plan new_plan = *plan;
    new_plan.aside = aside;
    char *folder = ring_folder_path(&new_plan);
    if (!folder)
        return error_no_memory(err);
    struct controller controller;
    bool moved = etw_prepare_controller(plan, NULL, &controller, err) && controller_adopt(&controller, NULL, err) &&
                 ring_folder_create(controller.folder, err) && move_aside(&controller, folder, err);
    controller_free(&controller);
    free(folder);
    return moved;
}

uint64_t etw_leftovers_size(const struct session_type *type, const struct session_plan *plan)
{
    (void)type;
    char *folder = ring_folder_path(plan);
    struct string_list names = {0};
    uint64_t bytes = 0;
    /* Without the listing, saving finds out for itself whether there is room. */
    bool is_listed = folder && folder_list(folder, &names, NULL);
    for (size_t i = 0; is_listed && i < names.count; i++) {
        char *path = path_join(folder, names.items[i]);
        struct file_info info;
        bytes += path && path_describe(path, &info, NULL) ? info.size : 0;
        free(path);
    }
    string_list_free(&names);
    free(folder);
    return bytes;
}

bool etw_clean_up(const struct session_plan *plan, struct string_list *removed, struct error *err)
{
    struct controller controller;
    bool cleaned = etw_prepare_controller(plan, NULL, &controller, err) && controller_adopt(&controller, removed, err);
    for (enum session_kind kind = 0; cleaned && kind < SESSION_KIND_COUNT; kind++)
        cleaned = stop_keeping_history(&controller.recordings[kind], removed, err);
    if (cleaned)
        sampling_put_back(controller.folder);
    controller_free(&controller);
    return cleaned;
}
