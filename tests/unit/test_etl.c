/* What the ETW decoder offers a live session, which no command shows; and damage at every byte of a real file. */
#include "base/array.h"
#include "base/cursor.h"
#include "base/unicode.h"
#include "event/value.h"
#include "format/etl/manifest_cache.h"
#include "format/etl/manifest_chunks.h"
#include "format/etl/name_table.h"
#include "format/etl/survey.h"
#include "format/etl/xpress.h"
#include "format/formats.h"
#include "os/file.h"
#include "support/check.h"
#include <stdio.h>
#include <stdlib.h>

static const struct etl_clock test_clock = {.frequency = 10000000};
static const struct guid acme = ETL_GUID(0x01020304, 0x0506, 0x0708, 0x090a, 0x0b0c0d0e0f10);

struct witness {
    unsigned manifests, new_manifests, questions;
    struct buffer last_xml;
};

static struct etl_record record_of(uint16_t id, uint32_t pid, const void *payload, size_t size)
{
    return (struct etl_record){
        .clock = &test_clock, .provider = acme, .id = id, .pid = pid, .pointer_size = 8, .payload = {payload, size}};
}

static const struct event *decode(struct etl_decoder *decoder, struct etl_record record)
{
    const struct event *event = etl_decode(decoder, &record, NULL);
    assert_non_null(event);
    return event;
}

static void send_manifest(struct etl_decoder *decoder, uint32_t pid, unsigned version)
{
    struct buffer chunk = {0};
    buffer_append(&chunk, "\1\1\0\x5B\1\0\0\0", 8);
    buffer_printf(&chunk,
                  "<provider name='Acme' guid='{%s}'><keyword name='a' mask='0x10'/><keyword name='b' mask='0x2'/>"
                  "<event value='1' task='Tick%u' opcode='win:Stop' level='win:Error' keywords='a b'/></provider>",
                  guid_text(&acme).text, version);
    assert_string_equal(decode(decoder, record_of(ETL_MANIFEST_EVENT_ID, pid, chunk.data, chunk.size))->schema->name,
                        "ManifestData");
    buffer_free(&chunk);
}

static void note_manifest(void *context, const struct etl_manifest_text *manifest, uint32_t pid, bool is_new)
{
    struct witness *witness = context;
    assert_contains(manifest->file_name, "01020304-0506-0708-090a-0b0c0d0e0f10-");
    assert_int_not_equal(pid, 0);
    witness->manifests++;
    witness->new_manifests += is_new;
}

static bool keep_manifest(void *context, const struct etl_manifest_text *manifest)
{
    struct witness *witness = context;
    witness->manifests++;
    buffer_clear(&witness->last_xml);
    buffer_append(&witness->last_xml, manifest->xml, manifest->size);
    return true;
}

static void test_a_live_manifest_is_announced_and_describes_later_events(void **state)
{
    (void)state;
    struct witness witness = {0};
    struct etl_decoder *decoder =
        etl_decoder_create(&(struct etl_decoder_options){&witness, note_manifest, NULL}, NULL);
    assert_true(decode(decoder, record_of(1, 7, NULL, 0))->schema->is_raw);
    send_manifest(decoder, 7, 0);
    send_manifest(decoder, 8, 0);
    assert_int_equal(witness.manifests, 2);
    assert_int_equal(witness.new_manifests, 1);

    const struct schema *schema = decode(decoder, record_of(1, 7, NULL, 0))->schema;
    assert_string_equal(schema->name, "Tick0Stop");
    assert_int_equal(schema->keywords, 0x12);
    assert_int_equal(schema->level, 2);
    assert_string_equal(decode(decoder, record_of(2, 7, NULL, 0))->schema->provider, "Acme");
    etl_decoder_free(decoder);
}

static void test_the_version_in_use_outlasts_a_stream_of_others(void **state)
{
    (void)state;
    struct witness witness = {0};
    struct etl_decoder *decoder = etl_decoder_create(NULL, NULL);
    for (unsigned version = 0; version < 10 * ETL_MAX_MANIFEST_VERSIONS; version++) {
        send_manifest(decoder, 1 + version, version);
        assert_string_equal(decode(decoder, record_of(1, 1, NULL, 0))->schema->name, "Tick0Stop");
    }
    assert_true(etl_decoder_each_manifest(decoder, NULL, keep_manifest, &witness));
    assert_int_equal(witness.manifests, ETL_MAX_MANIFEST_VERSIONS);
    buffer_free(&witness.last_xml);
    etl_decoder_free(decoder);
}

static void test_manifests_that_never_finish_are_given_up(void **state)
{
    (void)state;
    static uint8_t chunk[60000] = {1, 1, 0, 0x5B, 0xFF, 0xFF};
    struct etl_chunks chunks = {0};
    struct buffer xml;
    for (uint32_t i = 0; i < 3000; i++) {
        store_u16(chunk + 6, (uint16_t)(i % 2));
        struct etl_record record = record_of(ETL_MANIFEST_EVENT_ID, i / 2, chunk, sizeof chunk);
        assert_false(etl_chunks_add(&chunks, &record, &xml));
    }
    assert_in_range(chunks.bytes, ETL_MAX_UNFINISHED_BYTES / 2, ETL_MAX_UNFINISHED_BYTES + sizeof chunk);
    etl_chunks_free(&chunks);
}

static void test_names_stay_bounded_and_the_living_go_last(void **state)
{
    (void)state;
    struct etl_name_table table = {.limit = 10000};
    assert_true(etl_names_put(&table, 0, 0, "idle for months", false));
    for (uint64_t id = 1; id < 10000; id++)
        assert_true(etl_names_put(&table, id, 0, "short-lived", true));
    assert_non_null(etl_names_get(&table, 0));
    assert_non_null(etl_names_get(&table, 9999));
    assert_null(etl_names_get(&table, 1));
    for (uint64_t id = 1; id < 10000; id++)
        assert_true(etl_names_put(&table, id, 0, "never seen to end", false));
    assert_in_range(table.bytes, table.limit / 4, table.limit + 100);
    etl_names_free(&table);
}

/* A TRACE_EVENT_INFO: a count, and that many structs of a port and a flag. Event 2 is unknown. */
static bool describe_as_tdh(void *context, const struct etl_record *record, struct buffer *info)
{
    enum { NAMES = 112 + 4 * 24, N = NAMES, ROWS = N + 4, PORT = ROWS + 4, FLAG = PORT + 4, OWN = FLAG + 4 };
    static const uint32_t header[28] = {[13] = OWN, [23] = OWN, [25] = 4, [26] = 2};
    static const uint32_t properties[4][6] = {
        {0, N, 4, 0, 1}, {0x5, ROWS, 2 | 2 << 16, 0, 0}, {0, PORT, 6 | 22 << 16, 0, 1}, {0, FLAG, 4 | 13 << 16, 0, 1}};
    static const char *const names[] = {"n", "r", "p", "f", "<A&B>"};
    ((struct witness *)context)->questions++;
    buffer_append(info, header, sizeof header);
    buffer_append(info, properties, sizeof properties);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        utf16_append_from_utf8(info, names[i]);
        buffer_append_u16(info, 0);
    }
    return record->id == 1;
}

static void assert_decodes_rows(struct etl_decoder *decoder)
{
    struct buffer scratch = {0}, text = {0};
    struct value rows;
    const struct event *event = decode(decoder, record_of(1, 7, "\2\0\x50\1\1\xBB\0", 7));
    assert_string_equal(event->schema->name, "<A&B>");
    assert_true(event_field(event, "r", &scratch, &rows));
    value_append_text(&text, &rows);
    assert_string_equal(buffer_text(&text), "[{p=80, f=true}, {p=443, f=false}]");
    buffer_free(&scratch);
    buffer_free(&text);
}

static void test_a_supplied_description_is_asked_for_once_and_can_be_saved(void **state)
{
    (void)state;
    struct error err;
    struct witness witness = {0};
    struct etl_decoder *live = etl_decoder_create(&(struct etl_decoder_options){&witness, NULL, describe_as_tdh}, NULL);
    for (int i = 0; i < 3; i++) {
        assert_decodes_rows(live);
        assert_true(decode(live, record_of(2, 7, NULL, 0))->schema->is_raw);
    }
    assert_int_equal(witness.questions, 2);

    struct etl_decoder *elsewhere = etl_decoder_create(NULL, NULL);
    assert_true(etl_decoder_each_manifest(live, &acme, keep_manifest, &witness));
    assert_ok(etl_decoder_add_manifest(elsewhere, witness.last_xml.data, witness.last_xml.size, &err), err);
    assert_decodes_rows(elsewhere);
    buffer_free(&witness.last_xml);
    etl_decoder_free(live);
    etl_decoder_free(elsewhere);
}

static void test_xpress_matches_of_every_length(void **state)
{
    (void)state;
    static const struct {
        const char *length_bytes;
        size_t size, length;
    } cases[] = {
        {"\x00\0", 2, 3},
        {"\x07\0\x02", 3, 12},
        {"\x07\0\x0F\x01", 4, 26},
        {"\x07\0\x0F\xFF\x26\x01", 6, 297},
        {"\x07\0\x0F\xFF\0\0\0\0\1\0", 10, 65539},
    };
    static uint8_t out[70000];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint8_t packed[16] = {0xFF, 0xFF, 0xFF, 0x7F, (uint8_t)('a' + i)};
        memcpy(packed + 5, cases[i].length_bytes, cases[i].size);
        assert_true(xpress_expand(packed, 5 + cases[i].size, out, 1 + cases[i].length));
        assert_int_equal(out[cases[i].length], 'a' + i);
        assert_false(xpress_expand(packed, 5 + cases[i].size, out, cases[i].length));
        assert_false(xpress_expand(packed, 5 + cases[i].size, out, 2 + cases[i].length));
    }
    assert_false(xpress_expand((const uint8_t *)"\xFF\xFF\xFF\xFF\0\0", 6, out, 3));
}

static void read_real_file(char *path, struct buffer *out)
{
    struct error err;
    assert_ok(file_read_whole(path, 1 << 20, out, &err), err);
    free(path);
}

/* How many events the bytes give. *is_faulted: whether the reader said that something is wrong, and where. */
static size_t count_events(const uint8_t *data, size_t size, bool *is_faulted)
{
    struct memory_source memory = memory_source_over("test", data, size);
    struct byte_source *source = &memory.source;
    struct reader *reader;
    struct error err;
    size_t count = 0;
    if (!etl_open(&source, 1, NULL, 0, &reader, &err)) {
        *is_faulted = err.cause == CAUSE_DAMAGED && strstr(err.message, "offset 0");
        return 0;
    }
    for (const struct event *event; reader->ops->next(reader, &event, &err) == READ_EVENT;)
        count++;
    *is_faulted = reader->damaged && strstr(reader->warnings.items[0], "offset ");
    reader_close(reader);
    return count;
}

static void assert_survives_every_cut(char *path, size_t records)
{
    struct buffer file = {0};
    read_real_file(path, &file);
    bool is_faulted;
    size_t whole = 0, next_end = load_u32(file.data);
    for (size_t size = 0; size < file.size; size++) {
        size_t count = count_events(file.data, size, &is_faulted);
        assert_true(is_faulted);
        assert_true(size == next_end ? count > whole : count == whole);
        whole = count;
        next_end += size == next_end ? load_u32(file.data + size) : 0;
    }
    assert_int_equal(count_events(file.data, file.size, &is_faulted), records);
    assert_false(is_faulted);
    buffer_free(&file);
}

static void test_a_cut_at_any_byte_leaves_the_whole_buffers(void **state)
{
    (void)state;
    assert_survives_every_cut(test_data_path("etl/perfview/SelfDescribingSingleEvent.etl"), 23);
    assert_survives_every_cut(test_data_path("etl/etl-parser/lxcore_kernel.etl"), 4);
}

static void test_a_survey_counts_what_cannot_be_decoded(void **state)
{
    (void)state;
    const struct guid powershell = ETL_GUID(0xa0c1853b, 0x5c40, 0x4b15, 0x8766, 0x3cf1c58f985a);
    struct buffer file = {0};
    read_real_file(test_data_path("etl/krabsetw/powershell.etl"), &file);
    struct memory_source memory = memory_source_over("test", file.data, file.size);
    struct byte_source *source = &memory.source;
    struct etl_survey survey;
    struct error err;
    assert_ok(etl_survey_logs(&source, 1, NULL, 0, NULL, &survey, &err), err);
    assert_int_equal(survey.logs[0].records, 114);
    assert_true(survey.logs[0].is_finalised && !survey.logs[0].is_wrapped && !survey.damaged);
    assert_int_equal(survey.provider_count, 1);
    assert_int_equal(etl_survey_provider(&survey, &powershell)->undecoded, 112);
    etl_survey_free(&survey);
    buffer_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_live_manifest_is_announced_and_describes_later_events),
        cmocka_unit_test(test_the_version_in_use_outlasts_a_stream_of_others),
        cmocka_unit_test(test_manifests_that_never_finish_are_given_up),
        cmocka_unit_test(test_names_stay_bounded_and_the_living_go_last),
        cmocka_unit_test(test_a_supplied_description_is_asked_for_once_and_can_be_saved),
        cmocka_unit_test(test_xpress_matches_of_every_length),
        cmocka_unit_test(test_a_cut_at_any_byte_leaves_the_whole_buffers),
        cmocka_unit_test(test_a_survey_counts_what_cannot_be_decoded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
