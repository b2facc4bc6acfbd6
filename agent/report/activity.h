/* activity.h: the timeline's lanes as counts in bins, which are finest at the focus and widen away from it. */
#pragma once
#include "analysis/walker.h"

#define MAX_LANES 40
#define MAX_KERNEL_LANES 8

enum lane_series {
    SERIES_KERNEL = SESSION_KERNEL,
    SERIES_USER = SESSION_USER,
    SERIES_CPU,
    SERIES_SAMPLES,
    SERIES_COUNT
};

struct lane {
    const struct traced_process *process; /* NULL for the lane of all the others. */
    uint64_t *series[SERIES_COUNT];       /* Events, or nanoseconds on a CPU. NULL while empty. */
};

struct activity {
    const struct walker *walker;
    int64_t *edges; /* From the focus. One more than there are bins. */
    size_t bin_count, edge_capacity, current_bin;
    struct lane lanes[MAX_LANES + 1];
    size_t lane_count;
    struct id_map lane_of_pid;
    struct item_set subsystems, metrics;
    struct subsystem *subsystem_of_type[MAX_EVENT_TYPES];
    json_t *losses;
    bool failed;
};

/* After the walker's first walk. `first_pid` gets the first lane, if it is known. On failure too, the caller frees it.
 */
bool activity_begin(struct activity *activity, const struct walker *walker, uint32_t first_pid);
void activity_add_event(struct activity *activity, const struct event *event, const struct event_type *type);
void activity_add_slice(struct activity *activity, const struct slice *slice);
void activity_add_reading(struct activity *activity, const struct reading *reading);
void activity_add_loss(struct activity *activity, const struct loss *loss);
/* Sets "edges", "lanes", "subsystems", "metrics" and "losses". In a list of counts, -N stands for N zeros. */
bool activity_describe(const struct activity *activity, json_t *data);
void activity_free(struct activity *activity);
