#include "base/array.h"
#include "base/units.h"
#include "session/tracefs/disk_requests.h"
#include "support/check.h"

enum runner { STRANGER = OWNER_OTHER, AGENT = OWNER_AGENT, TARGET = OWNER_TARGET, JOURNAL, FLUSHER };

struct step {
    uint64_t milliseconds;
    enum request_step step;
    uint64_t sector;
    uint32_t sectors;
    enum runner runner;
    enum request_owner expected;
};

static void play(const struct step *steps, size_t count)
{
    struct disk_requests disks = {0};
    for (size_t i = 0; i < count; i++) {
        const struct step *step = &steps[i];
        struct request_event event = {
            .step = step->step,
            .time = step->milliseconds * MILLISECOND,
            .sector = step->sector,
            .sectors = step->sectors,
            .running = step->runner >= JOURNAL ? OWNER_OTHER : (enum request_owner)step->runner,
            .is_by_kernel = step->runner >= JOURNAL,
            .is_sync = step->runner != FLUSHER,
        };
        if (disk_requests_attribute(&disks, &event) != step->expected)
            fail_msg("step %zu has the wrong owner", i + 1);
    }
    disk_requests_clear(&disks);
}

static void a_request_stays_with_whoever_queued_it(void **state)
{
    (void)state;
    static const struct step steps[] = {
        {1, REQUEST_INSERT, 100, 8, TARGET, OWNER_TARGET},  {1, REQUEST_INSERT, 200, 8, STRANGER, OWNER_OTHER},
        {2, REQUEST_ISSUE, 100, 8, STRANGER, OWNER_TARGET}, {2, REQUEST_ISSUE, 200, 8, AGENT, OWNER_OTHER},
        {3, REQUEST_REQUEUE, 100, 8, AGENT, OWNER_TARGET},  {4, REQUEST_ISSUE, 100, 8, STRANGER, OWNER_TARGET},
        {5, REQUEST_COMPLETE, 200, 8, TARGET, OWNER_OTHER}, {5, REQUEST_COMPLETE, 100, 8, AGENT, OWNER_TARGET},
        {6, REQUEST_ISSUE, 100, 8, STRANGER, OWNER_OTHER},  {7, REQUEST_COMPLETE, 100, 8, TARGET, OWNER_OTHER},
    };
    play(steps, COUNT_OF(steps));
}

static void a_merged_request_keeps_its_completion(void **state)
{
    (void)state;
    static const struct step steps[] = {
        {1, REQUEST_INSERT, 108, 8, TARGET, OWNER_TARGET},      {2, REQUEST_ISSUE, 100, 16, STRANGER, OWNER_TARGET},
        {3, REQUEST_COMPLETE, 100, 16, STRANGER, OWNER_TARGET}, {4, REQUEST_INSERT, 300, 8, AGENT, OWNER_AGENT},
        {4, REQUEST_INSERT, 308, 8, STRANGER, OWNER_OTHER},     {5, REQUEST_ISSUE, 300, 16, AGENT, OWNER_OTHER},
        {6, REQUEST_COMPLETE, 300, 16, STRANGER, OWNER_OTHER},
    };
    play(steps, COUNT_OF(steps));
}

static void the_journal_commit_of_the_agents_sync_is_the_agents(void **state)
{
    (void)state;
    static const struct step steps[] = {
        {0, REQUEST_ISSUE, 100, 8, AGENT, OWNER_AGENT},
        {900, REQUEST_ISSUE, 500, 8, JOURNAL, OWNER_AGENT},
        {900, REQUEST_ISSUE, 700, 8, STRANGER, OWNER_OTHER},
        {1000, REQUEST_COMPLETE, 100, 8, STRANGER, OWNER_AGENT},
        {2000, REQUEST_COMPLETE, 500, 8, STRANGER, OWNER_AGENT},
        {2001, REQUEST_ISSUE, FLUSH_SECTOR, 0, JOURNAL, OWNER_AGENT},
        {2002, REQUEST_COMPLETE, FLUSH_SECTOR, 0, STRANGER, OWNER_AGENT},
        {2003, REQUEST_COMPLETE, 500, 0, STRANGER, OWNER_AGENT},
        {3000, REQUEST_ISSUE, 508, 8, JOURNAL, OWNER_OTHER},
        {4000, REQUEST_ISSUE, 100, 8, AGENT, OWNER_AGENT},
        {4001, REQUEST_COMPLETE, 100, 8, STRANGER, OWNER_AGENT},
        {4002, REQUEST_ISSUE, 800, 8, STRANGER, OWNER_OTHER},
        {4003, REQUEST_ISSUE, 516, 8, JOURNAL, OWNER_OTHER},
    };
    play(steps, COUNT_OF(steps));
}

static void write_back_is_hidden_only_behind_a_snapshot(void **state)
{
    (void)state;
    static const struct step steps[] = {
        {0, REQUEST_ISSUE, 100, 8, AGENT, OWNER_AGENT},       {1, REQUEST_ISSUE, 200, 8, FLUSHER, OWNER_OTHER},
        {2, REQUEST_ISSUE, 1000, 2048, AGENT, OWNER_AGENT},   {3, REQUEST_ISSUE, 300, 8, FLUSHER, OWNER_AGENT},
        {4, REQUEST_COMPLETE, 100, 8, STRANGER, OWNER_AGENT}, {5, REQUEST_COMPLETE, 1000, 2048, STRANGER, OWNER_AGENT},
        {1000, REQUEST_ISSUE, 400, 8, FLUSHER, OWNER_OTHER},  {2000, REQUEST_ISSUE, 100, 8, AGENT, OWNER_AGENT},
        {2001, REQUEST_ISSUE, 500, 8, FLUSHER, OWNER_OTHER},
    };
    play(steps, COUNT_OF(steps));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_stays_with_whoever_queued_it),
        cmocka_unit_test(a_merged_request_keeps_its_completion),
        cmocka_unit_test(the_journal_commit_of_the_agents_sync_is_the_agents),
        cmocka_unit_test(write_back_is_hidden_only_behind_a_snapshot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
