#include "base/array.h"
#include "event/value.h"
#include "format/formats.h"
#include "format/tracedat/event_format.h"
#include "format/tracedat/writer.h"
#include "support/check.h"
#include <stdlib.h>

#define PAGE_BYTES 256
#define CLOCK_OFFSET 1000000
enum { TICK_ID = 7, STACK_ID = 4, UNKNOWN_ID = 99 };

static const char header_page[] = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
                                  "\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n"
                                  "\tfield: char data;\toffset:16;\tsize:240;\tsigned:0;\n";

static const struct event_format_text formats[] = {
    {"demo", "name: tick\nID: 7\nformat:\n\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n"
             "\tfield:u64 number;\toffset:16;\tsize:8;\tsigned:0;\n\nprint fmt: \"\"\n"},
    {"ftrace",
     "name: kernel_stack\nID: 4\nformat:\n\tfield:unsigned long caller[8];\toffset:16;\tsize:64;\tsigned:0;\n"},
};

struct entry {
    uint32_t cpu;
    uint64_t time;
    uint16_t id;
    uint32_t tid;
    uint64_t value, lost_before;
};

static void close_page(struct page_builder *builder, struct buffer *pages)
{
    uint32_t extent = page_builder_finish(builder);
    memset(builder->page + extent, 0, PAGE_BYTES - extent);
    buffer_append(pages, builder->page, PAGE_BYTES);
}

static void pack_cpu(const struct entry *entries, size_t count, uint32_t cpu, struct buffer *pages)
{
    uint8_t page[PAGE_BYTES];
    struct page_builder builder;
    page_builder_start(&builder, &(struct page_layout){PAGE_BYTES, 8}, page);
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        uint8_t record[24] = {0};
        store_u16(record, entry->id);
        store_u32(record + 4, entry->tid);
        store_u64(record + 16, entry->value);
        if (entry->cpu != cpu)
            continue;
        if (entry->lost_before && page_builder_has_records(&builder))
            close_page(&builder, pages);
        if (entry->lost_before)
            page_builder_add_gap(&builder, entry->lost_before, entry->time);
        while (!page_builder_add(&builder, entry->time, record, sizeof record))
            close_page(&builder, pages);
    }
    if (page_builder_has_records(&builder))
        close_page(&builder, pages);
}

static struct buffer write_file(const struct entry *entries, size_t count, enum session_kind session)
{
    static const struct thread_identity identities[] = {{0, 11, 10, "helper", "old"}, {500, 11, 11, "new", "new\xFF"}};
    struct thread_log threads = {0};
    for (size_t i = 0; i < COUNT_OF(identities); i++)
        assert_true(thread_log_add(&threads, &identities[i]));
    struct buffer file = {0}, pages = {0};
    uint64_t page_counts[3];
    for (uint32_t cpu = 0; cpu < COUNT_OF(page_counts); cpu++) {
        size_t before = pages.size;
        pack_cpu(entries, count, cpu, &pages);
        page_counts[cpu] = (pages.size - before) / PAGE_BYTES;
    }
    struct tracedat_description description = {
        .session = session,
        .layout = {PAGE_BYTES, 8},
        .clock_offset = CLOCK_OFFSET,
        .header_page = header_page,
        .header_event = "",
        .kallsyms = "ffff2000 t second\t[module]\nffff1000 T first\nffff1800 d data\n",
        .printk_formats = "",
        .formats = formats,
        .format_count = COUNT_OF(formats),
        .threads = &threads,
        .page_counts = page_counts,
        .cpu_count = COUNT_OF(page_counts),
    };
    struct error err;
    assert_ok(tracedat_write_head(&description, &file, &err), err);
    buffer_append(&file, pages.data, pages.size);
    buffer_free(&pages);
    thread_log_free(&threads);
    return file;
}

struct opened {
    struct buffer file;
    struct memory_source source;
    struct reader *reader;
};

static void open_file(struct opened *opened)
{
    struct error err;
    opened->source = memory_source_over("test.dat", opened->file.data, opened->file.size);
    assert_true(tracedat_recognise(opened->file.data, opened->file.size));
    assert_ok(tracedat_open(&opened->source.source, &opened->reader, &err), err);
}

static void close_file(struct opened *opened)
{
    reader_close(opened->reader);
    buffer_free(&opened->file);
}

static const struct event *next(struct reader *reader)
{
    const struct event *event;
    struct error err;
    enum read_result result = reader->ops->next(reader, &event, &err);
    assert_int_not_equal(result, READ_FAILED);
    return result == READ_EVENT ? event : NULL;
}

static int64_t number_of(const struct event *event)
{
    int64_t number;
    assert_true(event_integer(event, "number", &number));
    return number;
}

static void cpus_are_merged_by_time(void **state)
{
    (void)state;
    struct entry entries[500];
    uint64_t seed = 1, time = 0;
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        time += 1 + (seeded_next(&seed) >> (24 + i % 40));
        entries[i] = (struct entry){(uint32_t)(seeded_next(&seed) % 3), time, TICK_ID, 5, i, i % 100 == 99 ? i : 0};
    }
    struct opened opened = {.file = write_file(entries, COUNT_OF(entries), SESSION_KERNEL)};
    open_file(&opened);
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        const struct event *event = next(opened.reader);
        assert_int_equal(number_of(event), i);
        assert_int_equal(event->time, entries[i].time + CLOCK_OFFSET);
        assert_int_equal(event->cpu, entries[i].cpu);
        assert_string_equal(event->schema->name, "demo:tick");
    }
    assert_null(next(opened.reader));
    assert_int_equal(opened.reader->lost[SESSION_KERNEL], 99 + 199 + 299 + 399 + 499);
    assert_false(opened.reader->damaged);
    close_file(&opened);
}

static void a_reused_id_has_each_owners_name(void **state)
{
    (void)state;
    const struct entry entries[] = {
        {0, 499, TICK_ID, 11, 0, 0}, {0, 500, TICK_ID, 11, 0, 0}, {0, 501, UNKNOWN_ID, 12, 0, 0}};
    struct opened opened = {.file = write_file(entries, COUNT_OF(entries), SESSION_USER)};
    open_file(&opened);
    const struct event *event = next(opened.reader);
    assert_int_equal(event->pid, 10);
    assert_string_equal(event->process, "old");
    assert_int_equal(event->session, SESSION_USER);
    assert_true(schema_is_named(event->schema, "demo/tick"));
    event = next(opened.reader);
    assert_int_equal(event->pid, 11);
    assert_string_equal(event->process, "new\xEF\xBF\xBD");
    event = next(opened.reader);
    assert_null(event->process);
    assert_true(event->schema->is_raw);
    assert_string_equal(event->schema->name, "99");
    close_file(&opened);
}

static void a_stack_joins_only_its_own_event(void **state)
{
    (void)state;
    const struct entry entries[] = {
        {0, 1, STACK_ID, 5, 0xFFFF2000, 0}, /* Its event was overwritten. */
        {0, 2, TICK_ID, 5, 1, 0},           {1, 3, TICK_ID, 6, 2, 0},
        {0, 4, STACK_ID, 5, 0xFFFF1900, 0}, {1, 5, STACK_ID, 7, 0xFFFF2000, 0}, /* Another thread's. */
        {0, 6, TICK_ID, 5, 3, 0},           {0, 7, STACK_ID, 5, 0xFFFF2000, 9}, /* After a gap. */
    };
    struct opened opened = {.file = write_file(entries, COUNT_OF(entries), SESSION_KERNEL)};
    open_file(&opened);
    const struct event *event = next(opened.reader);
    struct buffer name = {0};
    assert_int_equal(event->frame_count, 1);
    assert_true(opened.reader->ops->name_frame(opened.reader, event, event->frames[0], &name));
    assert_true(opened.reader->ops->name_frame(opened.reader, event, 0xFFFF2004, &name));
    assert_false(opened.reader->ops->name_frame(opened.reader, event, 0x401000, &name));
    assert_string_equal(buffer_text(&name), "firstsecond");
    assert_int_equal(next(opened.reader)->frame_count, 0);
    assert_int_equal(next(opened.reader)->frame_count, 0);
    assert_null(next(opened.reader));
    buffer_free(&name);
    close_file(&opened);
}

static struct buffer write_ticks(void)
{
    struct entry entries[24];
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        entries[i] = (struct entry){0, i, TICK_ID, 5, i, 0};
    return write_file(entries, COUNT_OF(entries), SESSION_KERNEL);
}

static void every_cut_is_noticed(void **state)
{
    (void)state;
    struct buffer file = write_ticks();
    for (size_t size = 0; size < file.size; size++) {
        struct memory_source source = memory_source_over("cut.dat", file.data, size);
        struct reader *reader;
        struct error err;
        if (!tracedat_open(&source.source, &reader, &err)) {
            assert_int_equal(err.cause, CAUSE_DAMAGED);
            assert_contains(err.message, "cut.dat: offset ");
            continue;
        }
        int64_t expected = 0;
        for (const struct event *event; (event = next(reader));)
            assert_int_equal(number_of(event), expected++);
        assert_true(reader->damaged);
        reader_close(reader);
    }
    buffer_free(&file);
}

static void a_damaged_page_costs_only_itself(void **state)
{
    (void)state;
    struct opened opened = {.file = write_ticks()};
    store_u32(opened.file.data + opened.file.size - 2 * PAGE_BYTES + 8, PAGE_BYTES);
    open_file(&opened);
    size_t count = 0;
    while (next(opened.reader))
        count++;
    assert_int_equal(count, 16);
    assert_contains(opened.reader->warnings.items[0], "a page of CPU 0 is damaged");
    close_file(&opened);
}

static void check_field(const char *declaration, const uint8_t payload[24], const char *expected)
{
    struct buffer text = {0}, scratch = {0}, shown = {0};
    struct error err;
    struct value value;
    buffer_printf(&text, "name: e\nID: 1\nformat:\n\tfield:%s\n", declaration);
    struct event event = {.payload = payload, .payload_size = 24, .pointer_size = 8};
    assert_ok(event.schema = event_format_parse("s", buffer_text(&text), SESSION_KERNEL, &err), err);
    assert_true(event_field_at(&event, 0, &scratch, &value));
    value_append_text(&shown, &value);
    assert_string_equal(buffer_text(&shown), expected);
    schema_release(event.schema);
    buffer_free(&text);
    buffer_free(&scratch);
    buffer_free(&shown);
}

static void declarations_decide_how_fields_read(void **state)
{
    (void)state;
    static const uint8_t payload[24] = {0x9C, 0xFF, 0xFF, 0xFF, 0,   0,   0, 0, 16,  0, 4, 0,
                                        0,    0,    4,    0,    'a', 'b', 0, 1, 127, 0, 0, 1};
    static const char *const cases[][2] = {
        {"int dfd; offset:0; size:8; signed:0;", "-100"},
        {"unsigned long flags; offset:0; size:8; signed:0;", "4294967196"},
        {"const char * name; offset:0; size:8; signed:0;", "0xffffff9c"},
        {"bool ok; offset:19; size:1; signed:0;", "true"},
        {"char comm[TASK_COMM_LEN]; offset:16; size:8; signed:1;", "ab"},
        {"char buf[]; offset:16; size:0; signed:0;", "ab"},
        {"__data_loc char[] path; offset:8; size:4; signed:0;", "ab"},
        {"__rel_loc char[] path; offset:12; size:4; signed:0;", "ab"},
        {"__data_loc u8[] key; offset:8; size:4; signed:0;", "61620001"},
        {"__data_loc u16[] list; offset:8; size:4; signed:0;", "[25185, 256]"},
        {"unsigned long args[2]; offset:0; size:16; signed:0;", "[4294967196, 1125899907104784]"},
        {"__u8 saddr[4]; offset:20; size:4; signed:0;", "127.0.0.1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_field(cases[i][0], payload, cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cpus_are_merged_by_time),          cmocka_unit_test(a_reused_id_has_each_owners_name),
        cmocka_unit_test(a_stack_joins_only_its_own_event), cmocka_unit_test(every_cut_is_noticed),
        cmocka_unit_test(a_damaged_page_costs_only_itself), cmocka_unit_test(declarations_decide_how_fields_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
