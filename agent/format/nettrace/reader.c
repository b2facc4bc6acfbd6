/* reader.c: a nettrace file's events in time order. Each block is split into runs whose times rise, and the runs
 * are merged; an event goes out once the survey shows that no unread block has an older one.
 * Skipped: a block over 16MB, types past 16MB, and stacks past 32MB between two sequence points. In version 6,
 * metadata, threads or labels past 64MB are damage, and reading cannot go on after a block whose size is wrong. */
#include "base/array.h"
#include "base/units.h"
#include "format/formats.h"
#include "format/nettrace/survey.h"
#include "format/time_queue.h"
#include <stdlib.h>

#define MAX_HELD (256 * MEGABYTE)

struct held_block {
    size_t runs; /* That are not finished. */
    size_t footprint;
    struct nettrace_stacks *stacks;
    uint8_t body[];
};

struct run {
    struct held_block *block;
    struct nettrace_records records; /* Its current record is the next to go out. */
};

struct nettrace_reader {
    struct reader reader;
    struct nettrace_survey survey;
    struct nettrace_walk walk;
    struct time_queue runs;
    uint64_t run_count;
    size_t held;
    bool is_lending; /* The first run's record is out as `event`. */
    bool is_disordered;
    struct event event;
};

/* Keeps the order of unsigned ticks in the queue's signed times. */
static int64_t queue_time(uint64_t ticks)
{
    return (int64_t)(ticks ^ (UINT64_C(1) << 63));
}

static struct run *first_run(const struct nettrace_reader *self)
{
    return (struct run *)(uintptr_t)self->runs.entries[0].payload; /* NOLINT(performance-no-int-to-ptr) */
}

static void release_block(struct nettrace_reader *self, struct held_block *block)
{
    if (--block->runs > 0)
        return;
    self->held -= block->footprint;
    nettrace_stacks_release(block->stacks);
    free(block);
}

static void finish_first_run(struct nettrace_reader *self)
{
    struct run *run = first_run(self);
    time_queue_pop(&self->runs);
    release_block(self, run->block);
    self->held -= sizeof *run;
    free(run);
}

static bool start_run(struct nettrace_reader *self, struct held_block *block, const struct nettrace_records *records)
{
    struct run *run = malloc(sizeof *run);
    struct timed_entry entry = {queue_time(records->current.ticks), self->run_count++, (uintptr_t)run};
    if (!run || !time_queue_push(&self->runs, entry)) {
        free(run);
        return false;
    }
    *run = (struct run){block, *records};
    block->runs++;
    self->held += sizeof *run;
    return true;
}

static bool hold_events(struct nettrace_reader *self, const struct nettrace_object *object, struct error *err)
{
    struct held_block *block = malloc(sizeof *block + object->size);
    if (!block)
        return error_no_memory(err);
    struct nettrace_stacks *stacks = self->survey.decoder.stacks;
    *block = (struct held_block){.runs = 1, .footprint = sizeof *block + object->size, .stacks = stacks};
    if (stacks && stacks->references++ == 1)
        block->footprint += stacks->footprint;
    self->held += block->footprint;
    memcpy(block->body, object->body, object->size);

    struct nettrace_records records = nettrace_records_over(block->body, object->size);
    bool ok = true, is_first = true;
    for (uint64_t before = 0; ok && nettrace_records_next(&records); before = records.current.ticks) {
        if (self->held > 2 * MAX_HELD) {
            reader_note_damage(&self->reader, self->walk.source, self->walk.object_offset, "its times are garbled");
            break;
        }
        if (is_first || records.current.ticks < before)
            ok = start_run(self, block, &records);
        is_first = false;
    }
    release_block(self, block);
    return ok || error_no_memory(err);
}

/* Before version 6 a file has one process, and its first event names that. */
static bool may_leave_out(struct nettrace_reader *self, const struct nettrace_object *block)
{
    if (!self->reader.is_code_survey || self->survey.is_version_6 || !self->event.schema)
        return false;
    for (struct nettrace_records records = nettrace_records_over(block->body, block->size);
         nettrace_records_next(&records);) {
        const struct nettrace_type *type = nettrace_type_of(&self->survey.decoder, records.current.type);
        if (type && type->names_code)
            return false;
    }
    return true;
}

static bool read_object(struct nettrace_reader *self, struct error *err)
{
    struct nettrace_decoder *decoder = &self->survey.decoder;
    struct nettrace_object object;
    enum read_result result = nettrace_walk_next(&self->walk, &object, err);
    self->reader.bytes_done = self->walk.offset;
    if (result != READ_EVENT)
        return result == READ_END;
    if (object.kind == NETTRACE_EVENTS)
        return may_leave_out(self, &object) || hold_events(self, &object, err);

    struct error damage;
    if (object.kind == NETTRACE_SEQUENCE_POINT) {
        nettrace_stacks_release(decoder->stacks);
        decoder->stacks = NULL;
    } else if (object.kind == NETTRACE_STACKS && !nettrace_decode_stacks(decoder, &object, &damage)) {
        reader_note_damage(&self->reader, self->walk.source, self->walk.object_offset, "%s", damage.message);
    }
    return true;
}

static bool must_read_on(struct nettrace_reader *self)
{
    if (self->walk.has_ended)
        return false;
    if (self->runs.count == 0)
        return true;
    if (first_run(self)->records.current.ticks <= nettrace_survey_earliest(&self->survey, self->walk.offset))
        return false;
    if (self->held > MAX_HELD && !self->is_disordered) {
        self->is_disordered = true;
        reader_note_damage(&self->reader, self->walk.source, self->walk.offset,
                           "events lie more than %s from their place in time, and are given out of order",
                           size_text(MAX_HELD).text);
    }
    return self->held <= MAX_HELD;
}

static void advance_first_run(struct nettrace_reader *self)
{
    struct nettrace_records *records = &first_run(self)->records;
    uint64_t before = records->current.ticks;
    if (nettrace_records_next(records) && records->current.ticks >= before)
        time_queue_retime_first(&self->runs, queue_time(records->current.ticks));
    else
        finish_first_run(self);
}

static enum read_result next_event(struct reader *reader, const struct event **event, struct error *err)
{
    struct nettrace_reader *self = (struct nettrace_reader *)reader;
    struct nettrace_type *type = NULL;
    while (!type) {
        if (self->is_lending)
            advance_first_run(self);
        self->is_lending = false;
        while (must_read_on(self))
            if (!read_object(self, err))
                return READ_FAILED;
        if (self->runs.count == 0)
            return READ_END;
        self->is_lending = true;
        type = nettrace_type_of(&self->survey.decoder, first_run(self)->records.current.type);
    }
    const struct run *run = first_run(self);
    const struct nettrace_record *record = &run->records.current;
    nettrace_make_event(&self->survey.decoder.trace, record,
                        nettrace_type_schema(type, record->payload, record->payload_size),
                        nettrace_stack_of(run->block->stacks, record), &self->event);
    self->event.pid = nettrace_survey_pid(&self->survey, record);
    const struct nettrace_process *process = nettrace_process_of(&self->survey.processes, self->event.pid);
    self->event.process = process ? process->name : NULL;
    *event = &self->event;
    return READ_EVENT;
}

static void close_reader(struct reader *reader)
{
    struct nettrace_reader *self = (struct nettrace_reader *)reader;
    while (self->runs.count)
        finish_first_run(self);
    time_queue_free(&self->runs);
    buffer_free(&self->walk.window);
    nettrace_survey_free(&self->survey);
    free(self);
}

bool nettrace_open(struct byte_source *source, struct reader **out, struct error *err)
{
    static const struct reader_ops ops = {.next = next_event, .close = close_reader};
    struct nettrace_reader *self = calloc(1, sizeof *self);
    if (!self)
        return error_no_memory(err);
    self->reader.ops = &ops;
    self->walk.source = source;
    if (!nettrace_survey_run(&self->survey, source, &self->reader, err)) {
        reader_close(&self->reader);
        return false;
    }
    self->walk.translator = self->survey.is_version_6 ? &self->survey.translator : NULL;
    self->reader.lost[SESSION_USER] = self->survey.lost;
    *out = &self->reader;
    return true;
}
