/* kernel.h: what kernel events need beyond their layout. Their header often names another thread than the one they
 * are about, and they speak of files and keys by address, so they are completed from what earlier ones told. */
#pragma once
#include "base/buffer.h"
#include "format/etl/arena.h"
#include "format/etl/kernel_layouts.h"
#include "format/etl/name_table.h"

/* Where one type of event keeps what is needed: a field's index, or -1. */
struct etl_kernel_type {
    const struct etl_kernel_layout *layout; /* NULL for any other type of event. */
    int pid, tid, duration, start_time, file_key, file_object, key_handle, relative_name;
    bool is_sample;
};

struct etl_kernel {
    struct etl_name_table processes, threads, files, keys;
    int64_t sample_interval; /* In ticks of 100 ns; 0 until it is told. */
    struct buffer payload, scratch, text;
};

void etl_kernel_init(struct etl_kernel *kernel);
void etl_kernel_free(struct etl_kernel *kernel);

/* Sets the description's name and fields: the layout's, then those that etl_kernel_complete adds. */
bool etl_kernel_describe(const struct etl_kernel_layout *layout, uint8_t pointer_size, struct etl_arena *arena,
                         struct schema *description, struct etl_kernel_type *type);

/* Learns from an event. In a preview, which comes before the events are read, only the first word on each id is
 * kept, since that is what held when the trace began. These two return false when out of memory. */
bool etl_kernel_learn(struct etl_kernel *kernel, const struct etl_kernel_type *type, const struct event *event,
                      bool is_preview);
/* Sets the event's pid and tid to its subject's, and may give it a longer payload, kept in `kernel`. */
bool etl_kernel_complete(struct etl_kernel *kernel, const struct etl_kernel_type *type, const struct etl_record *record,
                         struct event *event);

const char *etl_kernel_process_name(struct etl_kernel *kernel, uint32_t pid); /* NULL when unknown. */
