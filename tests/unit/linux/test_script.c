/* A real worker behind streams whose progress the test decides. This program is its own worker. */
#include "support/check.h"

#include "base/array.h"
#include "base/timestamp.h"
#include "event/builder.h"
#include "lua/worker.h"
#include "os/clock.h"
#include "os/worker_process.h"
#include "script/offline_scripts.h"
#include "script/router.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE (90 * SECOND)
#define SLOWER "span{ start = 'A/Start', stop = 'A/Stop', key = 'Id' }:slower('100ms'):snapshot('slow {Id}') "
#define REPEATER "on('A/Echo'):each(function(e) note(e.Id) end) "

struct stage {
    struct settings settings;
    struct offline_scripts scripts;
    struct script *script;
    struct router *router;
    struct event_builder builder;
    int64_t origin; /* In the past, so that every deadline is due by the wall clock. */
    struct progress progress;
    int64_t barrier;
    unsigned sessions;
    bool is_finished;
    struct buffer heard;
};

#define RUN_UNTIL(stage, condition)                                                                                    \
    for (int64_t give_up = clock_now() + PATIENCE; !(condition); turn(stage))                                          \
    assert_true(clock_now() < give_up)

static void turn(struct stage *stage)
{
    script_poll(stage->script);
    uv_run(&stage->scripts.loop, UV_RUN_NOWAIT);
    uv_sleep(1);
}

static const char *on_fired(void *context, const struct firing *firing)
{
    struct stage *stage = context;
    buffer_printf(&stage->heard, "%s at %d%s;", firing->reason, (int)((firing->time - stage->origin) / MILLISECOND),
                  firing->uncertain ? "?" : "");
    return NULL;
}

static void on_noted(void *context, const struct script_source *script, const char *text)
{
    (void)script;
    buffer_printf(&((struct stage *)context)->heard, "%s;", text);
}

static struct progress tell_progress(void *context, unsigned sessions)
{
    ((struct stage *)context)->sessions = sessions;
    return ((struct stage *)context)->progress;
}

static void on_barrier(void *context, unsigned sessions, int64_t time)
{
    (void)sessions;
    ((struct stage *)context)->barrier = time;
}

static void on_finished(void *context)
{
    ((struct stage *)context)->is_finished = true;
}

static struct stage *open_stage(void **state, const char *text)
{
    struct error err;
    struct stage *stage = *state = calloc(1, sizeof *stage);
    assert_ok(settings_load(&(struct settings_input){0}, &stage->settings, &err), err);
    stage->settings.triggers.max_wait = HOUR;
    stage->scripts.host = (struct script_host){.settings = &stage->settings,
                                               .context = stage,
                                               .fired = on_fired,
                                               .noted = on_noted,
                                               .progress = tell_progress,
                                               .barrier = on_barrier};
    struct script_source source = {SCRIPT_INLINE, "-e", "inline", (char *)text};
    assert_ok(offline_scripts_load(&stage->scripts, &(struct script_sources){&source, 1, 1}, &err), err);
    stage->script = stage->scripts.items[0];
    stage->router = router_create(NULL);
    stage->origin = stage->progress.proven = stage->progress.likely = clock_now() - MINUTE;
    script_begin(stage->script, stage->origin);
    assert_true(router_set_scripts(stage->router, &stage->script, 1));
    return stage;
}

static int close_stage(void **state)
{
    struct stage *stage = *state;
    router_free(stage->router);
    offline_scripts_close(&stage->scripts);
    builder_free(&stage->builder);
    buffer_free(&stage->heard);
    settings_free(&stage->settings);
    free(stage);
    return 0;
}

static int64_t at(const struct stage *stage, int milliseconds)
{
    return stage->origin + milliseconds * MILLISECOND;
}

static void offer(struct stage *stage, int milliseconds, const char *name, int id)
{
    builder_begin(&stage->builder, "A", name);
    builder_int(&stage->builder, "Id", id);
    router_publish(stage->router, builder_finish(&stage->builder, at(stage, milliseconds), NULL));
}

/* Returns when the worker has done all that this progress allows. */
static void advance(struct stage *stage, int proven, int likely)
{
    stage->progress = (struct progress){.proven = at(stage, proven), .likely = at(stage, likely)};
    for (int round = 0; round < 2; round++) {
        script_poll(stage->script);
        RUN_UNTIL(stage, script_is_idle(stage->script));
    }
}

static void assert_heard(struct stage *stage, const char *text)
{
    assert_string_equal(buffer_text(&stage->heard), text);
    buffer_clear(&stage->heard);
}

static void streams_are_merged_by_time_as_far_as_is_likely(void **state)
{
    struct stage *stage = open_stage(state, REPEATER);
    const int times[] = {10, 40, 70, 20, 50, 30, 60};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        offer(stage, times[i], "Echo", times[i]);
    advance(stage, 0, 50);
    assert_heard(stage, "10;20;30;40;50;");
    offer(stage, 15, "Echo", 15);
    advance(stage, 0, 99);
    assert_heard(stage, "15;60;70;");
    assert_int_equal(stage->sessions, SESSION_BIT(SESSION_USER));
    assert_int_equal(stage->barrier, 0);
}

static void a_stop_that_was_still_in_a_buffer_fires_nothing(void **state)
{
    struct stage *stage = open_stage(state, SLOWER REPEATER);
    offer(stage, 10, "Start", 1);
    offer(stage, 20, "Start", 2);
    offer(stage, 500, "Echo", 500);
    advance(stage, 20, 1000);
    assert_heard(stage, "");
    assert_int_equal(stage->barrier, at(stage, 110));

    offer(stage, 30, "Stop", 1);
    advance(stage, 119, 1000);
    assert_heard(stage, "");
    assert_int_equal(stage->barrier, at(stage, 120));
    advance(stage, 120, 1000);
    assert_heard(stage, "slow 2 at 120;500;");
}

static void spans_that_stop_in_time_ask_for_no_barrier(void **state)
{
    struct stage *stage = open_stage(state, SLOWER);
    offer(stage, 10, "Start", 1);
    advance(stage, 0, 50);
    offer(stage, 60, "Stop", 1);
    advance(stage, 0, 1000);
    assert_heard(stage, "");
    assert_int_equal(stage->barrier, 0);
}

static void a_span_that_comes_late_is_judged_by_its_own_times(void **state)
{
    struct stage *stage = open_stage(state, SLOWER REPEATER);
    offer(stage, 900, "Echo", 900);
    advance(stage, 0, 1000);
    offer(stage, 10, "Start", 1);
    offer(stage, 20, "Start", 2);
    advance(stage, 0, 1000);
    offer(stage, 110, "Stop", 1);
    offer(stage, 121, "Stop", 2);
    advance(stage, 1000, 1000);
    assert_heard(stage, "900;slow 2 at 120;");
}

static void late_events_count_in_their_own_window(void **state)
{
    struct stage *stage = open_stage(state, "on('A/E'):count(3, '100ms'):snapshot('burst')");
    offer(stage, 500, "E", 0);
    offer(stage, 550, "E", 0);
    advance(stage, 0, 1000);
    offer(stage, 440, "E", 0);
    advance(stage, 0, 1000);
    assert_heard(stage, "");
    offer(stage, 450, "E", 0);
    advance(stage, 0, 1000);
    assert_heard(stage, "burst at 550;");
}

static void without_proof_a_deadline_passes_as_uncertain(void **state)
{
    struct stage *stage = open_stage(state, SLOWER);
    offer(stage, 10, "Start", 1);
    advance(stage, 10, 1000);
    stage->settings.triggers.max_wait = 20 * MILLISECOND;
    RUN_UNTIL(stage, stage->heard.size);
    assert_heard(stage, "slow 1 at 110?;");
}

static void an_abandoned_wait_does_not_count_against_the_next(void **state)
{
    struct stage *stage = open_stage(state, SLOWER);
    stage->settings.triggers.max_wait = 3 * SECOND;
    offer(stage, 10, "Start", 1);
    advance(stage, 10, 1000);
    offer(stage, 20, "Stop", 1);
    advance(stage, 20, 1000);
    int64_t first_wait_over = clock_now() + stage->settings.triggers.max_wait;
    RUN_UNTIL(stage, clock_now() > first_wait_over);
    offer(stage, 2000, "Start", 2);
    advance(stage, 20, 3000);
    assert_heard(stage, "");
    assert_int_equal(stage->barrier, at(stage, 2100));
}

static void a_short_timer_needs_no_proof(void **state)
{
    struct stage *stage = open_stage(state, REPEATER "every('400ms'):snapshot('tick')");
    advance(stage, 0, 1000);
    assert_heard(stage, "tick at 400;tick at 800;");
    assert_int_equal(stage->barrier, 0);
}

static void finishing_waits_for_proof_and_runs_nothing_later(void **state)
{
    struct stage *stage = open_stage(state, REPEATER);
    script_finish(stage->script, at(stage, 100), on_finished, stage);
    advance(stage, 0, 1000);
    assert_false(stage->is_finished);
    assert_int_equal(stage->barrier, at(stage, 100));
    offer(stage, 100, "Echo", 100);
    offer(stage, 101, "Echo", 101);
    advance(stage, 1000, 1000);
    RUN_UNTIL(stage, stage->is_finished);
    assert_heard(stage, "100;");
}

static void a_worker_that_does_not_answer_is_killed_and_replaced(void **state)
{
    struct stage *stage = open_stage(state, REPEATER);
    advance(stage, 0, 0);
    uint32_t first = script_worker_pid(stage->script);
    assert_int_equal(kill((pid_t)first, SIGSTOP), 0);
    offer(stage, 10, "Echo", 10);
    stage->progress.likely = at(stage, 1000);
    script_poll(stage->script);
    stage->settings.triggers.timeout = MILLISECOND;
    RUN_UNTIL(stage, script_worker_pid(stage->script) && script_worker_pid(stage->script) != first);
    struct string_list problems = {0};
    script_status(stage->script, NULL, &problems);
    assert_contains(problems.items[0], "did not answer");
    string_list_free(&problems);
    assert_int_equal(event_queue_dropped(script_queue(stage->script)), 1);
    offer(stage, 20, "Echo", 20);
    advance(stage, 1000, 1000);
    assert_heard(stage, "20;");
}

static int try_the_outside(void)
{
    if (!worker_confine(64 * MEGABYTE, NULL))
        return 1;
    if (open("/dev/null", O_RDONLY) >= 0 || errno != EPERM)
        return 2;
    if (socket(AF_UNIX, SOCK_STREAM, 0) >= 0 || errno != EPERM)
        return 3;
    if (kill(getpid(), 0) == 0 || dup(STDIN_FILENO) >= 0)
        return 4;
    return fork() < 0 ? 0 : 5;
}

static void a_confined_process_reaches_no_file_socket_or_process(void **state)
{
    (void)state;
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(try_the_outside());
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], WORKER_SUBCOMMAND) == 0)
        worker_serve();
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_confined_process_reaches_no_file_socket_or_process),
        cmocka_unit_test_teardown(streams_are_merged_by_time_as_far_as_is_likely, close_stage),
        cmocka_unit_test_teardown(a_stop_that_was_still_in_a_buffer_fires_nothing, close_stage),
        cmocka_unit_test_teardown(spans_that_stop_in_time_ask_for_no_barrier, close_stage),
        cmocka_unit_test_teardown(a_span_that_comes_late_is_judged_by_its_own_times, close_stage),
        cmocka_unit_test_teardown(late_events_count_in_their_own_window, close_stage),
        cmocka_unit_test_teardown(without_proof_a_deadline_passes_as_uncertain, close_stage),
        cmocka_unit_test_teardown(an_abandoned_wait_does_not_count_against_the_next, close_stage),
        cmocka_unit_test_teardown(a_short_timer_needs_no_proof, close_stage),
        cmocka_unit_test_teardown(finishing_waits_for_proof_and_runs_nothing_later, close_stage),
        cmocka_unit_test_teardown(a_worker_that_does_not_answer_is_killed_and_replaced, close_stage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
