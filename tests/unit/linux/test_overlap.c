#include "session/eventpipe/overlap.h"
#include "support/check.h"

#define THREADS 3
#define EVENTS 60

struct story {
    uint64_t seed;
    bool payloads_differ;
    uint64_t times[THREADS][EVENTS];
    uint64_t old_delay, new_delay; /* Which session the runtime writes to first. */
    uint64_t new_starts, old_ends;
};

static void invent(struct story *story)
{
    for (size_t thread = 0; thread < THREADS; thread++)
        for (uint64_t i = 0, time = 1000; i < EVENTS; i++)
            story->times[thread][i] = time += 300 + seeded_next(&story->seed) % 400;
    story->old_delay = seeded_next(&story->seed) % 2 * 100;
    story->new_delay = 100 - story->old_delay;
    story->new_starts = 2000 + seeded_next(&story->seed) % 10000;
    /* Alike events can be told apart only if the overlap holds one whole. */
    story->old_ends = story->new_starts + seeded_next(&story->seed) % 10000 + (story->payloads_differ ? 200 : 2000);
}

static void assert_each_event_is_kept_once(const struct story *story)
{
    static const struct schema type = {.name = "Tick"};
    struct overlap overlap = {0};
    size_t kept[THREADS] = {0};
    for (int is_new = 0; is_new < 2; is_new++)
        for (uint64_t i = 0; i < EVENTS; i++)
            for (size_t thread = 0; thread < THREADS; thread++) {
                uint64_t ticks = story->times[thread][i] + (is_new ? story->new_delay : story->old_delay);
                struct nettrace_record record = {.capture_thread = thread,
                                                 .ticks = ticks,
                                                 .payload = (const uint8_t *)&i,
                                                 .payload_size = story->payloads_differ ? sizeof i : 0};
                if (!is_new && ticks < story->old_ends) {
                    overlap_remember(&overlap, &type, &record);
                    kept[thread]++;
                } else if (is_new && ticks >= story->new_starts && !overlap_has_seen(&overlap, &type, &record)) {
                    assert_int_equal(i, kept[thread]++);
                }
            }
    for (size_t thread = 0; thread < THREADS; thread++)
        assert_int_equal(kept[thread], EVENTS);
    overlap_free(&overlap);
}

static void no_event_is_missed_or_doubled(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 2000; seed++) {
        struct story story = {.seed = seed, .payloads_differ = seed % 2};
        invent(&story);
        assert_each_event_is_kept_once(&story);
    }
}

/* The old session got the payloads in `old`, a millisecond apart; the new one begins with the last of them, later. */
static bool is_taken_for_a_twin(const char *old, uint64_t asked_at, uint64_t distance)
{
    static const struct schema type = {.name = "Tick"};
    struct overlap overlap = {.first_ticks = asked_at * MILLISECOND};
    struct nettrace_record record = {.payload_size = 1};
    for (; *old; old++) {
        record.payload = (const uint8_t *)old;
        record.ticks += MILLISECOND;
        overlap_remember(&overlap, &type, &record);
    }
    record.ticks += distance * MILLISECOND;
    bool is_twin = overlap_has_seen(&overlap, &type, &record);
    overlap_free(&overlap);
    return is_twin;
}

static void a_preempted_twin_is_told_from_a_heartbeat(void **state)
{
    (void)state;
    assert_true(is_taken_for_a_twin("a", 0, 40));
    assert_true(is_taken_for_a_twin("ab", 10, 40));
    assert_false(is_taken_for_a_twin("a", 10, 40));
    assert_false(is_taken_for_a_twin("aa", 0, 40));
    assert_false(is_taken_for_a_twin("ab", 10, 400));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_event_is_missed_or_doubled),
        cmocka_unit_test(a_preempted_twin_is_told_from_a_heartbeat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
