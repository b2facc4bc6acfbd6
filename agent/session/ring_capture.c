/* Turning a ring session into log files: from a pin for a snapshot, or from a dead agent's files. */
#include "base/array.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"
#include "session/ring_session_state.h"
#include <stdlib.h>

_Static_assert(RING_MAX_PINS >= SESSION_MAX_CAPTURES, "each capture needs a pin");

/* The logs' own headers and padding. */
#define LOG_OVERHEAD (256 * KILOBYTE)
/* Below min_free, a ring that is set aside takes at most this share of its size, and of the free space. */
#define ASIDE_SHARE 8

static uint64_t events_of_kind(struct ring_view *view, enum feed_kind kind)
{
    uint64_t events = 0;
    struct ring_chunk chunk;
    for (uint64_t position = 0; ring_view_next(view, &position, &chunk);)
        events += chunk.kind == kind ? chunk.events : 0;
    return events;
}

/* One feed's damage costs its own events, and neither the other feeds' nor the snapshot. */
static bool write_or_count_as_lost(const struct feed_type *feed, struct ring_view *view, struct feed_output *output,
                                   struct error *err)
{
    struct error failure = {0};
    bool written = feed->write_logs(view, output, &failure);
    if (!written && failure.cause != CAUSE_DAMAGED)
        return error_set(err, failure.cause, "%s", failure.message);
    if (written && (!ring_view_may_lack_kept(view) || output->coverage.events || coverage_lost(&output->coverage)))
        return true;
    uint64_t lost = events_of_kind(view, feed->kind);
    output->coverage = (struct coverage){.lost[LOSS_DISK] = lost};
    if (written && !lost)
        return true;
    return string_list_addf(output->warnings, "%s %s event(s) could not be saved: %s.", count_text(lost).text,
                            feed->name, written ? "what describes them was not on the disk" : failure.message) ||
           error_no_memory(err);
}

static bool write_feed_logs(const struct feed_type *feed, struct ring_view *view, struct capture *capture,
                            struct coverage *total, struct error *err)
{
    struct feed_output output = {.folder = capture->folder, .warnings = &capture->warnings};
    if (!write_or_count_as_lost(feed, view, &output, err) || !ring_view_check(view, err))
        return false;
    total->events += output.coverage.events;
    total->last = GREATER(total->last, output.coverage.last);
    for (size_t place = 0; place < LOSS_PLACE_COUNT; place++)
        total->lost[place] += output.coverage.lost[place];
    return true;
}

static bool write_logs(const struct ring_session_type *type, struct ring_view *view, struct capture *capture,
                       struct error *err)
{
    const struct ring_extent *extent = ring_view_extent(view);
    struct coverage total = coverage_of_extent(extent);
    total.events = 0;
    total.last = total.first;
    for (size_t i = 0; i < RING_SESSION_MAX_FEEDS && type->feeds[i]; i++)
        if (!write_feed_logs(type->feeds[i], view, capture, &total, err))
            return error_wrap(err, "saving the %s session", type->type.name);
    coverage_merge(&capture->coverage[type->kind], &total);
    const struct string_list *damaged = ring_view_damaged_kept(view);
    if (damaged->count &&
        !string_list_addf(&capture->warnings,
                          "%s file(s) in %s.kept are damaged, such as %s. Events that only they described are counted "
                          "as lost, and frames may lack their names.",
                          count_text(damaged->count).text, type->type.name, damaged->items[0]))
        return error_no_memory(err);
    const char *cause = extent->has_gap ? "were overwritten after the pinned history was full, or torn"
                                        : "were torn or never reached the disk";
    if (extent->lost_chunks &&
        !string_list_addf(&capture->warnings, "The %s ring lacks %s chunk(s) that %s, with %s event(s).",
                          type->type.name, count_text(extent->lost_chunks).text, cause,
                          count_text(extent->lost_events).text))
        return error_no_memory(err);
    return true;
}

/* Spill files lie in the agent's folder, with the snapshots: the ring's own disk may have room for the ring alone. */
static char *spill_prefix(const struct session_type *type, const struct session_plan *plan)
{
    return text_format("%s/%s%s.pinned-", plan->settings->agent.dir, type->name, session_plan_aside_name(plan));
}

static bool list_spills(const struct session_type *type, const struct session_plan *plan, struct string_list *paths,
                        struct error *err)
{
    const char *folder = plan->settings->agent.dir;
    struct string_list names = {0};
    char *prefix = spill_prefix(type, plan);
    bool listed = prefix ? !path_exists(folder) || folder_list(folder, &names, err) : error_no_memory(err);
    for (size_t i = 0; listed && i < names.count; i++)
        if (text_starts_with(names.items[i], path_name(prefix)))
            listed = string_list_addf(paths, "%s/%s", folder, names.items[i]) || error_no_memory(err);
    string_list_free(&names);
    free(prefix);
    return listed;
}

/* With a NULL `new_plan` they are removed. */
static bool move_spills(const struct session_type *type, const struct session_plan *plan,
                        const struct session_plan *new_plan, struct error *err)
{
    struct string_list paths = {0};
    char *prefix = new_plan ? spill_prefix(type, new_plan) : NULL;
    bool moved = list_spills(type, plan, &paths, err);
    for (size_t i = 0; moved && i < paths.count; i++) {
        char *new_path = prefix ? text_format("%s%zu", prefix, i + 1) : NULL;
        if (new_plan)
            moved = new_path ? path_rename(paths.items[i], new_path, err) : error_no_memory(err);
        else
            moved = path_remove(paths.items[i], err);
        free(new_path);
    }
    string_list_free(&paths);
    free(prefix);
    return moved;
}

static bool view_leftovers(const struct session_type *type, const struct session_plan *plan, struct ring_view **out,
                           struct error *err)
{
    struct string_list spills = {0};
    char *stem = ring_session_stem(type, plan);
    bool ok =
        stem ? list_spills(type, plan, &spills, err) && ring_recover(stem, &spills, out, err) : error_no_memory(err);
    string_list_free(&spills);
    free(stem);
    return ok;
}

bool ring_session_has_leftovers(const struct session_type *type, const struct session_plan *plan, bool *out,
                                struct error *err)
{
    char *stem = ring_session_stem(type, plan);
    bool known = stem ? ring_was_left(stem, out, err) : error_no_memory(err);
    free(stem);
    return known;
}

bool ring_session_recover(const struct session_type *type, const struct session_plan *plan, struct capture *capture,
                          struct error *err)
{
    struct ring_view *view = NULL;
    bool recovered =
        view_leftovers(type, plan, &view, err) && write_logs(ring_session_type_of(type), view, capture, err);
    ring_view_close(view);
    return recovered;
}

bool ring_session_discard(const struct session_type *type, const struct session_plan *plan, struct error *err)
{
    char *stem = ring_session_stem(type, plan);
    bool discarded = stem ? ring_discard(stem, err) && move_spills(type, plan, NULL, err) : error_no_memory(err);
    free(stem);
    return discarded;
}

/* All of it is kept only where the new rings then leave min_free. */
static uint64_t room_aside(const struct session_type *type, const struct settings *settings, uint64_t free_bytes)
{
    uint64_t needed = settings->snapshots.min_free;
    for (const struct session_type *const *each = platform_sessions; *each; each++)
        needed += ring_session_type_of(*each) ? ring_session_size(ring_session_type_of(*each), settings) : 0;
    uint64_t part = GREATER(ring_session_size(ring_session_type_of(type), settings) / ASIDE_SHARE, RING_MIN_SIZE);
    return free_bytes >= needed ? RING_WHOLE : LESSER(part, free_bytes / ASIDE_SHARE);
}

bool ring_session_set_aside(const struct session_type *type, const struct session_plan *plan, unsigned aside,
                            struct error *err)
{
    struct session_plan new_plan = *plan;
    new_plan.aside = aside;
    char *stem = ring_session_stem(type, plan), *new_stem = ring_session_stem(type, &new_plan);
    char *folder = stem ? path_folder(stem) : NULL;
    uint64_t free_bytes = 0;
    bool moved = folder && new_stem
                     ? folder_free_space(folder, &free_bytes, err) &&
                           ring_set_aside(stem, new_stem, room_aside(type, plan->settings, free_bytes), err) &&
                           move_spills(type, plan, &new_plan, err)
                     : error_no_memory(err);
    free(folder);
    free(new_stem);
    free(stem);
    return moved;
}

uint64_t ring_session_leftovers_size(const struct session_type *type, const struct session_plan *plan)
{
    struct ring_view *view = NULL;
    uint64_t bytes = LOG_OVERHEAD;
    /* One that cannot be read gives no logs. */
    if (view_leftovers(type, plan, &view, NULL))
        bytes += ring_view_extent(view)->bytes + ring_view_kept_size(view);
    ring_view_close(view);
    return bytes;
}

uint64_t ring_session_snapshot_size(struct tracer *tracer)
{
    struct ring_health health;
    ring_measure(ring_session_of(tracer)->ring, &health);
    return health.extent.bytes + health.kept_bytes + LOG_OVERHEAD;
}

void ring_session_pin(struct tracer *tracer, struct capture *capture)
{
    struct ring_session *session = ring_session_of(tracer);
    struct ring_pin *pin = NULL;
    char *prefix = spill_prefix(capture->type, &session->host->plan);
    char *spill_path = prefix ? text_format("%s%u", prefix, ++session->pin_count) : NULL;
    free(prefix);
    if (spill_path)
        ring_pin(session->ring, spill_path, &pin, &capture->error);
    else
        error_no_memory(&capture->error);
    free(spill_path);
    capture->state = pin;
}

bool ring_session_is_full(const struct capture *capture)
{
    return ring_pin_overflowed(capture->state);
}

/* A ring whose disk does not answer costs its own logs, and not the snapshot. */
static bool view_and_write(const struct ring_session_type *type, struct capture *capture, struct error *err)
{
    struct ring_pin *pin = capture->state;
    struct ring_view *view = NULL;
    if (ring_pin_view(pin, &view, err)) {
        if (ring_pin_found_stall(pin))
            string_list_addf(&capture->warnings,
                             "A write to the %s ring did not return, so its newest events were taken from memory.",
                             type->type.name);
        bool written = write_logs(type, view, capture, err);
        ring_view_close(view);
        return written;
    }
    if (err->cause != CAUSE_TIMEOUT)
        return false;
    capture->shortfall = *err;
    int64_t now = clock_now();
    struct coverage nothing = {.present = true, .first = now, .last = now, .lost[LOSS_DISK] = ring_pin_events(pin)};
    coverage_merge(&capture->coverage[type->kind], &nothing);
    return string_list_addf(&capture->warnings, "The %s ring's events are missing: %s.", type->type.name,
                            err->message) ||
           error_no_memory(err);
}

void ring_session_write(struct capture *capture)
{
    struct error err = {0};
    if (!view_and_write(ring_session_type_of(capture->type), capture, &err))
        error_set(&capture->error, err.cause ? err.cause : CAUSE_FAILED, "%s", err.message);
}

void ring_session_release(struct capture *capture)
{
    ring_pin_release(capture->state);
    capture->done(capture);
}

static void seal(struct ring_session *session, struct ring_pin *pin)
{
    ring_pin_seal(pin);
    if (!ring_pin_overflowed(pin))
        return;
    const char *kind = session_kind_name(session->type->kind);
    uint64_t size = ring_session_size(session->type, session->host->plan.settings);
    string_list_addf(&session->flushing->warnings,
                     "The %s log ends early: more than the ring's %s was recorded after the firing. "
                     "Raise %s.size or shorten `after`.",
                     kind, size_text(size).text, kind);
}

static void flush_next_feed(void *context)
{
    struct ring_session *session = context;
    while (session->feeds_left > 0) {
        size_t index = --session->feeds_left;
        if (session->feeds[index] && session->type->feeds[index]->flush) {
            session->type->feeds[index]->flush(session->feeds[index], &session->flushing->warnings, flush_next_feed,
                                               session);
            return;
        }
    }
    seal(session, session->flushing->state);
    session->flushing->done(session->flushing);
}

void ring_session_flush(struct tracer *tracer, struct capture *capture)
{
    struct ring_session *session = ring_session_of(tracer);
    session->flushing = capture;
    session->feeds_left = RING_SESSION_MAX_FEEDS;
    flush_next_feed(session);
}
