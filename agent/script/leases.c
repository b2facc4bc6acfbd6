#include "script/leases.h"
#include "base/array.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "os/clock.h"
#include <stdlib.h>
#include <string.h>

struct lease {
    struct lease *next;
    char *rule;
    struct needs extra;
    int64_t end;
};

struct leases {
    uv_timer_t timer;
    struct lease *first;
    void (*changed)(void *context);
    void *context;
};

static void free_lease(struct lease *lease)
{
    needs_free(&lease->extra);
    free(lease->rule);
    free(lease);
}

/* Returns when the next of the others ends. */
static int64_t end_those_due(struct leases *leases, int64_t now)
{
    int64_t next = TIME_NEVER;
    for (struct lease **link = &leases->first, *lease; (lease = *link);) {
        if (lease->end > now) {
            next = LESSER(next, lease->end);
            link = &lease->next;
        } else {
            *link = lease->next;
            free_lease(lease);
        }
    }
    return next;
}

static void review(uv_timer_t *timer)
{
    struct leases *leases = (struct leases *)timer;
    int64_t next = end_those_due(leases, clock_now());
    if (next != TIME_NEVER)
        uv_timer_start(timer, review, clock_milliseconds_until(next), 0);
    leases->changed(leases->context);
}

bool leases_take(struct leases *leases, const char *rule, const struct needs *extra, int64_t duration)
{
    for (const struct lease *each = leases->first; each; each = each->next)
        if (strcmp(each->rule, rule) == 0)
            return false;
    struct lease *lease = calloc(1, sizeof *lease);
    if (!lease)
        return false;
    if (!(lease->rule = text_copy(rule)) || !needs_add_recording(&lease->extra, extra, NULL)) {
        free_lease(lease);
        return false;
    }
    lease->end = time_add(clock_now(), duration);
    lease->next = leases->first;
    leases->first = lease;
    uv_timer_start(&leases->timer, review, 0, 0);
    return true;
}

bool leases_add_needs(const struct leases *leases, struct needs *needs, struct error *err)
{
    for (const struct lease *each = leases->first; each; each = each->next) {
        if (!needs_add_recording(needs, &each->extra, err))
            return error_wrap(err, "recording more for %s", each->rule);
        needs->causes |= each->extra.sample_rate ? RECORD_BIT(RECORD_SAMPLES) : 0;
    }
    return true;
}

void leases_status(const struct leases *leases, struct string_list *notes)
{
    for (const struct lease *each = leases->first; each; each = each->next)
        string_list_addf(notes, "More is being recorded for the rule %s, for another %s.", each->rule,
                         duration_text(GREATER(each->end - clock_now(), 0)).text);
}

struct leases *leases_create(uv_loop_t *loop, void (*changed)(void *context), void *context)
{
    struct leases *leases = malloc(sizeof *leases);
    if (leases) {
        *leases = (struct leases){.changed = changed, .context = context};
        uv_timer_init(loop, &leases->timer);
    }
    return leases;
}

static void on_closed(uv_handle_t *timer)
{
    end_those_due((struct leases *)timer, TIME_NEVER);
    free(timer);
}

void leases_close(struct leases *leases)
{
    if (leases)
        uv_close((uv_handle_t *)&leases->timer, on_closed);
}
