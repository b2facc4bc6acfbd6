#include "format/etl/trace.h"
#include "format/formats.h"
#include <stdlib.h>

struct etl_reader {
    struct reader reader;
    struct etl_trace trace;
};

static enum read_result next_event(struct reader *reader, const struct event **event, struct error *err)
{
    return etl_trace_next(&((struct etl_reader *)reader)->trace, event, err);
}

static void close_reader(struct reader *reader)
{
    struct etl_reader *self = (struct etl_reader *)reader;
    etl_trace_close(&self->trace);
    free(self);
}

bool etl_open(struct byte_source *const *logs, size_t log_count, struct byte_source *const *manifests,
              size_t manifest_count, struct reader **out, struct error *err)
{
    static const struct reader_ops ops = {.next = next_event, .close = close_reader};
    struct etl_reader *self = calloc(1, sizeof *self);
    if (!self)
        return error_no_memory(err);
    self->reader.ops = &ops;
    self->trace.notes = &self->reader;
    if (!etl_trace_open(&self->trace, logs, log_count, manifests, manifest_count, NULL, err)) {
        reader_close(&self->reader);
        return false;
    }
    *out = &self->reader;
    return true;
}
