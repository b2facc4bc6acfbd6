#include "base/array.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "os/file.h"
#include "snapshot/store.h"
#include "support/check.h"
#include <stdlib.h>

#define LOG_SIZE (100 * KILOBYTE)
#define ROOM_FOR(count) ((count) * (LOG_SIZE + 4 * KILOBYTE))
#define NOON (INT64_C(1767355200) * SECOND) /* 2026-01-02 */

struct fixture {
    void *folder;
    struct settings settings;
    struct store *store;
    int64_t time;
};

static struct error err;

static void ignore_line(void *context, enum log_level level, const char *line)
{
    (void)context, (void)level, (void)line;
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = calloc(1, sizeof *fixture);
    if (!fixture || scratch_folder_create(&fixture->folder) != 0)
        return -1;
    fixture->settings.agent.dir = fixture->folder;
    fixture->settings.snapshots.max_total = GIGABYTE;
    fixture->time = NOON;
    return store_open(&fixture->settings, &fixture->store, &err) ? 0 : -1;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    store_close(fixture->store);
    int status = scratch_folder_remove(&fixture->folder);
    free(fixture);
    return status;
}

static void restart(struct fixture *fixture)
{
    store_close(fixture->store);
    assert_ok(store_open(&fixture->settings, &fixture->store, &err), err);
}

static char *begin(struct fixture *fixture)
{
    static const uint8_t zeros[LOG_SIZE];
    char *unfinished = store_begin(fixture->store, LOG_SIZE, &err);
    assert_ok(unfinished, err);
    char *log = path_join(unfinished, "kernel.dat");
    assert_ok(file_write_whole(log, zeros, sizeof zeros, &err), err);
    free(log);
    return unfinished;
}

static char *commit(struct fixture *fixture, struct snapshot_summary summary)
{
    char *unfinished = begin(fixture);
    char *path = store_commit(fixture->store, unfinished, &summary, &err);
    assert_false(path_exists(unfinished));
    free(unfinished);
    return path;
}

static bool save_firings(struct fixture *fixture, enum snapshot_kind kind, struct firing *firings, size_t count)
{
    firings->time = fixture->time += SECOND;
    char *path = commit(fixture, (struct snapshot_summary){.kind = kind, .firings = firings, .firing_count = count});
    bool is_saved = path != NULL;
    free(path);
    return is_saved;
}

/* Saves a snapshot for each letter: T is a test, R a recovery, and any other a rule of that name. */
static void save(struct fixture *fixture, const char *letters)
{
    for (; *letters; letters++) {
        struct firing firing = {.rule = (char[]){*letters, '\0'}};
        enum snapshot_kind kind = *letters == 'T' ? SNAPSHOT_TEST : SNAPSHOT_TRIGGER;
        assert_ok(save_firings(fixture, *letters == 'R' ? SNAPSHOT_RECOVERED : kind, &firing, 1), err);
    }
}

static bool save_worst(struct fixture *fixture, double score)
{
    return save_firings(fixture, SNAPSHOT_TRIGGER, &(struct firing){.rule = "w", .score = score, .options.worst = 2},
                        1);
}

/* Each is named by its rule and the second at which it fired: "a01 b02". */
static void assert_held(const struct fixture *fixture, const char *expected)
{
    struct string_list ids = {0};
    struct buffer names = {0};
    assert_ok(snapshot_list(fixture->folder, &ids, &err), err);
    for (size_t i = 0; i < ids.count; i++)
        buffer_printf(&names, "%s%s%.2s", i ? " " : "", ids.items[i] + 17, ids.items[i] + 13);
    assert_string_equal(buffer_text(&names), expected);
    buffer_free(&names);
    string_list_free(&ids);
}

static void the_manifest_has_the_documented_form(void **state)
{
    struct firing firing = {.time = NOON, .rule = "slow", .reason = "bad \xff byte", .uncertain = true};
    char *path = commit(*state, (struct snapshot_summary){
                                    .end = NOON + SECOND,
                                    .firings = &firing,
                                    .firing_count = 1,
                                    .coverage = {{true, true, NOON - SECOND, NOON, 7, {[LOSS_DISK] = 2}},
                                                 {true, false, NOON - MINUTE, NOON - HOUR, 0, {0}}},
                                });
    json_t *manifest = snapshot_read_manifest(path, &err);
    assert_ok(manifest, err);
    assert_string_equal(json_text_of(manifest, "id"), "20260102T120000Z-slow");
    assert_string_equal(json_text_of(manifest, "kind"), "trigger");
    assert_string_equal(json_text_of(json_array_get(json_object_get(manifest, "firings"), 0), "reason"),
                        "bad \xEF\xBF\xBD byte");
    const json_t *kernel = json_object_get(json_object_get(manifest, "sessions"), "kernel");
    assert_int_equal(json_count_of(kernel, "lost"), 2);
    assert_int_equal(json_count_of(json_object_get(kernel, "lost_by"), "disk"), 2);
    assert_string_equal(json_text_of(json_object_get(manifest, "overlap"), "first"), "2026-01-02T11:59:59.000000000Z");
    assert_int_equal(json_count_of(json_array_get(json_object_get(manifest, "files"), 0), "bytes"), LOG_SIZE);
    json_decref(manifest);
    free(path);
}

static void an_id_that_gave_way_is_not_used_again_after_a_restart(void **state)
{
    struct fixture *fixture = *state;
    fixture->settings.snapshots.max_total = ROOM_FOR(1);
    static const char *const ids[] = {"20260102T120000Z-a", "20260102T120000Z-a-2", "20260102T120000Z-a-3"};
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        struct firing firing = {.time = NOON, .rule = "a"};
        char *path = commit(fixture, (struct snapshot_summary){.firings = &firing, .firing_count = 1});
        assert_ok(path, err);
        assert_string_equal(path_name(path), ids[i]);
        free(path);
        restart(fixture);
    }
}

static void ids_are_safe_and_unique(void **state)
{
    static const char *const cases[][2] = {
        {"../../etc/x", "etc-x"},
        {"../../etc/x", "etc-x-2"},
        {"a b;$(c)\x1b[2J.", "a-b-c-2J"},
        {"\xd0\xb4\xd0\xb0", "rule"},
        {"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaabbbb", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"},
        {"etc\\x", "etc-x-3"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct firing firing = {.time = NOON, .rule = (char *)cases[i][0]};
        char *path = commit(*state, (struct snapshot_summary){.firings = &firing, .firing_count = 1});
        assert_ok(path, err);
        assert_string_equal(path_name(path) + strlen("20260102T120000Z-"), cases[i][1]);
        free(path);
    }
}

static void tests_go_first_and_then_the_noisy_rule(void **state)
{
    struct fixture *fixture = *state;
    fixture->settings.snapshots.max_total = ROOM_FOR(5);
    save(fixture, "abbTnn");
    assert_held(fixture, "a01 b02 b03 n05 n06");
    restart(fixture);
    save(fixture, "nnnn");
    assert_held(fixture, "a01 b02 b03 n09 n10");
}

static void a_rules_only_snapshot_stays_and_the_new_one_is_refused(void **state)
{
    struct fixture *fixture = *state;
    fixture->settings.snapshots.max_total = ROOM_FOR(2);
    save(fixture, "ab");
    assert_false(save_firings(fixture, SNAPSHOT_TRIGGER, &(struct firing){.rule = "c"}, 1));
    assert_int_equal(err.cause, CAUSE_NO_SPACE);
    assert_contains(err.message, "max_total");
    assert_false(save_firings(fixture, SNAPSHOT_TEST, &(struct firing){.rule = "a"}, 1));
    save(fixture, "b");
    assert_held(fixture, "a01 b05");
}

static void a_rule_that_joined_a_noisy_snapshot_keeps_it(void **state)
{
    struct fixture *fixture = *state;
    fixture->settings.snapshots.max_total = ROOM_FOR(3);
    assert_true(save_firings(fixture, SNAPSHOT_TRIGGER, (struct firing[]){{.rule = "n"}, {.rule = "rare"}}, 2));
    save(fixture, "nnnn");
    assert_held(fixture, "n01 n04 n05");
}

static void a_crash_loop_keeps_its_first_and_latest(void **state)
{
    struct fixture *fixture = *state;
    fixture->settings.snapshots.max_total = ROOM_FOR(3);
    save(fixture, "aRRRRR");
    assert_held(fixture, "a01 R02 R06");
}

static void age_does_not_follow_the_clock(void **state)
{
    struct fixture *fixture = *state;
    fixture->settings.snapshots.max_total = ROOM_FOR(2);
    save(fixture, "a");
    fixture->time -= 400 * DAY;
    restart(fixture);
    save(fixture, "aa");
    assert_held(fixture, "a02 a03");
}

static void only_the_worst_are_kept_across_restarts(void **state)
{
    struct fixture *fixture = *state;
    assert_true(save_worst(fixture, 50) && save_worst(fixture, 10) && save_worst(fixture, 30));
    assert_held(fixture, "w01 w03");
    restart(fixture);
    assert_false(save_worst(fixture, 20));
    assert_int_equal(err.cause, CAUSE_EXISTS);
    assert_true(save_worst(fixture, 90));
    assert_held(fixture, "w01 w05");
}

static void a_newer_snapshot_is_never_removed(void **state)
{
    struct fixture *fixture = *state;
    fixture->settings.snapshots.max_total = ROOM_FOR(2);
    save(fixture, "aa");
    char *path = path_join(fixture->folder, "snapshots/20260102T120001Z-a/snapshot.json");
    assert_ok(file_write_whole(path, "{\"format\": 2}", 13, &err), err);
    free(path);
    save(fixture, "a");
    restart(fixture);
    save(fixture, "aa");
    assert_held(fixture, "a01 a05");
}

static void below_the_floor_nothing_is_begun(void **state)
{
    struct fixture *fixture = *state;
    fixture->settings.snapshots.min_free = UINT64_MAX / 2;
    assert_null(store_begin(fixture->store, 1, &err));
    assert_int_equal(err.cause, CAUSE_NO_SPACE);
    assert_contains(err.message, "min_free");
}

static void a_start_removes_the_unfinished_and_the_excess(void **state)
{
    struct fixture *fixture = *state;
    save(fixture, "aaa");
    char *unfinished = begin(fixture);
    fixture->settings.snapshots.max_total = ROOM_FOR(2);
    restart(fixture);
    assert_false(path_exists(unfinished));
    free(unfinished);
    assert_held(fixture, "a02 a03");
}

static void room_that_people_make_is_noticed(void **state)
{
    struct fixture *fixture = *state;
    fixture->settings.snapshots.max_total = ROOM_FOR(2);
    save(fixture, "ab");
    char *folder = path_join(fixture->folder, SNAPSHOT_FOLDER);
    assert_ok(path_remove(folder, &err), err);
    free(folder);
    save(fixture, "cd");
    assert_held(fixture, "c03 d04");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    log_redirect(ignore_line, NULL);
    const struct CMUnitTest tests[] = {
        TEST(the_manifest_has_the_documented_form),
        TEST(ids_are_safe_and_unique),
        TEST(an_id_that_gave_way_is_not_used_again_after_a_restart),
        TEST(tests_go_first_and_then_the_noisy_rule),
        TEST(a_rules_only_snapshot_stays_and_the_new_one_is_refused),
        TEST(a_rule_that_joined_a_noisy_snapshot_keeps_it),
        TEST(a_crash_loop_keeps_its_first_and_latest),
        TEST(age_does_not_follow_the_clock),
        TEST(only_the_worst_are_kept_across_restarts),
        TEST(a_newer_snapshot_is_never_removed),
        TEST(below_the_floor_nothing_is_begun),
        TEST(a_start_removes_the_unfinished_and_the_excess),
        TEST(room_that_people_make_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
