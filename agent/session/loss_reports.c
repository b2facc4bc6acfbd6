#include "session/loss_reports.h"
#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "event/builder.h"
#include "event/own.h"
#include "os/clock.h"
#include <stdlib.h>

#define JOIN_MILLISECONDS 50
#define LOG_PERIOD (10 * SECOND)
#define RECENT (10 * MINUTE)
#define MAX_HELD 32
#define DOUBT_CAUSES                                                                                                   \
    "another tool ended a session in a .NET process, its stream broke off, or the agent stood still; a snapshot "      \
    "says which and when"

struct held_loss {
    struct loss loss;
    char script[128]; /* "" when the recording itself lost them. */
};

struct tally {
    uint64_t count, unlogged;
    int64_t latest, logged;
};

struct loss_reports {
    uv_timer_t timer;
    loss_publisher *publish;
    void *context;
    struct event_builder builder;
    struct held_loss held[MAX_HELD];
    size_t held_count;
    struct tally tallies[SESSION_KIND_COUNT][LOSS_PLACE_COUNT];
};

static const char *place_phrase(enum loss_place place)
{
    static const char *const phrases[LOSS_PLACE_COUNT] = {
        [LOSS_KERNEL] = "in the system's buffers",
        [LOSS_RUNTIME] = "in a traced process's buffer",
        [LOSS_DISK] = "on the way to the disk",
        [LOSS_TAP] = "on the way to the rules",
    };
    return phrases[place];
}

static struct unit_text amount_text(uint64_t count)
{
    return count ? count_text(count) : (struct unit_text){"an unknown number of"};
}

/* The runtime counts what its buffer drops, so a report with no count tells of something else, and of a doubt. */
static bool is_doubt(enum loss_place place, uint64_t count)
{
    return place == LOSS_RUNTIME && !count;
}

/* The event stands at the start of the gap, so a rule learns of it before any deadline within the gap passes. */
static void publish_held(struct loss_reports *reports, const struct held_loss *held)
{
    const struct loss *loss = &held->loss;
    struct event_builder *builder = &reports->builder;
    builder_begin(builder, OWN_PROVIDER, OWN_LOSS);
    builder_text(builder, "session", session_kind_name(loss->session));
    builder_text(builder, "where", loss_place_name(loss->place));
    builder_int(builder, "count", (int64_t)loss->count);
    builder_int(builder, "from", loss->from);
    builder_int(builder, "to", loss->to);
    if (held->script[0])
        builder_text(builder, "script", held->script);
    struct event *event = builder_finish(builder, LESSER(loss->from, clock_now()), NULL);
    if (!event)
        return;
    event->pid = loss->pid;
    reports->publish(reports->context, event);
}

void loss_reports_flush(struct loss_reports *reports)
{
    /* Publishing can itself cause a report, which then waits for the next round. */
    struct held_loss round[MAX_HELD];
    size_t count = reports->held_count;
    memcpy(round, reports->held, count * sizeof *round);
    reports->held_count = 0;
    for (size_t i = 0; i < count; i++)
        publish_held(reports, &round[i]);
}

static void on_timer(uv_timer_t *timer)
{
    struct loss_reports *reports = CONTAINER_OF(timer, struct loss_reports, timer);
    if (reports->held_count)
        loss_reports_flush(reports);
    else
        uv_timer_stop(timer);
}

static void hold(struct loss_reports *reports, const struct loss *loss, const char *script)
{
    struct held_loss report = {.loss = *loss}, *held = reports->held;
    text_put(report.script, sizeof report.script, script ? script : "");
    while (held < reports->held + reports->held_count &&
           (held->loss.session != loss->session || held->loss.place != loss->place ||
            strcmp(held->script, report.script) != 0))
        held++;
    if (held == reports->held + reports->held_count && reports->held_count < MAX_HELD) {
        reports->held[reports->held_count++] = report;
        return;
    }
    /* Only many scripts can fill the table; the last entry then stands for all of them. */
    if (held == reports->held + MAX_HELD)
        (--held)->script[0] = 0;
    held->loss.count += loss->count;
    held->loss.from = LESSER(held->loss.from, loss->from);
    held->loss.to = GREATER(held->loss.to, loss->to);
    held->loss.pid = held->loss.pid == loss->pid ? loss->pid : EVENT_NO_ID;
}

static void count_and_log(struct tally *tally, const struct loss *loss)
{
    tally->count += loss->count;
    tally->unlogged += loss->count;
    tally->latest = clock_now();
    if (tally->logged && tally->latest - tally->logged < LOG_PERIOD)
        return;
    if (is_doubt(loss->place, tally->unlogged))
        log_warning("some events may be missing: " DOUBT_CAUSES);
    else
        log_warning("lost %s %s events %s. %s", amount_text(tally->unlogged).text, session_kind_name(loss->session),
                    place_phrase(loss->place), loss_advice(loss->place));
    tally->logged = tally->latest;
    tally->unlogged = 0;
}

void loss_reports_add(struct loss_reports *reports, const struct loss *loss, const char *script, bool may_publish)
{
    count_and_log(&reports->tallies[loss->session][loss->place], loss);
    hold(reports, loss, script);
    if (uv_is_active((uv_handle_t *)&reports->timer))
        return;
    uv_timer_start(&reports->timer, on_timer, may_publish ? JOIN_MILLISECONDS : 0, JOIN_MILLISECONDS);
    if (may_publish)
        loss_reports_flush(reports);
}

void loss_reports_put_tap(const struct loss_reports *reports, struct coverage coverage[SESSION_KIND_COUNT])
{
    for (enum session_kind session = 0; session < SESSION_KIND_COUNT; session++)
        coverage[session].lost[LOSS_TAP] = reports->tallies[session][LOSS_TAP].count;
}

void loss_reports_status(const struct loss_reports *reports, struct string_list *problems, struct string_list *notes)
{
    for (enum session_kind session = 0; session < SESSION_KIND_COUNT; session++) {
        for (enum loss_place place = 0; place < LOSS_PLACE_COUNT; place++) {
            const struct tally *tally = &reports->tallies[session][place];
            int64_t age = clock_now() - tally->latest;
            if (tally->latest && is_doubt(place, tally->count))
                string_list_addf(notes, "Some events of %s ago may be missing: " DOUBT_CAUSES ".",
                                 duration_text(age).text);
            else if (tally->latest)
                string_list_addf(age < RECENT ? problems : notes,
                                 "The %s session has lost %s events %s, most recently %s ago. %s",
                                 session_kind_name(session), amount_text(tally->count).text, place_phrase(place),
                                 duration_text(age).text, loss_advice(place));
        }
    }
}

struct loss_reports *loss_reports_create(uv_loop_t *loop, loss_publisher *publish, void *context)
{
    struct loss_reports *reports = calloc(1, sizeof *reports);
    if (reports) {
        reports->publish = publish;
        reports->context = context;
        uv_timer_init(loop, &reports->timer);
    }
    return reports;
}

static void on_closed(uv_handle_t *timer)
{
    struct loss_reports *reports = CONTAINER_OF(timer, struct loss_reports, timer);
    builder_free(&reports->builder);
    free(reports);
}

void loss_reports_close(struct loss_reports *reports)
{
    if (reports)
        uv_close((uv_handle_t *)&reports->timer, on_closed);
}
