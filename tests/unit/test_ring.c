#include "base/array.h"
#include "base/cursor.h"
#include "base/text.h"
#include "os/file.h"
#include "ring/layout.h"
#include "ring/state.h"
#include "support/check.h"
#include <stdlib.h>

#define STARTED 1000

struct fixture {
    void *folder;
    char *stem, *path;
    struct ring *ring;
    uint64_t appended, seed, most_compressed;
    unsigned pins_made;
};

struct span {
    uint64_t first, last, count;
};

static struct error err;
static uint8_t data[RING_MAX_CHUNK], expected[RING_MAX_CHUNK];

static int set_up(void **state)
{
    struct fixture *fixture = *state = calloc(1, sizeof *fixture);
    if (!fixture || scratch_folder_create(&fixture->folder) != 0)
        return -1;
    fixture->stem = path_join(fixture->folder, "test");
    fixture->path = path_join(fixture->folder, "test.ring");
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    ring_close(fixture->ring);
    int status = scratch_folder_remove(&fixture->folder);
    free(fixture->stem);
    free(fixture->path);
    free(fixture);
    return status;
}

static struct fixture *open_ring(void **state, bool in_memory)
{
    struct fixture *fixture = *state;
    struct ring_options options = {.stem = fixture->stem,
                                   .size = MEGABYTE,
                                   .in_memory = in_memory,
                                   .most_compressed = fixture->most_compressed,
                                   .sync_period = SECOND,
                                   .started = STARTED};
    assert_ok(ring_open(&options, &fixture->ring, &err), err);
    return fixture;
}

static void fill(uint8_t *bytes, uint64_t sequence, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(sequence * 31 + i * 7 + (i >> 8));
}

static int64_t time_of(uint64_t sequence)
{
    return STARTED + 10 * (int64_t)sequence;
}

static void append(struct fixture *fixture, uint32_t size)
{
    int64_t time = time_of(++fixture->appended);
    struct ring_chunk chunk = {.kind = 1, .events = 3, .size = size, .first = time, .last = time + 5};
    fill(data, fixture->appended, size);
    ring_append(fixture->ring, &chunk, data);
    assert_int_equal(chunk.sequence, fixture->appended);
}

static struct ring_pin *pin(struct fixture *fixture)
{
    char *spill_path = text_format("%s.spill%u", fixture->stem, ++fixture->pins_made);
    struct ring_pin *made = NULL;
    assert_ok(ring_pin(fixture->ring, spill_path, &made, &err), err);
    free(spill_path);
    return made;
}

static struct ring_view *view_of(struct ring_pin *sealed)
{
    struct ring_view *view = NULL;
    assert_ok(ring_pin_view(sealed, &view, &err), err);
    return view;
}

/* Returns once the writer has written all that was appended. */
static void settle(struct fixture *fixture)
{
    struct ring_pin *barrier = pin(fixture);
    ring_pin_seal(barrier);
    ring_view_close(view_of(barrier));
    ring_pin_release(barrier);
}

/* Chunks from empty to the largest, mostly small. It never gets a whole queue ahead of the writer. */
static void append_about(struct fixture *fixture, uint64_t bytes)
{
    for (uint64_t done = 0, settled = 0; done < bytes;) {
        uint64_t random = seeded_next(&fixture->seed);
        uint32_t size = (uint32_t)((random >> 16) % (random % 200 == 0 ? RING_MAX_CHUNK + 1 : 3000));
        append(fixture, size);
        done += frame_length(size);
        if (done - settled > RING_QUEUE_LIMIT / 4) {
            settle(fixture);
            settled = done;
        }
    }
}

/* Checks every byte, and closes the view. */
static struct span read_all(struct ring_view *view, struct ring_extent *extent)
{
    struct span span = {0};
    struct ring_chunk chunk;
    for (uint64_t position = 0; ring_view_next(view, &position, &chunk); span.count++) {
        assert_true(chunk.sequence > span.last);
        span.first = span.count ? span.first : chunk.sequence;
        span.last = chunk.sequence;
        assert_ok(ring_view_read(view, data, &err), err);
        fill(expected, chunk.sequence, chunk.size);
        assert_true(memcmp(data, expected, chunk.size) == 0);
    }
    assert_ok(ring_view_check(view, &err), err);
    *extent = *ring_view_extent(view);
    assert_int_equal(extent->events, 3 * span.count);
    ring_view_close(view);
    return span;
}

static struct span read_unbroken(struct ring_view *view, struct ring_extent *extent)
{
    struct span span = read_all(view, extent);
    assert_int_equal(span.count, span.last - span.first + 1);
    assert_int_equal(extent->lost_chunks, 0);
    assert_int_equal(extent->lost_events, 0);
    return span;
}

/* Ends the ring as a killed agent would. */
static void abandon(struct fixture *fixture)
{
    settle(fixture);
    fixture->ring->owns_files = false;
    ring_close(fixture->ring);
    fixture->ring = NULL;
}

static struct ring_view *recover(struct fixture *fixture)
{
    struct ring_view *view = NULL;
    assert_ok(ring_recover(fixture->stem, NULL, &view, &err), err);
    return view;
}

static void overwrite(const char *path, uint64_t offset, const void *bytes, size_t size)
{
    struct file file = {0};
    assert_ok(file_open(path, FILE_MODE_UPDATE, &file, &err) && file_write_at(&file, offset, bytes, size, &err), err);
    file_close(&file);
}

static void assert_kept(struct ring_view *view, const char *key, const char *text)
{
    struct buffer kept = {0};
    assert_ok(ring_view_kept(view, key, &kept, &err), err);
    assert_string_equal(buffer_text(&kept), text);
    buffer_free(&kept);
}

static void check_newest_are_held(struct fixture *fixture)
{
    append_about(fixture, 100 * MEGABYTE);
    struct ring_pin *now = pin(fixture);
    ring_pin_seal(now);
    struct ring_extent extent;
    struct span span = read_unbroken(view_of(now), &extent);
    ring_pin_release(now);
    assert_int_equal(span.last, fixture->appended);
    assert_int_equal(span.first, ring_oldest_sequence(fixture->ring));
    assert_true(extent.wrapped);
    assert_int_equal(extent.complete_from, time_of(span.first));
    assert_in_range(extent.bytes, MEGABYTE - RING_MAX_CHUNK - 16 * KILOBYTE, MEGABYTE);
}

static void holds_the_newest_within_its_size_after_a_hundred_wraps(void **state)
{
    struct fixture *fixture = open_ring(state, false);
    struct file_info info;
    assert_ok(path_describe(fixture->path, &info, &err), err);
    assert_int_equal(info.size, MEGABYTE);
    check_newest_are_held(fixture);
    assert_ok(path_describe(fixture->path, &info, &err), err);
    assert_int_equal(info.size, MEGABYTE);
}

static void in_memory_it_makes_no_file(void **state)
{
    struct fixture *fixture = open_ring(state, true);
    assert_true(ring_keep_append(fixture->ring, "names", "a", 1));
    check_newest_are_held(fixture);
    struct string_list names = {0};
    assert_ok(folder_list(fixture->folder, &names, &err), err);
    assert_int_equal(names.count, 0);
    string_list_free(&names);
}

static void tiny_chunks_lie_densely(void **state)
{
    struct fixture *fixture = open_ring(state, false);
    for (int i = 0; i < 30000; i++)
        append(fixture, 24);
    abandon(fixture);
    struct ring_extent extent;
    assert_true(read_unbroken(recover(fixture), &extent).count > MEGABYTE / 100);
}

static void pins_keep_the_past_while_the_ring_wraps(void **state)
{
    struct fixture *fixture = open_ring(state, false);
    struct ring_pin *pins[3];
    uint64_t oldest[3], newest[3];
    append_about(fixture, 3 * MEGABYTE);
    for (size_t i = 0; i < COUNT_OF(pins); i++) {
        oldest[i] = history_tail(&fixture->ring->history).sequence;
        pins[i] = pin(fixture);
        append_about(fixture, 500 * KILOBYTE);
        assert_int_equal(ring_oldest_sequence(fixture->ring), oldest[0]);
        ring_pin_seal(pins[i]);
        newest[i] = fixture->appended;
    }
    for (size_t i = 0; i < COUNT_OF(pins); i++) {
        append_about(fixture, 900 * KILOBYTE); /* The writer is still at it while the view is read. */
        struct ring_extent extent;
        struct span span = read_unbroken(view_of(pins[i]), &extent);
        assert_int_equal(span.first, oldest[i]);
        assert_int_equal(span.last, newest[i]);
        assert_false(ring_pin_overflowed(pins[i]));
        ring_pin_release(pins[i]);
    }
    struct string_list names = {0};
    for (uint64_t give_up = uv_hrtime() + MINUTE; names.count != 2; uv_sleep(1)) {
        assert_true(uv_hrtime() < give_up);
        string_list_free(&names);
        assert_ok(folder_list(fixture->folder, &names, &err), err);
    }
    string_list_free(&names);
}

static void a_pin_takes_one_more_ring_and_no_more(void **state)
{
    struct fixture *fixture = open_ring(state, false);
    append_about(fixture, 2 * MEGABYTE);
    uint64_t oldest = ring_oldest_sequence(fixture->ring), pinned_at = fixture->appended;
    struct ring_pin *past = pin(fixture);
    for (int i = 0; i < 5000; i++)
        append(fixture, 1024 - FRAME_HEADER_SIZE);
    ring_pin_seal(past);
    assert_true(ring_pin_overflowed(past));
    struct ring_extent extent;
    struct span span = read_unbroken(view_of(past), &extent);
    ring_pin_release(past);
    assert_int_equal(span.first, oldest);
    assert_int_equal(span.last - pinned_at, ring_capacity_for(MEGABYTE) / 1024);
}

static void a_pin_that_cannot_spill_fails_alone(void **state)
{
    struct fixture *fixture = open_ring(state, false);
    append_about(fixture, MEGABYTE);
    char *nowhere = path_join(fixture->folder, "missing/spill");
    struct ring_pin *doomed = NULL;
    assert_ok(ring_pin(fixture->ring, nowhere, &doomed, &err), err);
    free(nowhere);
    append_about(fixture, 600 * KILOBYTE);
    ring_pin_seal(doomed);
    struct ring_view *view = NULL;
    assert_false(ring_pin_view(doomed, &view, &err));
    assert_contains(err.message, "pinning the history");
    ring_pin_release(doomed);
    abandon(fixture);
    struct ring_extent extent;
    assert_int_equal(read_unbroken(recover(fixture), &extent).last, fixture->appended);
}

static void a_dropped_chunk_is_counted(void **state)
{
    struct fixture *fixture = open_ring(state, false);
    append(fixture, 10);
    struct ring_chunk too_large = {.events = 7, .size = RING_MAX_CHUNK + 1};
    ring_append(fixture->ring, &too_large, NULL);
    fixture->appended++;
    append(fixture, 10);
    struct ring_health health;
    ring_measure(fixture->ring, &health);
    assert_int_equal(health.extent.lost_events, 7);
    abandon(fixture);
    struct ring_extent extent;
    assert_int_equal(read_all(recover(fixture), &extent).count, 2);
    assert_int_equal(extent.lost_chunks, 1);
    assert_int_equal(extent.lost_events, 7);
}

static void recovery_finds_what_the_ring_held_at_any_fill(void **state)
{
    for (uint64_t seed = 0; seed < 24; seed++) {
        struct fixture *fixture = open_ring(state, false);
        fixture->appended = 0;
        append_about(fixture, 1 + seed * 150 * KILOBYTE);
        struct ring_health health;
        ring_measure(fixture->ring, &health);
        uint64_t oldest = ring_oldest_sequence(fixture->ring);
        abandon(fixture);
        struct ring_extent extent;
        struct span span = read_unbroken(recover(fixture), &extent);
        assert_int_equal(span.first, oldest);
        assert_int_equal(span.last, fixture->appended);
        assert_int_equal(extent.wrapped, health.extent.wrapped);
        assert_int_equal(extent.complete_from, health.extent.complete_from);
    }
}

static struct fixture *open_compressing_ring(void **state)
{
    ((struct fixture *)*state)->most_compressed = UINT64_MAX;
    return open_ring(state, false);
}

static void compression_spares_the_disk_and_holds_as_much(void **state)
{
    struct fixture *fixture = open_compressing_ring(state);
    check_newest_are_held(fixture);
    assert_true(fixture->ring->history.head.position < fixture->ring->history.head.full_position / 2);
}

static void a_flood_is_not_compressed(void **state)
{
    ((struct fixture *)*state)->most_compressed = 100 * KILOBYTE;
    struct fixture *fixture = open_ring(state, false);
    append(fixture, 200 * KILOBYTE);
    assert_int_equal(fixture->ring->history.head.position, fixture->ring->history.head.full_position);
}

static void recovery_of_a_compressed_ring_leaves_out_what_was_evicted(void **state)
{
    for (uint64_t seed = 0; seed < 12; seed++) {
        struct fixture *fixture = open_compressing_ring(state);
        fixture->appended = 0;
        append_about(fixture, 1 + seed * seed * 100 * KILOBYTE);
        uint64_t oldest = ring_oldest_sequence(fixture->ring);
        abandon(fixture);
        struct ring_extent extent;
        struct span span = read_unbroken(recover(fixture), &extent);
        assert_in_range(span.first, oldest, oldest + 10);
        assert_int_equal(span.last, fixture->appended);
        assert_int_equal(extent.wrapped, span.first > 1);
        assert_int_equal(extent.complete_from, span.first > 1 ? time_of(span.first) : STARTED);
    }
}

static void recovery_of_a_compressed_ring_keeps_what_was_pinned(void **state)
{
    struct fixture *fixture = open_compressing_ring(state);
    append_about(fixture, 1200 * KILOBYTE);
    uint64_t oldest = ring_oldest_sequence(fixture->ring);
    struct ring_pin *past = pin(fixture);
    append_about(fixture, 500 * KILOBYTE);
    settle(fixture);
    struct string_list spills = {0};
    assert_true(string_list_addf(&spills, "%s.spill1", fixture->stem));
    struct ring_view *view = NULL;
    assert_ok(ring_recover(fixture->stem, &spills, &view, &err), err);
    struct ring_extent extent;
    assert_int_equal(read_unbroken(view, &extent).first, oldest);
    assert_false(extent.has_gap);
    string_list_free(&spills);
    ring_pin_release(past);
}

static double periods_until_synced(void **state, int64_t period, bool is_routine)
{
    struct fixture *fixture = *state;
    struct ring_options options = {.stem = fixture->stem, .size = MEGABYTE, .sync_period = period};
    assert_ok(ring_open(&options, &fixture->ring, &err), err);
    uint64_t began = uv_hrtime();
    ring_append(fixture->ring, &(struct ring_chunk){.kind = 1, .size = 100, .is_routine = is_routine}, data);
    for (bool is_synced = false; !is_synced; uv_sleep(5)) {
        uv_mutex_lock(&fixture->ring->lock);
        is_synced = !fixture->ring->has_work && !fixture->ring->busy_since && !fixture->ring->needs_sync;
        uv_mutex_unlock(&fixture->ring->lock);
    }
    double periods = (double)(uv_hrtime() - began) / (double)period;
    ring_close(fixture->ring);
    fixture->ring = NULL;
    return periods;
}

static void only_routine_chunks_wait_for_their_sync(void **state)
{
    assert_true(periods_until_synced(state, 100 * MILLISECOND, true) >= 6);
    assert_true(periods_until_synced(state, SECOND, false) < 6);
}

static void torn_chunks_are_skipped_and_counted(void **state)
{
    struct fixture *fixture = open_ring(state, false);
    for (int i = 0; i < 100; i++)
        append(fixture, 1024 - FRAME_HEADER_SIZE);
    abandon(fixture);
    static const uint64_t offsets[] = {500, 40 * 1024 + 56, 41 * 1024 + 8, 99 * 1024 + 900};
    for (size_t i = 0; i < COUNT_OF(offsets); i++)
        overwrite(fixture->path, RING_HEADER_SPACE + offsets[i], "torn", 4);
    struct ring_extent extent;
    assert_int_equal(read_all(recover(fixture), &extent).count, 96);
    assert_int_equal(extent.lost_chunks, 4);
    assert_int_equal(extent.lost_events, 12);
}

/* A power loss leaves some pages as an earlier lap wrote them. Their chunks are intact, and out of date. */
static void chunks_of_an_earlier_lap_are_not_taken_for_new_ones(void **state)
{
    struct fixture *fixture = open_ring(state, false);
    uint64_t per_lap = ring_capacity_for(MEGABYTE) / 1024;
    for (uint64_t i = 0; i < per_lap; i++)
        append(fixture, 1024 - FRAME_HEADER_SIZE);
    settle(fixture);
    struct buffer earlier = {0};
    assert_ok(file_read_whole(fixture->path, 2 * MEGABYTE, &earlier, &err), err);
    for (uint64_t i = 0; i < per_lap / 2; i++)
        append(fixture, 1024 - FRAME_HEADER_SIZE);
    abandon(fixture);
    overwrite(fixture->path, 16 * 4096, earlier.data + 16 * 4096, 2 * 4096);
    buffer_free(&earlier);
    struct ring_extent extent;
    assert_int_equal(read_all(recover(fixture), &extent).last, fixture->appended);
    assert_int_equal(extent.lost_chunks, 8);
}

static void damage_under_a_running_ring_costs_one_chunk(void **state)
{
    struct fixture *fixture = open_ring(state, false);
    for (int i = 0; i < 50; i++)
        append(fixture, 9000);
    settle(fixture);
    overwrite(fixture->path, RING_HEADER_SPACE + 100000, "rot", 3);
    struct ring_pin *now = pin(fixture);
    ring_pin_seal(now);
    struct ring_extent extent;
    assert_int_equal(read_all(view_of(now), &extent).count, 49);
    assert_int_equal(extent.lost_events, 3);
    ring_pin_release(now);
}

static void a_newer_format_is_refused_and_kept(void **state)
{
    struct fixture *fixture = open_ring(state, false);
    abandon(fixture);
    overwrite(fixture->path, 8, &(uint32_t){RING_FORMAT + 1}, 4);
    bool was_left;
    assert_false(ring_was_left(fixture->stem, &was_left, &err));
    assert_int_equal(err.cause, CAUSE_TOO_NEW);
    assert_false(ring_open(&(struct ring_options){.stem = fixture->stem, .size = MEGABYTE}, &fixture->ring, &err));
    assert_int_equal(err.cause, CAUSE_TOO_NEW);
    struct buffer file = {0};
    assert_ok(file_read_whole(fixture->path, 2 * MEGABYTE, &file, &err), err);
    assert_int_equal(load_u32(file.data + 8), RING_FORMAT + 1);
    buffer_free(&file);
}

static void a_closed_ring_leaves_nothing(void **state)
{
    struct fixture *fixture = open_ring(state, false);
    assert_true(ring_keep_append(fixture->ring, "names", "a", 1));
    settle(fixture);
    ring_close(fixture->ring);
    fixture->ring = NULL;
    struct string_list names = {0};
    assert_ok(folder_list(fixture->folder, &names, &err), err);
    assert_int_equal(names.count, 0);
    string_list_free(&names);
}

static void check_kept_data(struct fixture *fixture)
{
    struct ring *ring = fixture->ring;
    assert_true(ring_keep_append(ring, "p1.meta", "ab", 2));
    assert_true(ring_keep_replace(ring, "p2.meta", "old", 3));
    assert_true(ring_keep_append(ring, "gone", "bye", 3));
    assert_false(ring_keep_append(ring, "../up", "x", 1));
    settle(fixture);
    struct ring_pin *past = pin(fixture);
    assert_true(ring_keep_append(ring, "p1.meta", "cd", 2));
    assert_true(ring_keep_replace(ring, "p2.meta", "new", 3));
    ring_forget(ring, "gone");
    ring_pin_seal(past);
    assert_true(ring_keep_replace(ring, "p2.meta", "newest", 6));
    append(fixture, 1);
    settle(fixture);

    struct ring_view *view = view_of(past);
    assert_kept(view, "p1.meta", "abcd");
    assert_kept(view, "p2.meta", "new");
    assert_kept(view, "gone", "bye");
    ring_view_close(view);
    ring_pin_release(past);
}

static void kept_data_follows_pins_in_memory(void **state)
{
    check_kept_data(open_ring(state, true));
}

static void kept_data_survives_a_crash_up_to_its_last_whole_record(void **state)
{
    struct fixture *fixture = open_ring(state, false);
    check_kept_data(fixture);
    abandon(fixture);
    char *unfinished = text_format("%s.kept/p2.meta@999", fixture->stem);
    overwrite(unfinished, 0, "cut short", 9);
    free(unfinished);
    char *first = text_format("%s.kept/p1.meta@1", fixture->stem);
    overwrite(first, 2 * (16 + 2), "01234567\x03\0\0\0\0\0\0\0xyz", 19);
    free(first);
    struct ring_view *view = recover(fixture);
    assert_kept(view, "p1.meta", "abcd");
    assert_kept(view, "p2.meta", "newest");
    ring_view_close(view);
}

static void kept_data_is_bounded(void **state)
{
    struct ring *ring = open_ring(state, true)->ring;
    size_t size = RING_KEPT_LIMIT / 2 + 1;
    void *large = calloc(1, size);
    assert_true(ring_keep_append(ring, "a", large, size));
    assert_false(ring_keep_append(ring, "a", large, size));
    assert_false(ring_keep_replace(ring, "b", large, size));
    ring_forget(ring, "a");
    assert_true(ring_keep_replace(ring, "b", large, size));
    free(large);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(holds_the_newest_within_its_size_after_a_hundred_wraps),
        TEST(in_memory_it_makes_no_file),
        TEST(tiny_chunks_lie_densely),
        TEST(pins_keep_the_past_while_the_ring_wraps),
        TEST(a_pin_takes_one_more_ring_and_no_more),
        TEST(a_pin_that_cannot_spill_fails_alone),
        TEST(a_dropped_chunk_is_counted),
        TEST(recovery_finds_what_the_ring_held_at_any_fill),
        TEST(compression_spares_the_disk_and_holds_as_much),
        TEST(a_flood_is_not_compressed),
        TEST(recovery_of_a_compressed_ring_leaves_out_what_was_evicted),
        TEST(recovery_of_a_compressed_ring_keeps_what_was_pinned),
        TEST(only_routine_chunks_wait_for_their_sync),
        TEST(torn_chunks_are_skipped_and_counted),
        TEST(chunks_of_an_earlier_lap_are_not_taken_for_new_ones),
        TEST(damage_under_a_running_ring_costs_one_chunk),
        TEST(a_newer_format_is_refused_and_kept),
        TEST(a_closed_ring_leaves_nothing),
        TEST(kept_data_follows_pins_in_memory),
        TEST(kept_data_survives_a_crash_up_to_its_last_whole_record),
        TEST(kept_data_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
