/* The sessions' logs: from a pin on each open session, or from what a dead agent left. */
#include "base/array.h"
#include "incident/collector.h"
#include "incident/crash.h"
#include "os/clock.h"
#include <stdlib.h>

struct pinned_session {
    struct capture capture;
    struct tracer *tracer;
    struct part *part;
};

struct pinned_sessions {
    struct pinned_session items[MAX_SESSIONS];
    size_t count, outstanding;
    bool is_releasing;
};

static uint64_t estimate(const struct collector_host *host, const struct rule_options *options)
{
    (void)options;
    uint64_t bytes = 0;
    for (size_t i = 0; i < host->sessions->count; i++)
        bytes += host->sessions->items[i].type->snapshot_size(host->sessions->items[i].tracer);
    return bytes;
}

static void count_done(struct part *part)
{
    struct pinned_sessions *pinned = part->state;
    if (--pinned->outstanding)
        return;
    if (pinned->is_releasing) {
        for (size_t i = 0; i < pinned->count; i++)
            string_list_free(&pinned->items[i].capture.warnings);
        free(pinned);
    } else {
        loss_reports_put_tap(part->host->losses, part->draft->coverage);
    }
    part->done(part);
}

static void on_done(struct capture *capture)
{
    count_done(CONTAINER_OF(capture, struct pinned_session, capture)->part);
}

static void begin(struct part *part, const struct firing *firing)
{
    (void)firing;
    if (part->state || part->draft->crash)
        return;
    struct pinned_sessions *pinned = part->state = calloc(1, sizeof *pinned);
    if (!pinned)
        error_no_memory(&part->draft->error);
    for (size_t i = 0; pinned && i < part->host->sessions->count; i++) {
        const struct open_session *session = &part->host->sessions->items[i];
        struct pinned_session *item = &pinned->items[pinned->count];
        *item = (struct pinned_session){{.type = session->type, .done = on_done}, session->tracer, part};
        session->type->pin(session->tracer, &item->capture);
        if (item->capture.state)
            pinned->count++;
        else
            part->draft->error = item->capture.error;
    }
}

static bool is_full(const struct part *part)
{
    const struct pinned_sessions *pinned = part->state;
    for (size_t i = 0; pinned && i < pinned->count; i++) {
        const struct capture *capture = &pinned->items[i].capture;
        if (capture->type->is_full && capture->type->is_full(capture))
            return true;
    }
    return false;
}

static void finish(struct part *part)
{
    struct pinned_sessions *pinned = part->state;
    struct draft *draft = part->draft;
    loss_reports_flush(part->host->losses);
    if (part->host->sessions->kernel_problem)
        string_list_add(&draft->warnings, part->host->sessions->kernel_problem);
    pinned->outstanding = pinned->count + 1;
    for (struct pinned_session *item = pinned->items; item < pinned->items + pinned->count; item++) {
        item->capture.folder = draft->folder;
        item->capture.is_immediate =
            draft->firing_count == 1 && !draft->firings[0].options.after && draft->end - draft->pinned_at < SECOND;
        item->capture.type->flush(item->tracer, &item->capture);
    }
    count_done(part);
}

static void take_capture(struct draft *draft, struct capture *capture)
{
    for (int kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        uint64_t lost_on_tap = draft->coverage[kind].lost[LOSS_TAP];
        coverage_merge(&draft->coverage[kind], &capture->coverage[kind]);
        draft->coverage[kind].lost[LOSS_TAP] = lost_on_tap;
        /* What the flush brought in belongs to the snapshot too. */
        draft->end = GREATER(draft->end, draft->coverage[kind].last);
    }
    string_list_merge(&draft->warnings, &capture->warnings);
    string_list_free(&capture->warnings);
    if (capture->error.cause)
        draft->error = capture->error;
}

/* The logs of one session are worth keeping when another's are beyond repair. */
static void recover_session(struct part *part, const struct session_type *type)
{
    struct capture capture = {.type = type, .folder = part->draft->folder};
    struct error err = {0};
    bool ok = type->recover(type, &part->draft->crash->plan, &capture, &err);
    take_capture(part->draft, &capture);
    if (!ok && err.cause == CAUSE_DAMAGED) {
        string_list_addf(&part->draft->warnings, "The %s session could not be recovered: %s.", type->name, err.message);
        part->failure = err;
    } else if (!ok) {
        part->draft->error = err;
    }
}

static void write_logs(struct part *part)
{
    struct draft *draft = part->draft;
    struct pinned_sessions *pinned = part->state;
    for (size_t i = 0; draft->crash && i < draft->crash->count && !draft->error.cause; i++)
        recover_session(part, draft->crash->types[i]);
    for (size_t i = 0; pinned && i < pinned->count && !draft->error.cause; i++) {
        struct capture *capture = &pinned->items[i].capture;
        capture->type->write(capture);
        take_capture(draft, capture);
        if (capture->shortfall.cause)
            part->failure = capture->shortfall;
    }
}

static void release(struct part *part)
{
    struct pinned_sessions *pinned = part->state;
    if (!pinned) {
        part->done(part);
        return;
    }
    pinned->is_releasing = true;
    pinned->outstanding = pinned->count + 1;
    for (size_t i = 0; i < pinned->count; i++)
        pinned->items[i].capture.type->release(&pinned->items[i].capture);
    count_done(part);
}

/* It takes the files that no other part has claimed. */
const struct collector sessions_collector = {
    .name = "sessions",
    .sensitivity = SENSITIVITY_EVENTS,
    .file_globs = (const char *const[]){"*", NULL},
    .estimate = estimate,
    .begin = begin,
    .is_full = is_full,
    .finish = finish,
    .write = write_logs,
    .release = release,
};
