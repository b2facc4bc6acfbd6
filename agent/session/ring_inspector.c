/* What `check` and `doctor` say about the rings that the agent owns. */
#include "base/text.h"
#include "ring/owner.h"
#include "session/ring_session.h"
#include <stdlib.h>

static const struct ring_session_type *ring_in_use(const struct session_type *type, const struct session_plan *plan)
{
    const struct ring_session_type *ring = ring_session_type_of(type);
    bool is_off = ring && ring->kind == SESSION_KERNEL && plan->settings->kernel.enabled == CHOICE_NO;
    return is_off ? NULL : ring;
}

static bool estimate(const struct session_plan *plan, struct session_cost *cost, struct error *err)
{
    bool in_memory = plan->settings->agent.mode == RING_MODE_MEMORY;
    for (const struct session_type *const *type = platform_sessions; *type; type++) {
        const struct ring_session_type *ring = ring_in_use(*type, plan);
        if (!ring)
            continue;
        uint64_t size = ring_session_size(ring, plan->settings);
        uint64_t with_metadata = size + RING_KEPT_LIMIT;
        cost->agent_memory += 2 * RING_QUEUE_LIMIT + (in_memory ? with_metadata : 0);
        cost->disk += in_memory ? 0 : with_metadata;
        if (!string_list_addf(&cost->notes, "The %s ring holds %s %s, and at most %s of metadata beside it.",
                              (*type)->name, size_text(size).text, in_memory ? "in memory" : "on disk",
                              size_text(RING_KEPT_LIMIT).text))
            return error_no_memory(err);
    }
    return true;
}

static void diagnose(const struct session_plan *plan, struct diagnosis *diagnosis)
{
    struct error err;
    for (const struct session_type *const *type = platform_sessions; *type; type++) {
        bool was_left;
        if (ring_in_use(*type, plan) && !ring_session_has_leftovers(*type, plan, &was_left, &err)) {
            diagnosis->report(diagnosis, "rings", err.message,
                              err.cause == CAUSE_TOO_NEW
                                  ? "Run the release that wrote the ring, or move the file away."
                                  : "Run as the user who owns the ring, or choose another folder with --dir.");
            return;
        }
    }
    diagnosis->report(diagnosis, "rings", "no ring of a newer release or another user is in the way", NULL);
}

const struct inspector ring_inspector = {.estimate = estimate, .diagnose = diagnose};
