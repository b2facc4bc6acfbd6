/* Pages and event formats, as libtraceevent reads them. */
#include "base/text.h"
#include "format/tracedat/event_format.h"
#include "session/tracefs/instance.h"
#include "support/check.h"
#include <event-parse.h>
#include <kbuffer.h>

#define PAGE_BYTES 4096

static void fill_page(struct page_builder *builder, uint64_t *seed)
{
    uint8_t record[400];
    uint64_t time = builder->time + seeded_next(seed) % 1000;
    if (seeded_next(seed) % 3 == 0)
        page_builder_add_gap(builder, seeded_next(seed) % 4, time);
    for (uint32_t size = 8; page_builder_add(builder, time, memset(record, (int)size, size), size);) {
        time += seeded_next(seed) >> (30 + seeded_next(seed) % 34);
        size = 8 + 4 * (uint32_t)(seeded_next(seed) % (seeded_next(seed) % 4 ? 28 : 98));
    }
}

/* Turns the second record into padding, as the kernel does with one that a filter rejects too late. */
static void discard_second(const struct page_layout *layout, uint8_t *page)
{
    struct page_walk walk = page_walk_begin(layout, page, PAGE_BYTES);
    assert_true(page_walk_next(&walk) && page_walk_next(&walk));
    if (walk.record_size > RECORD_SHORT_MAX * 4)
        return;
    uint8_t *record = page + (walk.record - page);
    store_u32(record - 4, 3u << RECORD_CODE_BITS | RECORD_PADDING);
    store_u32(record, walk.record_size);
}

static void compare_walks(const struct page_layout *layout, uint8_t *page, struct kbuffer *oracle)
{
    struct page_walk walk = page_walk_begin(layout, page, PAGE_BYTES);
    unsigned long long time;
    assert_int_equal(kbuffer_load_subbuffer(oracle, page), 0);
    assert_int_equal(kbuffer_missed_events(oracle), walk.gap.count ? (int)walk.gap.count : -walk.gap.present);
    for (void *record = kbuffer_read_event(oracle, &time); record; record = kbuffer_next_event(oracle, &time)) {
        assert_true(page_walk_next(&walk));
        assert_ptr_equal(walk.record, record);
        assert_int_equal(walk.record_size, kbuffer_event_size(oracle));
        assert_int_equal(walk.time, time);
    }
    assert_false(page_walk_next(&walk));
    assert_false(walk.is_damaged);
}

static void kbuffer_walks_our_pages_as_we_do(void **state)
{
    (void)state;
    uint64_t seed = 7, page[PAGE_BYTES / 8 + 1] = {0}; /* kbuffer reads a little past a full page. */
    for (uint32_t long_size = 4; long_size <= 8; long_size += 4) {
        struct page_layout layout = {PAGE_BYTES, long_size};
        struct kbuffer *oracle =
            kbuffer_alloc(long_size == 8 ? KBUFFER_LSIZE_8 : KBUFFER_LSIZE_4, KBUFFER_ENDIAN_LITTLE);
        struct page_builder builder;
        page_builder_start(&builder, &layout, (uint8_t *)page);
        for (int i = 0; i < 500; i++) {
            fill_page(&builder, &seed);
            assert_in_range(page_builder_finish(&builder), PAGE_BYTES - 420, PAGE_BYTES);
            if (i % 2)
                discard_second(&layout, builder.page);
            compare_walks(&layout, builder.page, oracle);
        }
        kbuffer_free(oracle);
    }
}

static void compare_fields(const struct schema *schema, const struct tep_event *expected)
{
    uint32_t index = 0;
    assert_int_equal(schema->id, expected->id);
    for (const struct tep_format_field *field = expected->format.fields; field; field = field->next) {
        if (text_starts_with(field->name, "common_"))
            continue;
        assert_in_range(index, 0, schema->field_count - 1);
        const struct field *ours = &schema->fields[index++];
        assert_string_equal(ours->name, field->name);
        assert_int_equal(ours->offset, field->offset);
        assert_int_equal(ours->place != PLACE_OFFSET, (field->flags & TEP_FIELD_IS_DYNAMIC) != 0);
        if (ours->type == FIELD_UTF8)
            assert_true(field->flags & TEP_FIELD_IS_STRING);
        if (ours->type == FIELD_POINTER)
            assert_true(field->flags & TEP_FIELD_IS_POINTER);
    }
    assert_int_equal(index, schema->field_count);
}

static void compare_format(const struct trace_folder *root, struct tep_handle *oracle, const char *name)
{
    struct buffer text = {0};
    struct error err;
    struct tep_event *expected = NULL;
    /* Probes come and go as other tests run. */
    if (instance_read_format(root, name, &text, NULL) && strstr(buffer_text(&text), "print fmt:")) {
        struct schema *schema = event_format_parse("s", buffer_text(&text), SESSION_KERNEL, &err);
        assert_ok(schema, err);
        /* Only the fields are compared, and libtraceevent leaks on print formats that it cannot parse. */
        text.size = (size_t)(strstr(buffer_text(&text), "print fmt:") - buffer_text(&text));
        buffer_append_text(&text, "print fmt: \"\"\n");
        tep_parse_format(oracle, &expected, buffer_text(&text), text.size, "s");
        assert_non_null(expected);
        compare_fields(schema, expected);
        schema_release(schema);
    }
    buffer_free(&text);
}

static void libtraceevent_reads_this_kernels_formats_as_we_do(void **state)
{
    (void)state;
    struct trace_folder root = {0};
    struct string_list names = {0};
    if (!trace_folder_open_root(&root, NULL) || !trace_folder_read_lines(&root, "available_events", &names, NULL))
        skip_because("tracefs cannot be read here");
    assert_true(names.count > 100);
    struct tep_handle *oracle = tep_alloc();
    tep_set_long_size(oracle, sizeof(long));
    for (size_t i = 0; i < names.count; i++)
        compare_format(&root, oracle, names.items[i]);
    tep_free(oracle);
    string_list_free(&names);
    trace_folder_close(&root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kbuffer_walks_our_pages_as_we_do),
        cmocka_unit_test(libtraceevent_reads_this_kernels_formats_as_we_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
