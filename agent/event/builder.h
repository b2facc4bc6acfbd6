/* builder.h: makes events from plain values: the agent's own, derived ones, and those read from text.
 * A zeroed builder is ready. Schemas are made and cached by name and field names; the cache is bounded. */
#pragma once
#include "base/id_map.h"
#include "event/value.h"

struct event_builder {
    struct buffer signature, payload;
    struct id_map schemas;
    size_t schema_bytes;
    struct {
        size_t count_at;
        uint32_t count;
        bool is_list;
    } open[SCHEMA_MAX_DEPTH];
    size_t depth;
    uint32_t field_count;
    bool too_deep;
    struct event event;
};

/* `type` gives provider, name, id, guid and is_raw; its fields are ignored. */
void builder_begin_as(struct event_builder *builder, const struct schema *type);
void builder_begin(struct event_builder *builder, const char *provider, const char *name);

/* `name` is ignored inside a list. Text is repaired to valid UTF-8 when it is read. */
void builder_null(struct event_builder *builder, const char *name);
void builder_bool(struct event_builder *builder, const char *name, bool value);
void builder_int(struct event_builder *builder, const char *name, int64_t value);
void builder_float(struct event_builder *builder, const char *name, double value);
void builder_text(struct event_builder *builder, const char *name, const char *text);
void builder_text_part(struct event_builder *builder, const char *name, const char *text, size_t size);
void builder_value(struct event_builder *builder, const char *name, const struct value *value); /* A deep copy. */
void builder_open_list(struct event_builder *builder, const char *name);
void builder_open_map(struct event_builder *builder, const char *name);
void builder_close(struct event_builder *builder);
void builder_raw(struct event_builder *builder, const void *bytes, size_t size); /* The payload of an is_raw type. */

/* The event, in the user session with no pid, tid or cpu; the caller fills in the rest of its header.
 * It lasts until the next begin. NULL when out of memory or past a schema's limits. */
struct event *builder_finish(struct event_builder *builder, int64_t time, struct error *err);
void builder_free(struct event_builder *builder);
