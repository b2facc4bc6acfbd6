/* When events went missing, so that a firing from such a time can be marked uncertain. */
#include "base/array.h"
#include "os/clock.h"
#include "recorder/script_state.h"

#define EVERY_STREAM (ALL_SESSIONS | OWN_EVENTS_BIT)
#define DROP_REPORT_PERIOD SECOND

static struct script_loss joined(struct script_loss a, struct script_loss b)
{
    return (struct script_loss){a.streams | b.streams, LESSER(a.from, b.from), GREATER(a.to, b.to)};
}

/* Joining two errs towards "uncertain". The two that leave the least gap between them are joined. */
static void make_room(struct script *script)
{
    struct script_loss *losses = script->losses;
    size_t best = 0;
    double least_gap = 0;
    for (size_t i = 0; i + 1 < script->loss_count; i++) {
        double gap =
            (double)GREATER(losses[i].from, losses[i + 1].from) - (double)LESSER(losses[i].to, losses[i + 1].to);
        if (i == 0 || gap < least_gap) {
            best = i;
            least_gap = gap;
        }
    }
    losses[best + 1] = joined(losses[best], losses[best + 1]);
    memmove(&losses[best], &losses[best + 1], (--script->loss_count - best) * sizeof *losses);
}

void script_add_loss(struct script *script, struct script_loss loss)
{
    if (script->loss_count == SCRIPT_MAX_LOSSES)
        make_room(script);
    script->losses[script->loss_count++] = loss;
}

static bool field_is(const struct event *event, const char *name, const char *text, struct buffer *scratch)
{
    struct value value, test = {.kind = VALUE_TEXT, .text = {text, strlen(text)}};
    return event_field(event, name, scratch, &value) && match_test(&test, &value);
}

void script_foresee_loss(struct script *script, const struct event *event)
{
    struct buffer *scratch = &script->scratch;
    /* A script knows its own drops; and a replay reads the recording, which a loss on the tap did not touch. */
    if (field_is(event, "script", "*", scratch) ||
        (script->host->is_replay && field_is(event, "where", loss_place_name(LOSS_TAP), scratch)))
        return;

    struct script_loss loss = {SESSION_BIT(SESSION_USER), event->time, event->time};
    if (field_is(event, "session", session_kind_name(SESSION_KERNEL), scratch))
        loss.streams = SESSION_BIT(SESSION_KERNEL);
    else if (field_is(event, "where", loss_place_name(LOSS_DISK), scratch))
        loss.streams |= OWN_EVENTS_BIT;
    int64_t time;
    if (event_integer(event, "from", &time))
        loss.from = time;
    if (event_integer(event, "to", &time))
        loss.to = time;
    script_add_loss(script, loss);
}

void script_foresee_untimed_loss(struct script *script, enum session_kind session)
{
    script_add_loss(script, (struct script_loss){SESSION_BIT(session), INT64_MIN, TIME_NEVER});
}

void script_count_drop(struct script *script, enum session_kind session, uint64_t count, int64_t from, int64_t to)
{
    struct loss *drop = &script->drops[session];
    if (!drop->count) {
        *drop = (struct loss){session, LOSS_TAP, 0, from, to, EVENT_NO_ID};
        script_wake_soon(script);
    }
    drop->count += count;
    drop->from = LESSER(drop->from, from);
    drop->to = GREATER(drop->to, to);
    script->events_dropped += count;
}

bool script_has_drops(const struct script *script)
{
    return script->drops[SESSION_KERNEL].count || script->drops[SESSION_USER].count;
}

void script_report_drops(struct script *script)
{
    if (!script_has_drops(script) ||
        (clock_now() - script->drops_reported_at < DROP_REPORT_PERIOD && !script->finish.done))
        return;
    script->drops_reported_at = clock_now();
    for (size_t i = 0; i < SESSION_KIND_COUNT && !script->is_closed; i++) {
        struct loss drop = script->drops[i];
        if (!drop.count)
            continue;
        script->drops[i].count = 0;
        script_add_loss(script, (struct script_loss){EVERY_STREAM, drop.from, drop.to});
        if (script->host->dropped)
            script->host->dropped(script->host->context, script, &drop);
    }
}

bool script_lost_between(const struct script *script, unsigned streams, int64_t from, int64_t to)
{
    for (size_t i = 0; i < SESSION_KIND_COUNT; i++)
        if (script->drops[i].count && script->drops[i].from <= to && script->drops[i].to >= from)
            return true;
    for (size_t i = 0; i < script->loss_count; i++)
        if ((script->losses[i].streams & streams) && script->losses[i].from <= to && script->losses[i].to >= from)
            return true;
    return false;
}
