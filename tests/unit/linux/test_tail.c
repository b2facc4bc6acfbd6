/* Real files, with the probe's rounds driven by hand so that each step falls between two of them. */
#include "support/check.h"

#include "base/text.h"
#include "os/file.h"
#include "source/line_splitter.h"
#include "source/probes.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static struct {
    char *home;
    struct publisher publisher;
    struct probe *probe;
    struct buffer lines, scratch;
    struct string_list problems;
    bool allows_nothing;
} bench;

static void take_line(void *context, const struct event *event)
{
    (void)context;
    struct value value;
    assert_true(event_field(event, "line", &bench.scratch, &value));
    buffer_append(&bench.lines, value.text.data, value.text.size);
    buffer_append_text(&bench.lines, event_field(event, "cut", &bench.scratch, &value) ? "+" : "|");
}

static void allow_logs(void *context, struct read_policy *policy)
{
    (void)context;
    if (!bench.allows_nothing)
        string_list_add(&policy->allowed, "*.*");
}

/* The lines of one round, each followed by | or, when cut, by +. */
static const char *round_of_lines(void)
{
    struct string_list notes = {0};
    buffer_clear(&bench.lines);
    string_list_free(&bench.problems);
    bench.probe->prepare(bench.probe);
    bench.probe->collect(bench.probe);
    bench.probe->deliver(bench.probe, &bench.problems, &notes);
    string_list_free(&notes);
    return buffer_text(&bench.lines);
}

static void follow(const char *glob)
{
    bench.publisher.host = (struct sources_host){.publish = take_line, .add_read_policy = allow_logs};
    bench.probe = tail_probe(&bench.publisher, glob);
    assert_string_equal(round_of_lines(), "");
}

static void append_bytes(const char *path, const char *bytes, size_t size)
{
    FILE *file = fopen(path, "ab");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}
#define append(path, literal) append_bytes(path, literal, sizeof(literal) - 1)

static int enter_folder(void **state)
{
    bench.home = getcwd(NULL, 0);
    return scratch_folder_create(state) || chdir(*state);
}

static int leave_folder(void **state)
{
    bench.probe->free(bench.probe);
    builder_free(&bench.publisher.builder);
    buffer_free(&bench.lines);
    buffer_free(&bench.scratch);
    string_list_free(&bench.problems);
    int status = chdir(bench.home);
    free(bench.home);
    return status || scratch_folder_remove(state);
}

static void only_new_and_whole_lines_are_published(void **state)
{
    (void)state;
    append("app.log", "old\n");
    follow("app.log");
    append("app.log", "one\r\n\ntw");
    assert_string_equal(round_of_lines(), "one||");
    append("app.log", "o \xE2\x82");
    assert_string_equal(round_of_lines(), "");
    append("app.log", "\xAC \xFF\n");
    assert_string_equal(round_of_lines(), "two \u20AC \uFFFD|");
}

static void a_renamed_file_is_finished_before_its_successor(void **state)
{
    (void)state;
    append("app.log", "old\n");
    follow("app.log");
    append("app.log", "last\n");
    assert_int_equal(rename("app.log", "app.log.1"), 0);
    append("app.log", "old\nfirst\n");
    assert_string_equal(round_of_lines(), "last|old|first|");
    append("app.log.1", "late\n");
    assert_string_equal(round_of_lines(), "late|");
}

static void a_rotated_name_that_the_glob_matches_is_not_read_again(void **state)
{
    (void)state;
    append("app.log", "old\n");
    follow("app.log*");
    assert_int_equal(rename("app.log", "app.log.1"), 0);
    append("app.log", "new\n");
    append("app.log.2.gz", "\x1F\x8B\x08 packed\n");
    assert_string_equal(round_of_lines(), "new|");

    append("app.log.copy", "new\n");
    assert_int_equal(truncate("app.log", 0), 0);
    append("app.log", "after the copy\n");
    assert_string_equal(round_of_lines(), "after the copy|");
}

static void truncation_is_seen_even_when_the_file_has_grown_again(void **state)
{
    (void)state;
    append("app.log", "an old line\n");
    follow("app.log");
    assert_int_equal(truncate("app.log", 0), 0);
    append("app.log", "short\n");
    assert_string_equal(round_of_lines(), "short|");
    assert_int_equal(truncate("app.log", 0), 0);
    append("app.log", "longer than before\n");
    assert_string_equal(round_of_lines(), "longer than before|");
    assert_int_equal(truncate("app.log", 0) || truncate("app.log", 19), 0);
    append("app.log", "after a hole\n");
    assert_string_equal(round_of_lines(), "after a hole|");
}

static void files_and_folders_that_come_later_are_read_from_their_start(void **state)
{
    (void)state;
    follow("site-*/logs/*.log");
    assert_true(folder_create("site-1/logs/folder.log", NULL));
    assert_int_equal(mkfifo("site-1/logs/pipe.log", 0600), 0);
    append("site-1/logs/a.log", "a\n");
    append("site-1/logs/a.txt", "not this\n");
    append("site-2", "nor this\n");
    assert_string_equal(round_of_lines(), "a|");
    assert_int_equal(bench.problems.count, 0);
}

static void more_files_than_are_kept_open_are_all_followed(void **state)
{
    (void)state;
    char name[16];
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < 100; i++) {
            (void)snprintf(name, sizeof name, "%d.log", i);
            append(name, "line\n");
        }
        if (!pass)
            follow("*.log");
    }
    assert_int_equal(strlen(round_of_lines()), 100 * strlen("line|"));
}

static void utf16_is_read_in_either_order_and_across_rounds(void **state)
{
    (void)state;
    append("le.log", "\xFF\xFEo\0\n\0");
    follow("*.log");
    append("le.log", "\x0A\x01\x3D\xD8\x00");
    assert_string_equal(round_of_lines(), "");
    append("le.log", "\xDE\r\0\n\0");
    assert_string_equal(round_of_lines(), "\u010A\U0001F600|");
    append("be.log", "\xFE");
    assert_string_equal(round_of_lines(), "");
    append("be.log", "\xFF\0h\0i\0\n");
    assert_string_equal(round_of_lines(), "hi|");
    append("marked.log", "\xEF\xBB\xBFplain\n");
    assert_string_equal(round_of_lines(), "plain|");
}

static void a_very_long_line_comes_in_pieces_of_whole_characters(void **state)
{
    (void)state;
    follow("app.log");
    struct buffer line = {0};
    for (int i = 0; i < LINE_PIECE_SIZE / 2; i++)
        buffer_append_text(&line, "\u20AC");
    buffer_append_text(&line, "END\n");
    append_bytes("app.log", (const char *)line.data, line.size);
    const char *lines = round_of_lines();
    assert_int_equal(strlen(lines), line.size + 1);
    assert_int_equal(strcspn(lines, "+"), LINE_PIECE_SIZE + 1);
    assert_true(text_ends_with(lines, "\u20ACEND|"));
    buffer_free(&line);
}

static void a_link_to_a_forbidden_file_gives_no_lines(void **state)
{
    (void)state;
    follow("*.log");
    append("secret", "password\n");
    assert_int_equal(symlink("secret", "innocent.log"), 0);
    assert_string_equal(round_of_lines(), "");
    assert_int_equal(bench.problems.count, 1);
    assert_contains(bench.problems.items[0], "/secret; add that path to triggers.allow_read");
}

static void a_file_is_allowed_once(void **state)
{
    (void)state;
    append("a.log", "old\n");
    follow("*.log");
    bench.allows_nothing = true;
    append("a.log", "new\n");
    assert_string_equal(round_of_lines(), "new|");
    bench.allows_nothing = false;
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_folder, leave_folder)
    const struct CMUnitTest tests[] = {
        TEST(only_new_and_whole_lines_are_published),
        TEST(a_renamed_file_is_finished_before_its_successor),
        TEST(a_rotated_name_that_the_glob_matches_is_not_read_again),
        TEST(truncation_is_seen_even_when_the_file_has_grown_again),
        TEST(files_and_folders_that_come_later_are_read_from_their_start),
        TEST(more_files_than_are_kept_open_are_all_followed),
        TEST(utf16_is_read_in_either_order_and_across_rounds),
        TEST(a_very_long_line_comes_in_pieces_of_whole_characters),
        TEST(a_link_to_a_forbidden_file_gives_no_lines),
        TEST(a_file_is_allowed_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
