/* selftest.h: the checks of `flightrec selftest`. Each platform's subfolder supplies what differs. */
#pragma once
#include "event/event.h"
#include <jansson.h>

#define SELFTEST_RING_SIZE "1MB"
#define SELFTEST_RING_BYTES ((size_t)1 << 20)

enum verdict {
    VERDICT_PASS,
    VERDICT_FAIL,
    VERDICT_HANDLED, /* An assumption about the system is wrong, and the agent has another way. */
    VERDICT_SKIP,
};

struct selftest {
    const char *folder; /* Private, and removed afterwards. */
    bool prints;        /* Each result as it comes. */
    json_t *results;
    size_t failures;
};

void selftest_report(struct selftest *test, const char *check, enum verdict verdict, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* Makes events in this process, each with a short text, for an agent that records it. */
struct selftest_source {
    enum session_kind session;
    const char *event, *field; /* PROVIDER/EVENT, and the field that holds the text. */
    size_t event_size;         /* At least this much of the ring goes to each. */
    bool names_process;        /* A saved event must carry this process's name. */
    /* These two may be NULL. */
    bool (*open)(const char *agent_dir, struct error *err);
    void (*close)(void);
    bool (*write)(const char *text, struct error *err);
};

/* Starts an agent, wraps the source's ring, fires a rule on its event, and reads the snapshot. */
void selftest_whole_path(struct selftest *test, const struct selftest_source *source);
/* All of this platform's checks. */
void selftest_run_checks(struct selftest *test);
