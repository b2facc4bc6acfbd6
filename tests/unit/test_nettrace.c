#include "base/array.h"
#include "base/unicode.h"
#include "base/units.h"
#include "event/value.h"
#include "format/formats.h"
#include "format/nettrace/decoder.h"
#include "support/check.h"
#include <stdlib.h>

#define SYNC_TIME (INT64_C(1700000000) * SECOND)
#define CODE_OBJECT 1
#define CODE_BOOL 3
#define CODE_INT64 11
#define CODE_STRING 18
#define TICK 1

struct sample {
    struct byte_sink sink;
    struct nettrace_writer writer;
    struct nettrace_block block;
    struct buffer bytes;
};

struct field_spec {
    uint32_t code;
    const char *name;
};

static bool take_bytes(struct byte_sink *sink, const void *data, size_t size, struct error *err)
{
    (void)err;
    buffer_append(&CONTAINER_OF(sink, struct sample, sink)->bytes, data, size);
    return true;
}

static void write_block(struct sample *sample, enum nettrace_kind kind, const struct buffer *body)
{
    assert_true(nettrace_write_block(&sample->writer, kind, body->data, body->size, NULL));
}

static void end_block(struct sample *sample, enum nettrace_kind kind)
{
    write_block(sample, kind, &sample->block.body);
    nettrace_block_clear(&sample->block);
}

static void describe(struct sample *sample, uint32_t id, const char *name, const struct field_spec *fields,
                     uint32_t count, bool is_wrapped)
{
    struct buffer metadata = {0};
    nettrace_type_describe(&metadata, id, "Acme", name);
    metadata.size -= sizeof(uint32_t);
    if (is_wrapped) {
        buffer_append_u32(&metadata, 1);
        buffer_append_u32(&metadata, CODE_OBJECT);
    }
    buffer_append_u32(&metadata, count);
    for (uint32_t i = 0; i < count; i++) {
        buffer_append_u32(&metadata, fields[i].code);
        utf16_append_from_utf8(&metadata, fields[i].name);
        buffer_append_u16(&metadata, 0);
    }
    if (is_wrapped)
        buffer_append_u16(&metadata, 0);
    nettrace_block_add(&sample->block,
                       &(struct nettrace_record){.payload = metadata.data, .payload_size = (uint32_t)metadata.size});
    end_block(sample, NETTRACE_METADATA);
    buffer_free(&metadata);
}

static void begin(struct sample *sample, int64_t frequency, uint32_t pointer_size)
{
    *sample = (struct sample){.sink.write = take_bytes, .writer.sink = &sample->sink};
    struct nettrace_trace trace = {SYNC_TIME, 0, frequency, pointer_size, 812, 2};
    assert_true(nettrace_write_trace(&sample->writer, &trace, NULL));
    describe(sample, TICK, "Tick", &(struct field_spec){CODE_INT64, "n"}, 1, false);
}

static void add_tick(struct sample *sample, uint64_t thread, uint32_t sequence, uint64_t ticks, uint32_t stack)
{
    struct nettrace_record record = {.type = TICK,
                                     .sequence = sequence,
                                     .stack = stack,
                                     .capture_thread = thread,
                                     .thread = thread,
                                     .ticks = ticks,
                                     .payload = (const uint8_t *)&ticks,
                                     .payload_size = sizeof ticks};
    nettrace_block_add(&sample->block, &record);
}

static void write_words(struct sample *sample, enum nettrace_kind kind, const uint32_t *words, size_t count)
{
    assert_true(nettrace_write_block(&sample->writer, kind, words, count * sizeof *words, NULL));
}

static void finish(struct sample *sample)
{
    assert_true(nettrace_write_end(&sample->writer, NULL));
    buffer_free(&sample->block.body);
}

struct reading {
    struct error failure;
    struct buffer text; /* A line an event, then the warnings. */
    size_t events;
    uint64_t lost;
    bool is_ordered, is_damaged;
};

static void append_event(struct buffer *text, const struct event *event)
{
    struct value fields = {.kind = VALUE_MAP, .items = event_fields(event)};
    buffer_printf(text, "%s%s", event->schema->name, event->schema->is_raw ? " raw" : "");
    value_append_text(text, &fields);
    for (size_t i = 0; i < event->frame_count; i++)
        buffer_printf(text, " @%x", (unsigned)event->frames[i]);
    buffer_append_u8(text, '\n');
}

static struct reading read_all(const uint8_t *bytes, size_t size)
{
    struct reading reading = {.is_ordered = true};
    struct memory_source source = memory_source_over("sample.nettrace", bytes, size);
    struct reader *reader = NULL;
    if (!nettrace_open(&source.source, &reader, &reading.failure))
        return reading;
    const struct event *event = NULL;
    for (int64_t before = INT64_MIN; reader->ops->next(reader, &event, &reading.failure) == READ_EVENT;
         before = event->time) {
        reading.is_ordered &= event->time >= before;
        reading.events++;
        append_event(&reading.text, event);
    }
    for (size_t i = 0; i < reader->warnings.count; i++)
        buffer_printf(&reading.text, "%s\n", reader->warnings.items[i]);
    reading.lost = reader->lost[SESSION_USER];
    reading.is_damaged = reader->damaged;
    reader_close(reader);
    return reading;
}

static void assert_reads_as(struct sample *sample, const char *expected, uint64_t lost)
{
    finish(sample);
    struct reading reading = read_all(sample->bytes.data, sample->bytes.size);
    assert_string_equal(buffer_text(&reading.text), expected);
    assert_int_equal(reading.lost, lost);
    buffer_free(&reading.text);
    buffer_free(&sample->bytes);
}

static void records_survive_writing_and_reading(void **state)
{
    (void)state;
    static const uint8_t payload[300] = {1, 2, 3};
    static struct nettrace_record records[2000];
    uint64_t seed = 1;
    struct nettrace_block block = {0};
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        struct nettrace_record *record = &records[i];
        if (i)
            memcpy(record, record - 1, sizeof *record);
        uint64_t changes = seeded_next(&seed), value = seeded_next(&seed) >> (seeded_next(&seed) % 64);
        record->type = changes & 1 ? (uint32_t)value : record->type;
        record->sequence = changes & 2 ? (uint32_t)value : record->sequence + 1;
        record->capture_thread = changes & 4 ? value : record->capture_thread;
        record->thread = changes & 8 ? value : record->thread;
        record->stack = changes & 16 ? (uint32_t)value : record->stack;
        record->processor = changes & 32 ? (uint32_t)value : record->processor;
        record->activity.bytes[i % 16] ^= changes & 64;
        record->related.bytes[i % 16] ^= changes & 128;
        record->is_sorted = changes & 256;
        record->payload_size = changes & 512 ? (uint32_t)(value % sizeof payload) : record->payload_size;
        record->ticks = seeded_next(&seed);
        record->payload = payload;
        nettrace_block_add(&block, record);
    }
    struct nettrace_records read = nettrace_records_over(block.body.data, block.body.size);
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        assert_true(nettrace_records_next(&read));
        assert_memory_equal(&read.current, &records[i], offsetof(struct nettrace_record, is_sorted) + 1);
        assert_int_equal(read.current.payload_size, records[i].payload_size);
        assert_memory_equal(read.current.payload, payload, read.current.payload_size);
    }
    assert_false(nettrace_records_next(&read) || read.rest.failed);
    buffer_free(&block.body);
}

/* Threads' clocks drift apart, so that the order of the file is far from the order of time. */
static void write_shuffled(struct sample *sample, size_t blocks, size_t each)
{
    uint64_t seed = 7, clocks[5] = {0};
    uint32_t sequences[5] = {0};
    begin(sample, SECOND, 8);
    for (size_t block = 0; block < blocks; block++) {
        for (size_t i = 0, thread = 0; i < each; i++) {
            thread = seeded_next(&seed) % 8 ? thread : seeded_next(&seed) % COUNT_OF(clocks);
            clocks[thread] += seeded_next(&seed) % (100 * (thread + 1));
            add_tick(sample, thread + 1, ++sequences[thread], clocks[thread], 0);
        }
        end_block(sample, NETTRACE_EVENTS);
    }
    finish(sample);
}

static void events_come_in_time_order(void **state)
{
    (void)state;
    struct sample sample;
    write_shuffled(&sample, 100, 600);
    struct reading reading = read_all(sample.bytes.data, sample.bytes.size);
    assert_int_equal(reading.events, 100 * 600);
    assert_true(reading.is_ordered && !reading.is_damaged && !reading.lost);
    buffer_free(&reading.text);
    buffer_free(&sample.bytes);
}

static void a_file_cut_at_any_byte_gives_its_whole_blocks(void **state)
{
    (void)state;
    struct sample sample;
    write_shuffled(&sample, 4, 10);
    size_t most = 0;
    for (size_t size = 0; size < sample.bytes.size; size++) {
        struct reading reading = read_all(sample.bytes.data, size);
        const char *message = reading.failure.cause ? reading.failure.message : buffer_text(&reading.text);
        assert_contains(message, "sample.nettrace: offset ");
        assert_contains(message, "cut short");
        assert_true(reading.events % 10 == 0 && reading.events >= most);
        most = reading.events;
        buffer_free(&reading.text);
    }
    assert_int_equal(most, 40);
    buffer_free(&sample.bytes);
}

static void a_bad_byte_costs_at_most_its_block(void **state)
{
    (void)state;
    struct sample sample;
    begin(&sample, SECOND, 8);
    size_t first_event_block = sample.bytes.size;
    buffer_free(&sample.bytes);
    buffer_free(&sample.block.body);
    write_shuffled(&sample, 4, 10);
    for (size_t at = 0; at < sample.bytes.size; at++) {
        sample.bytes.data[at] ^= 0xA5;
        struct reading reading = read_all(sample.bytes.data, sample.bytes.size);
        assert_true(at < first_event_block || reading.events >= 30);
        assert_true(reading.is_ordered);
        buffer_free(&reading.text);
        sample.bytes.data[at] ^= 0xA5;
    }
    buffer_free(&sample.bytes);
}

static void gaps_in_a_threads_numbers_are_loss(void **state)
{
    (void)state;
    struct sample sample;
    begin(&sample, SECOND, 8);
    add_tick(&sample, 1, 50, 1, 0); /* The front of a file may have been cut off. */
    add_tick(&sample, 1, 54, 2, 0);
    add_tick(&sample, 2, UINT32_MAX, 3, 0);
    add_tick(&sample, 2, 0, 4, 0);
    add_tick(&sample, 3, 900, 5, 0);
    add_tick(&sample, 3, 1, 6, 0); /* A reused thread id. */
    end_block(&sample, NETTRACE_EVENTS);
    write_words(&sample, NETTRACE_SEQUENCE_POINT, (uint32_t[]){7, 0, 2, 1, 0, 64, 3, 0, 1}, 9);
    assert_reads_as(&sample, "Tick{n=1}\nTick{n=2}\nTick{n=3}\nTick{n=4}\nTick{n=5}\nTick{n=6}\n", 3 + 10);
}

static void stack_ids_start_again_after_a_sequence_point(void **state)
{
    (void)state;
    struct sample sample;
    begin(&sample, SECOND, 4);
    write_words(&sample, NETTRACE_STACKS, (uint32_t[]){1, 2, 8, 0xA1, 0xA2, 4, 0xB1}, 7);
    add_tick(&sample, 1, 1, 10, 1);
    add_tick(&sample, 1, 2, 40, 2);
    end_block(&sample, NETTRACE_EVENTS);
    write_words(&sample, NETTRACE_SEQUENCE_POINT, (uint32_t[]){41, 0, 0}, 3);
    write_words(&sample, NETTRACE_STACKS, (uint32_t[]){1, 1, 4, 0xC1}, 4);
    add_tick(&sample, 2, 1, 20, 1);
    add_tick(&sample, 2, 2, 30, 2);
    end_block(&sample, NETTRACE_EVENTS);
    assert_reads_as(&sample, "Tick{n=10} @a1 @a2\nTick{n=20} @c1\nTick{n=30}\nTick{n=40} @b1\n", 0);
}

static void add_payload(struct sample *sample, uint32_t type, const char *payload, uint32_t size)
{
    uint32_t number = sample->block.count + 1;
    struct nettrace_record record = {
        .type = type, .sequence = number, .ticks = number, .payload = (const uint8_t *)payload, .payload_size = size};
    nettrace_block_add(&sample->block, &record);
}

static void payloads_decide_what_the_metadata_leaves_open(void **state)
{
    (void)state;
    static const struct field_spec fields[] = {{CODE_BOOL, "yes"}, {CODE_STRING, "text"}};
    struct sample sample;
    begin(&sample, SECOND, 8);
    describe(&sample, 2, "Wide", fields, 2, false);
    describe(&sample, 3, "Narrow", fields, 2, true);
    describe(&sample, 4, "Bare", NULL, 0, false);
    describe(&sample, 5, "", NULL, 0, false);
    describe(&sample, 6, "Strange", &(struct field_spec){99, "what"}, 1, false);
    add_payload(&sample, 2, "\1\0\0\0a\0\0\0", 8);
    add_payload(&sample, 3, "\1\x16\x04\x16\x04\0\0", 7); /* Read wide, its last string would end with the payload. */
    add_payload(&sample, 4, "", 0);
    add_payload(&sample, 4, "\1", 1);
    add_payload(&sample, 5, "", 0);
    add_payload(&sample, 6, "\1", 1);
    end_block(&sample, NETTRACE_EVENTS);
    assert_reads_as(&sample,
                    "Wide{yes=true, text=a}\nNarrow{yes=true, text=\xD0\x96\xD0\x96}\nBare{}\nBare raw{}\n1 raw{}\n"
                    "Strange raw{}\n",
                    0);
}

static void plain_headers_are_read_too(void **state)
{
    (void)state;
    struct sample sample;
    begin(&sample, SECOND, 8);
    uint32_t words[5 + 22] = {20, [5] = 84, TICK | 0x80000000u, 1, 9, 0, 9, 0, 0, 0, 5, 0, [24] = 8, 77, 0};
    write_words(&sample, NETTRACE_EVENTS, words, COUNT_OF(words));
    assert_reads_as(&sample, "Tick{n=77}\n", 0);
}

static void times_follow_the_files_clock(void **state)
{
    (void)state;
    struct nettrace_trace trace = {SYNC_TIME, 1000, 3124099, 8, 1, 1};
    assert_int_equal(nettrace_time(&trace, 1000 + UINT64_C(3124099) * 86400 + 1), SYNC_TIME + DAY + 320);
    assert_int_equal(nettrace_time(&trace, 999), SYNC_TIME - 320);
    assert_int_equal(nettrace_time(&trace, INT64_MAX), INT64_MAX);
}

static void a_later_version_is_refused_by_name(void **state)
{
    (void)state;
    static const uint8_t head[64] = "Nettrace\0\0\0\0\7";
    assert_true(nettrace_recognise(head, sizeof head));
    struct reading reading = read_all(head, sizeof head);
    assert_int_equal(reading.failure.cause, CAUSE_TOO_NEW);
    assert_contains(reading.failure.message, "sample.nettrace: offset 0: this is nettrace version 7");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_survive_writing_and_reading),
        cmocka_unit_test(events_come_in_time_order),
        cmocka_unit_test(a_file_cut_at_any_byte_gives_its_whole_blocks),
        cmocka_unit_test(a_bad_byte_costs_at_most_its_block),
        cmocka_unit_test(gaps_in_a_threads_numbers_are_loss),
        cmocka_unit_test(stack_ids_start_again_after_a_sequence_point),
        cmocka_unit_test(payloads_decide_what_the_metadata_leaves_open),
        cmocka_unit_test(plain_headers_are_read_too),
        cmocka_unit_test(times_follow_the_files_clock),
        cmocka_unit_test(a_later_version_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
