#include "format/etl/code_names.h"
#include "format/etl/trace.h"
#include "format/formats.h"
#include <stdlib.h>

struct etl_reader {
    struct reader reader;
    struct etl_trace trace;
    struct etl_code_names code_names;
    bool has_code_names;
};

static enum read_result next_event(struct reader *reader, const struct event **event, struct error *err)
{
    return etl_trace_next(&((struct etl_reader *)reader)->trace, event, err);
}

/* Names cost a pass over the logs and much memory, so they wait until one is wanted. */
static bool name_frame(struct reader *reader, const struct event *event, uint64_t address, struct buffer *out)
{
    struct etl_reader *self = (struct etl_reader *)reader;
    struct error err;
    if (!self->has_code_names &&
        !etl_code_names_gather(&self->code_names, self->trace.logs, self->trace.log_count, &err))
        string_list_addf(&reader->warnings, "some stack frames have no name: %s", err.message);
    self->has_code_names = true;
    return etl_code_name(&self->code_names, event, address, out);
}

static void close_reader(struct reader *reader)
{
    struct etl_reader *self = (struct etl_reader *)reader;
    etl_code_names_free(&self->code_names);
    etl_trace_close(&self->trace);
    free(self);
}

bool etl_open(struct byte_source *const *logs, size_t log_count, struct byte_source *const *manifests,
              size_t manifest_count, struct reader **out, struct error *err)
{
    static const struct reader_ops ops = {next_event, name_frame, close_reader};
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
