/* decoder.h: what a nettrace stream has said so far (types, stacks, each thread's count), and events from its records.
 * It serves the live stream and files alike. A zeroed decoder is ready, and all that it keeps is bounded. */
#pragma once
#include "base/id_map.h"
#include "format/nettrace/objects.h"
#include "format/nettrace/records.h"
#include "format/nettrace/types.h"

#define NETTRACE_MAX_FRAMES 1024

struct nettrace_stack {
    uint64_t written_as; /* For a caller that writes the events out again. */
    uint16_t frame_count;
    uint64_t frames[];
};

/* The stacks since a sequence point. A caller that holds events back past the next one adds a reference. */
struct nettrace_stacks {
    struct id_map by_id;
    size_t footprint, references;
};

struct nettrace_thread {
    uint64_t id;
    uint64_t ticks; /* Of its latest event; 0 before the first. */
    uint32_t sequence;
    uint32_t exceptions, open_catches; /* For a caller that pairs throws and catches. */
    bool is_listed;                    /* By the latest sequence point. */
};

/* Events that the runtime numbered and then dropped. */
struct nettrace_gap {
    uint64_t thread;
    uint32_t count, last_sequence;
    uint64_t from_ticks, to_ticks;
};

struct nettrace_decoder {
    /* Set by the caller. A stream seen from its start has lost what comes before a thread's first number;
     * a file may just have had its front cut off. */
    bool is_from_start;
    void (*on_gap)(struct nettrace_decoder *decoder, const struct nettrace_gap *gap);

    struct nettrace_trace trace;
    struct id_map types, threads;
    size_t types_footprint;
    struct nettrace_stacks *stacks; /* Or NULL. */
    struct nettrace_type *latest_type;
    struct nettrace_thread *latest_thread;
};

bool nettrace_decode_metadata(struct nettrace_decoder *decoder, const struct nettrace_object *block, struct error *err);
bool nettrace_decode_stacks(struct nettrace_decoder *decoder, const struct nettrace_object *block, struct error *err);
/* Forgets the stacks and reports gaps. *ticks is a time that no later event precedes. */
bool nettrace_decode_sequence_point(struct nettrace_decoder *decoder, const struct nettrace_object *block,
                                    uint64_t *ticks, struct error *err);
/* Takes over the type, and frees it on failure. */
bool nettrace_adopt_type(struct nettrace_decoder *decoder, struct nettrace_type *type, struct error *err);
/* Reports a gap if the thread has sent fewer events than `sent`, which it had numbered by then. NULL past the limit. */
struct nettrace_thread *nettrace_check_thread(struct nettrace_decoder *decoder, uint64_t id, uint32_t sent,
                                              uint64_t ticks);
/* Checks an event's number against its thread's, and reports a gap. */
void nettrace_count(struct nettrace_decoder *decoder, const struct nettrace_record *record);
void nettrace_decoder_free(struct nettrace_decoder *decoder);

/* NULL for a type that the stream has not described. */
static inline struct nettrace_type *nettrace_type_of(struct nettrace_decoder *decoder, uint32_t id)
{
    if (!decoder->latest_type || decoder->latest_type->id != id)
        decoder->latest_type = id_map_get(&decoder->types, id);
    return decoder->latest_type;
}

/* NULL when the record has no frames. Both accept NULL stacks. */
struct nettrace_stack *nettrace_stack_of(const struct nettrace_stacks *stacks, const struct nettrace_record *record);
void nettrace_stacks_release(struct nettrace_stacks *stacks);

/* Fills in all but the process's name. The event points into the record and the stack, which may be NULL. */
void nettrace_make_event(const struct nettrace_trace *trace, const struct nettrace_record *record,
                         struct schema *schema, const struct nettrace_stack *stack, struct event *out);
