/* Takes any bytes as a live stream from a traced process, in pieces, through to the tap and the ring. */
#include "base/array.h"
#include "event/value.h"
#include "os/clock.h"
#include "ring/owner.h"
#include "session/eventpipe/intake.h"
#include <stdlib.h>

#define PIECE_SIZE 97

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct tap_route *route_everything(struct tap *tap, struct schema *schema)
{
    static struct tap_route route = {.wanted = true};
    (void)tap;
    return schema->route = &route;
}

static void read_fields(struct tap *tap, const struct event *event, bool is_target)
{
    (void)tap;
    (void)is_target;
    struct buffer text = {0};
    value_append_text(&text, &(struct value){.kind = VALUE_MAP, .items = event_fields(event)});
    buffer_free(&text);
}

static void check_loss(struct session_host *host, const struct loss *loss)
{
    (void)host;
    if (loss->from > loss->to)
        abort();
}

static void stream(struct traced_process *process, enum purpose purpose, const uint8_t *data, size_t size)
{
    struct intake intake;
    struct buffer input = {0};
    struct error err;
    intake_init(&intake, process, &(struct session_request){.megabytes = 1, .stacks = true, .rundown = true}, purpose);
    intake.is_being_replaced = true;
    bool is_sound = true;
    for (size_t at = 0; is_sound && at < size; at += PIECE_SIZE) {
        buffer_append(&input, data + at, LESSER(size - at, PIECE_SIZE));
        is_sound = intake_consume(&intake, &input, &err);
    }
    intake_free(&intake);
    buffer_free(&input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct metadata_store store;
    if (!store.ring && !ring_open(&(struct ring_options){.size = MEGABYTE, .in_memory = true}, &store.ring, NULL))
        abort();
    (void)protocol_read_reply(data, size);
    (void)protocol_read_dump_reply(data, size, &(struct error){0});
    (void)protocol_read_identity(data, size, &(struct runtime_identity){0});
    runtime_facts_read_config(data, size, &(struct runtime_facts){0});
    (void)runtime_facts_find_bundled_config(data, size, &(uint64_t){0}, &(uint64_t){0});

    struct tap tap = {route_everything, read_fields};
    struct session_host host = {.plan.needs = &(struct needs){0}, .tap = &tap, .lost = check_loss};
    struct traced_process process = {
        .host = &host, .endpoint.clock_offset = clock_now(), .log = process_log_open(&store)};
    free(counter_watch_begin_meters(&process, NULL));
    stream(&process, PURPOSE_EVENTS, data, size);
    stream(&process, PURPOSE_METHODS, data, size);
    stream(&process, PURPOSE_THREAD_STACKS, data, size);
    counter_watch_free(&process.counters);
    complaints_forget(&process.complaints, NULL);
    process_log_close(process.log);
    return 0;
}
