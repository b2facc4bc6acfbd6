#include "base/array.h"
#include "base/json.h"
#include "os/boot.h"
#include "os/clock.h"
#include "os/file.h"
#include "snapshot/rule_limits.h"
#include "support/check.h"
#include <stdio.h>
#include <stdlib.h>

static const struct rule_options one_a_year = {.max = {1, 365 * DAY}};
static struct error err;

static enum limit_verdict admit(struct rule_limits *limits, const char *rule, int64_t time, struct rule_options options)
{
    return rule_limits_admit(limits, &(struct firing){.time = time, .rule = (char *)rule, .options = options});
}

static void verdicts_agree_with_a_count_over_the_whole_history(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        uint64_t random = seed;
        struct rule_options options = {.cooldown = (int64_t)(seeded_next(&random) % 4) * SECOND,
                                       .max = {(uint32_t)(seeded_next(&random) % 5), 30 * SECOND}};
        struct rule_limits *limits = rule_limits_create();
        int64_t allowed[300], now = DAY;
        size_t count = 0;
        for (size_t step = 0; step < COUNT_OF(allowed); step++) {
            now += (int64_t)(seeded_next(&random) % 6) * SECOND;
            uint32_t in_window = 0;
            for (size_t i = 0; i < count; i++)
                in_window += now - allowed[i] < options.max.window;
            enum limit_verdict expected =
                options.max.count && in_window >= options.max.count ? LIMIT_MAX : LIMIT_ALLOWED;
            if (count && now - allowed[count - 1] < options.cooldown)
                expected = LIMIT_COOLDOWN;
            assert_int_equal(admit(limits, "rule", now, options), expected);
            if (expected == LIMIT_ALLOWED)
                allowed[count++] = now;
        }
        rule_limits_free(limits);
    }
}

static void rules_are_apart_and_a_refund_gives_the_turn_back(void **state)
{
    (void)state;
    struct rule_limits *limits = rule_limits_create();
    assert_int_equal(admit(limits, "a", DAY, one_a_year), LIMIT_ALLOWED);
    assert_int_equal(admit(limits, "b", DAY, one_a_year), LIMIT_ALLOWED);
    assert_int_equal(admit(limits, "a", DAY - 1, one_a_year), LIMIT_MAX);
    assert_int_equal(admit(limits, "a", DAY, (struct rule_options){.worst = 3, .max = one_a_year.max}), LIMIT_ALLOWED);
    rule_limits_refund(limits, &(struct firing){.time = DAY, .rule = "a"});
    assert_int_equal(admit(limits, "a", DAY + 1, one_a_year), LIMIT_ALLOWED);
    assert_int_equal(admit(limits, "b", DAY + 1, one_a_year), LIMIT_MAX);
    rule_limits_free(limits);
}

static const struct rule_options usual = {.after = 5 * SECOND, .cooldown = 5 * MINUTE, .max = {10, DAY}};

static enum limit_verdict admit_for(struct rule_limits *limits, const char *process, uint32_t topic, int64_t time)
{
    struct firing firing = {.time = time, .rule = "a", .topic = topic, .options = usual};
    snprintf(firing.subject.name, sizeof firing.subject.name, "%s", process);
    return rule_limits_admit(limits, &firing);
}

static void cooldown_is_for_each_process_name_and_max_for_the_rule(void **state)
{
    (void)state;
    struct rule_limits *limits = rule_limits_create();
    for (char name[] = "a"; name[0] < 'a' + 10; name[0]++) {
        assert_int_equal(admit_for(limits, name, 0, DAY), LIMIT_ALLOWED);
        assert_int_equal(admit_for(limits, name, 0, DAY + MINUTE), LIMIT_COOLDOWN);
    }
    assert_int_equal(admit_for(limits, "another", 0, DAY + MINUTE), LIMIT_MAX);
    rule_limits_free(limits);
}

static void long_polls_leave_other_topics_their_turns(void **state)
{
    (void)state;
    for (uint32_t polls = 1; polls <= 8; polls++) {
        struct rule_limits *limits = rule_limits_create();
        int64_t now = DAY;
        int saved = 0;
        for (; now < DAY + 10 * HOUR; now += 30 * SECOND)
            saved += admit_for(limits, "shop", 1 + (uint32_t)(now / (30 * SECOND)) % polls, now) == LIMIT_ALLOWED;
        assert_in_range(saved, 10, polls == 1 ? 10 : 30);
        assert_int_equal(admit_for(limits, "shop", 99, now), LIMIT_ALLOWED);
        assert_int_equal(admit_for(limits, "shop", 99, now + SECOND), LIMIT_COOLDOWN);
        if (polls <= 2)
            assert_int_equal(admit_for(limits, "shop", 99, now + HOUR), LIMIT_ALLOWED);
        rule_limits_free(limits);
    }
}

static void an_outage_of_every_topic_is_one_snapshot_a_cooldown(void **state)
{
    (void)state;
    struct rule_limits *limits = rule_limits_create();
    for (uint32_t round = 0; round <= 10; round++) {
        int saved = 0;
        for (uint32_t i = 1; i < 100; i++)
            saved += admit_for(limits, "shop", 100 * round + i, DAY + round * HOUR + i * MILLISECOND) == LIMIT_ALLOWED;
        assert_int_equal(saved, round < 9 ? 4 : round == 9);
    }
    rule_limits_free(limits);
}

static struct rule_limits *load_text(const char *folder, const char *text)
{
    char *path = path_join(folder, "limits.json");
    struct rule_limits *limits = rule_limits_create();
    assert_ok(file_write_whole(path, text, strlen(text), &err) && rule_limits_load(limits, path, &err), err);
    free(path);
    return limits;
}

static void processes_and_topics_are_saved(void **state)
{
    struct rule_limits *limits = rule_limits_create();
    struct buffer text = {0};
    assert_int_equal(admit_for(limits, "shop", 1, clock_now()), LIMIT_ALLOWED);
    rule_limits_encode(limits, &text);
    rule_limits_free(limits);
    limits = load_text(*state, buffer_text(&text));
    assert_int_equal(admit_for(limits, "shop", 1, clock_now()), LIMIT_COOLDOWN);
    assert_int_equal(admit_for(limits, "shop", 3, clock_now()), LIMIT_ALLOWED);
    assert_int_equal(admit_for(limits, "till", 1, clock_now()), LIMIT_ALLOWED);
    rule_limits_free(limits);
    buffer_free(&text);
}

static void a_saved_firing_of_no_known_process_holds_back_every_process(void **state)
{
    char text[256];
    snprintf(text, sizeof text,
             "{\"format\":1,\"boot\":\"%s\",\"uptime\":-1,\"wall\":%lld,"
             "\"rules\":[{\"name\":\"a\",\"horizon\":86400000000000,\"ages\":[9,8,7,6,5,4,3,2,1]}]}",
             boot_id().text, (long long)clock_wall());
    struct rule_limits *limits = load_text(*state, text);
    assert_int_equal(admit_for(limits, "shop", 1, clock_now()), LIMIT_COOLDOWN);
    assert_int_equal(admit_for(limits, "shop", 1, clock_now() + HOUR), LIMIT_ALLOWED);
    assert_int_equal(admit_for(limits, "till", 3, clock_now() + HOUR), LIMIT_MAX);
    rule_limits_free(limits);
}

static void endless_names_are_bounded_and_expire(void **state)
{
    (void)state;
    struct rule_limits *limits = rule_limits_create();
    char name[16];
    int allowed = 0;
    for (int i = 0; i < 4200; i++) {
        snprintf(name, sizeof name, "r%d", i);
        allowed += admit(limits, name, DAY, one_a_year) == LIMIT_ALLOWED;
    }
    assert_int_equal(allowed, 4096);
    assert_int_equal(admit(limits, "later", 400 * DAY, one_a_year), LIMIT_ALLOWED);
    rule_limits_free(limits);
}

/* Saves a rule's one turn, makes it look as if the wall clock then moved and the machine perhaps restarted, and asks
 * a new agent for another turn. */
static enum limit_verdict after_restart(const char *folder, int64_t clock_step, bool rebooted, int64_t later)
{
    struct rule_limits *limits = rule_limits_create();
    assert_int_equal(admit(limits, "a", clock_now(), one_a_year), LIMIT_ALLOWED);
    struct buffer text = {0};
    rule_limits_encode(limits, &text);
    rule_limits_free(limits);
    json_t *saved = json_loads(buffer_text(&text), 0, NULL);
    buffer_free(&text);
    json_object_set_new(saved, "wall", json_integer(json_count_of(saved, "wall") - clock_step));
    if (rebooted)
        json_object_set_new(saved, "boot", json_string("another"));
    char *path = path_join(folder, "limits.json"), *changed = json_dumps(saved, 0);
    assert_ok(file_write_whole(path, changed, strlen(changed), &err), err);
    free(changed);
    json_decref(saved);

    limits = rule_limits_create();
    assert_ok(rule_limits_load(limits, path, &err), err);
    free(path);
    enum limit_verdict verdict = admit(limits, "a", clock_now() + later, one_a_year);
    rule_limits_free(limits);
    return verdict;
}

static void limits_survive_restarts_and_changes_of_the_clock(void **state)
{
    assert_int_equal(after_restart(*state, 0, false, 0), LIMIT_MAX);
    assert_int_equal(after_restart(*state, -900 * DAY, false, 0), LIMIT_MAX);
    assert_int_equal(after_restart(*state, -900 * DAY, false, 366 * DAY), LIMIT_ALLOWED);
    assert_int_equal(after_restart(*state, -900 * DAY, true, 366 * DAY), LIMIT_ALLOWED);
    assert_int_equal(after_restart(*state, 366 * DAY, true, 0), LIMIT_ALLOWED);
    /* Without a boot id a step forward looks like time passing. */
    assert_int_equal(after_restart(*state, 900 * DAY, false, 0), boot_id().text[0] ? LIMIT_MAX : LIMIT_ALLOWED);
}

static void a_bad_file_changes_nothing(void **state)
{
    static const struct {
        const char *text;
        enum cause cause;
    } cases[] = {
        {"", CAUSE_DAMAGED},
        {"[]", CAUSE_DAMAGED},
        {"{\"format\":1,\"rules\":[{\"name\":\"a\",\"horizon\":1,\"ages\":[-1]}]}", CAUSE_DAMAGED},
        {"{\"format\":2}", CAUSE_TOO_NEW},
    };
    char *path = path_join(*state, "limits.json");
    struct rule_limits *limits = rule_limits_create();
    assert_ok(rule_limits_load(limits, path, &err), err);
    assert_int_equal(admit(limits, "a", DAY, one_a_year), LIMIT_ALLOWED);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(file_write_whole(path, cases[i].text, strlen(cases[i].text), &err), err);
        assert_false(rule_limits_load(limits, path, &err));
        assert_int_equal(err.cause, cases[i].cause);
        assert_contains(err.message, "limits.json");
        assert_int_equal(admit(limits, "a", DAY, one_a_year), LIMIT_MAX);
    }
    rule_limits_free(limits);
    free(path);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, scratch_folder_create, scratch_folder_remove)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(verdicts_agree_with_a_count_over_the_whole_history),
        TEST(rules_are_apart_and_a_refund_gives_the_turn_back),
        TEST(cooldown_is_for_each_process_name_and_max_for_the_rule),
        TEST(long_polls_leave_other_topics_their_turns),
        TEST(an_outage_of_every_topic_is_one_snapshot_a_cooldown),
        TEST(processes_and_topics_are_saved),
        TEST(a_saved_firing_of_no_known_process_holds_back_every_process),
        TEST(endless_names_are_bounded_and_expire),
        TEST(limits_survive_restarts_and_changes_of_the_clock),
        TEST(a_bad_file_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
