#include "incident/incidents.h"
#include "base/array.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "incident/forecast.h"
#include "incident/hooks.h"
#include "incident/journal.h"
#include "incident/recovery.h"
#include "os/clock.h"
#include "os/file.h"
#include <stdlib.h>
#include <xxhash.h>

/* A failed snapshot gives its rules' allowance back, so without a pause a busy rule would retry at every event.
 * One that max_total refuses has been written in full by then, so the pause grows with what was written. */
#define SHORTEST_PAUSE SECOND
#define PAUSE_FOR_A_MEGABYTE SECOND
#define LONGEST_PAUSE (5 * MINUTE)
#define TIMEOUTS_UNTIL_STUCK 4
#define LEAST_PATIENCE (2 * SECOND) /* A healthy disk on a busy machine can take this long. */
/* Another host's incident stays open this long at least, so that a firing here in the same storm joins it. */
#define SHORTEST_REMOTE_AFTER (2 * SECOND)
#define LONGEST_REMOTE_AFTER MINUTE
#define MAX_REMOTE_PINS 2 /* The sessions keep the rest of theirs for this host's own snapshots. */

/* An incident in the queue. */
struct pending {
    struct pending *next;
    struct incidents *incidents;
    struct incident *incident;
    int64_t due;
    uint64_t journal_change; /* It is written once this is saved, so that a crash loop keeps to the limits. */
    bool is_full;            /* A log has stopped growing, so no more firings join. */
    bool is_shared;          /* The group has its id. */
    bool is_concluded;
    struct snapshot_waiter *waiters;
    size_t waiter_count, waiter_capacity;
    size_t hooks_running;
    struct string_list failed_hooks;
};

struct incidents {
    uv_timer_t timer;
    struct incident_host host;
    bool is_dry_run, is_abandoned;
    struct pending *first;
    int64_t cutoff; /* Of incidents_hurry, or TIME_NEVER. */

    struct rule_limits *limits;
    struct journal *journal;
    struct recovery *recovery;
    struct forecast *forecast;
    struct hooks *hooks;
    struct network *network;
    struct deliveries *deliveries; /* NULL in a dry run. */
    struct fleet *fleet;           /* Or NULL. */

    uint64_t saved, failed;
    char *latest;
    json_t *paused;       /* By rule: until when it may not try again. */
    struct error failure; /* Of the latest snapshot; its cause is CAUSE_NONE after a success. */
    int64_t failed_at;
    uint64_t failed_free_bytes;
};

static void advance(uv_timer_t *timer);

/* By the timer, since a firing or a step comes from within other work. */
static void advance_soon(void *context)
{
    struct incidents *incidents = context;
    if (!incidents->is_abandoned)
        uv_timer_start(&incidents->timer, advance, 0, 0);
}

static void on_stepped(struct incident_host *host)
{
    advance_soon(CONTAINER_OF(host, struct incidents, host));
}

static const struct settings *settings_of(const struct incidents *incidents)
{
    return incidents->host.collectors.settings;
}

static int64_t disk_patience(const struct incidents *incidents)
{
    return GREATER(settings_of(incidents)->snapshots.timeout, LEAST_PATIENCE);
}

static bool has_limits(const struct firing *firing)
{
    return !firing->options.worst && (firing->options.cooldown || firing->options.max.count);
}

static void on_hook_ended(void *context, const char *hook, const char *failure)
{
    struct pending *pending = context;
    if (failure)
        string_list_addf(&pending->failed_hooks, "hook %s %s", hook, failure);
    pending->hooks_running--;
    advance_soon(pending->incidents);
}

/* `test` waits for them, and may be NULL. */
static void start_hooks(struct incidents *incidents, const struct draft *draft, struct pending *test)
{
    json_t *commands = hooks_list(settings_of(incidents), draft, HOOKS_COMMANDS);
    struct hook_listener listener = {test ? on_hook_ended : NULL, test};
    size_t deliveries = incidents->deliveries ? json_array_size(draft->owed) : 0;
    if (test)
        test->hooks_running += json_array_size(commands) + deliveries;
    for (size_t i = 0; i < json_array_size(commands); i++)
        hooks_run(incidents->hooks, draft, json_array_get(commands, i), listener);
    for (size_t i = 0; i < deliveries; i++)
        deliveries_add(incidents->deliveries, path_name(draft->folder), draft->owed, i, listener);
    json_decref(commands);
}

static void note_success(struct incidents *incidents, const struct draft *draft)
{
    incidents->saved++;
    incidents->failure.cause = CAUSE_NONE;
    json_object_clear(incidents->paused);
    free(incidents->latest);
    incidents->latest = text_copy(draft->folder);
    log_info("saved %s", draft->folder);
    for (size_t i = 0; i < draft->warnings.count; i++)
        log_warning("%s", draft->warnings.items[i]);
}

static struct error failure_of(const struct draft *draft)
{
    struct error failure = draft->error;
    error_wrap(&failure, "the snapshot for %s was not saved", draft->firings[0].rule);
    return failure;
}

/* Returns whether the limits have changed. */
static bool note_failure(struct incidents *incidents, const struct draft *draft)
{
    incidents->failure = failure_of(draft);
    log_error("%s", incidents->failure.message);
    incidents->failed++;
    incidents->failed_at = clock_now();
    /* A refusal that the check foresaw is over when the check says so, whatever others write to the disk meanwhile. */
    incidents->failed_free_bytes = forecast_verdict(incidents->forecast)->refusal.cause ? 0 : draft->free_bytes;
    int64_t megabytes = draft->end ? (int64_t)(draft->bytes / MEGABYTE) : 0;
    int64_t pause = GREATER(SHORTEST_PAUSE, LESSER(megabytes * PAUSE_FOR_A_MEGABYTE, LONGEST_PAUSE));
    bool has_refunded = false;
    for (size_t i = draft->firing_count; draft->kind == SNAPSHOT_TRIGGER && i-- > 0;) {
        json_object_set_new(incidents->paused, draft->firings[i].rule, json_integer(clock_now() + pause));
        rule_limits_refund(incidents->limits, &draft->firings[i]);
        has_refunded |= has_limits(&draft->firings[i]);
    }
    return has_refunded;
}

static void conclude(struct incidents *incidents, const struct draft *draft, struct pending *test)
{
    bool has_refunded = false;
    if (draft->folder) {
        note_success(incidents, draft);
        start_hooks(incidents, draft, test);
        /* The dead agent may not have lived to tell the others. If it did, they know the id. */
        if (incidents->fleet && draft->crash && !draft->firings[0].options.is_local)
            fleet_announce(incidents->fleet, &draft->id, &draft->firings[0]);
    } else if (draft->error.cause == CAUSE_EXISTS && draft->firings[0].options.worst) {
        log_info("%s", draft->error.message);
    } else {
        has_refunded = note_failure(incidents, draft);
    }
    if (draft->kind != SNAPSHOT_MANUAL && draft->kind != SNAPSHOT_RECOVERED)
        journal_note_change(incidents->journal, has_refunded);
}

static void conclude_recovered(void *context, struct incident *incident)
{
    conclude(context, incident_draft(incident), NULL);
}

static void tell_waiters(struct pending *pending, const char *folder, const struct error *failure)
{
    for (size_t i = 0; i < pending->waiter_count; i++)
        pending->waiters[i].done(pending->waiters[i].context, folder, &pending->failed_hooks, folder ? NULL : failure);
    pending->waiter_count = 0;
}

static void tell_fleet_of_save(struct pending *pending, const struct draft *draft)
{
    struct fleet *fleet = pending->incidents->fleet;
    fleet_note_saved(fleet, &draft->id);
    if (draft->kind == SNAPSHOT_TEST && fleet_failure(fleet))
        string_list_addf(&pending->failed_hooks, "the other hosts have not been told yet: %s", fleet_failure(fleet));
}

/* Returns whether it is done with. */
static bool wind_up(struct pending *pending)
{
    const struct draft *draft = incident_draft(pending->incident);
    if (!pending->is_concluded) {
        pending->is_concluded = true;
        if (draft->folder || !draft->crash)
            conclude(pending->incidents, draft, draft->kind == SNAPSHOT_TEST ? pending : NULL);
        if (draft->crash)
            recovery_take_outcome(pending->incidents->recovery, draft);
        if (pending->is_shared && draft->folder)
            tell_fleet_of_save(pending, draft);
    }
    if (pending->hooks_running)
        return false;
    struct error failure = failure_of(draft);
    tell_waiters(pending, draft->folder, &failure);
    return true;
}

static void remove_those_ended(struct incidents *incidents)
{
    for (struct pending **link = &incidents->first, *each; (each = *link);) {
        if (incident_step(each->incident) != INCIDENT_ENDED || !wind_up(each)) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        incident_close(each->incident);
        string_list_free(&each->failed_hooks);
        free(each->waiters);
        free(each);
    }
}

static void enqueue(struct incidents *incidents, struct pending *pending)
{
    struct pending **end = &incidents->first;
    while (*end)
        end = &(*end)->next;
    *end = pending;
    pending->incidents = incidents;
}

static int64_t time_to_finish(const struct pending *pending)
{
    return pending->due > pending->incidents->cutoff ? 0 : pending->due;
}

static void finish(struct pending *pending)
{
    const struct firing *firing = incident_draft(pending->incident)->firings;
    int64_t now = clock_now();
    struct error warning;
    error_set(&warning, CAUSE_FAILED,
              "The agent was ending, so recording went on for %s after the firing rather than %s.",
              duration_text(now - firing->time).text, duration_text(firing->options.after).text);
    if (now < pending->due)
        incident_warn(pending->incident, warning.message);
    incident_finish(pending->incident);
}

/* Returns when to look again. An incident matters more than its limit, so a journal that hangs is not waited for. */
static int64_t write_if_journalled(struct pending *pending)
{
    struct incidents *incidents = pending->incidents;
    int64_t patience_left = disk_patience(incidents) - journal_silence(incidents->journal);
    if (patience_left > 0 && !journal_has_saved(incidents->journal, pending->journal_change))
        return clock_now() + patience_left;
    incident_write(pending->incident);
    return TIME_NEVER;
}

static int64_t retry_recovery(struct incidents *incidents)
{
    int64_t next = TIME_NEVER;
    struct pending *pending = incidents->cutoff == TIME_NEVER ? calloc(1, sizeof *pending) : NULL;
    if (!pending || !(pending->incident = recovery_retry(incidents->recovery, &next))) {
        free(pending);
        return next;
    }
    enqueue(incidents, pending);
    return write_if_journalled(pending);
}

/* Several may be pinned at once; they are finished and written one at a time. Returns when to look again. */
static int64_t take_next_step(struct incidents *incidents)
{
    struct pending *soonest = NULL;
    for (struct pending *each = incidents->first; each; each = each->next) {
        enum incident_step step = incident_step(each->incident);
        if (step == INCIDENT_FINISHED)
            return write_if_journalled(each);
        if (step > INCIDENT_WAITING && step < INCIDENT_ENDED)
            return TIME_NEVER;
        if (step == INCIDENT_WAITING && (!soonest || time_to_finish(each) < time_to_finish(soonest)))
            soonest = each;
    }
    if (soonest && time_to_finish(soonest) <= clock_now()) {
        finish(soonest);
        return TIME_NEVER;
    }
    int64_t retry = retry_recovery(incidents);
    return soonest ? LESSER(retry, soonest->due) : retry;
}

static void advance(uv_timer_t *timer)
{
    struct incidents *incidents = CONTAINER_OF(timer, struct incidents, timer);
    remove_those_ended(incidents);
    if (incidents->fleet)
        fleet_offer_requests(incidents->fleet);
    int64_t next = take_next_step(incidents);
    if (next != TIME_NEVER && !uv_is_active((uv_handle_t *)timer))
        uv_timer_start(timer, advance, clock_milliseconds_until(next), 0);
}

/* Each kind joins only its own, so at most one of each waits, full ones aside, while another is being saved. */
static struct pending *find_joinable(struct incidents *incidents, enum snapshot_kind kind, int64_t time)
{
    for (struct pending *each = incidents->first; each; each = each->next) {
        enum incident_step step = incident_step(each->incident);
        const struct draft *draft = incident_draft(each->incident);
        if (draft->kind != kind || each->is_full || step > INCIDENT_FINISHED ||
            (step > INCIDENT_WAITING && time > draft->end))
            continue;
        if (!incident_is_full(each->incident))
            return each;
        incident_warn(each->incident, "A rule fired after a log here was full. `after` ends there, and that firing has "
                                      "its own snapshot.");
        each->is_full = true;
        each->due = LESSER(each->due, clock_now());
        advance_soon(incidents);
    }
    return NULL;
}

static struct pending *begin(struct incidents *incidents, enum snapshot_kind kind, const struct firing *firing)
{
    struct pending *pending = calloc(1, sizeof *pending);
    if (!pending || !(pending->incident = incident_begin(&incidents->host, kind, firing))) {
        free(pending);
        return NULL;
    }
    pending->due = time_add(firing->time, firing->options.after);
    enqueue(incidents, pending);
    return pending;
}

/* A firing here during another host's incident is the same incident, and the snapshot becomes this host's own. */
static struct pending *take_over_remote(struct incidents *incidents, enum snapshot_kind kind,
                                        const struct firing *firing)
{
    for (struct pending *each = incidents->first; each; each = each->next) {
        const struct draft *draft = incident_draft(each->incident);
        if (draft->kind != SNAPSHOT_FLEET || incident_step(each->incident) > INCIDENT_WAITING ||
            firing->time > each->due || incident_is_full(each->incident))
            continue;
        struct firing request = {.time = draft->firings[0].time, .is_remote = true};
        if (!incident_take_over(each->incident, kind, firing))
            return NULL;
        rule_limits_refund(incidents->limits, &request);
        each->due = GREATER(each->due, time_add(firing->time, firing->options.after));
        each->journal_change = journal_note_change(incidents->journal, true);
        return each;
    }
    return NULL;
}

static void share(struct pending *pending, const struct firing *firing)
{
    struct fleet *fleet = pending->incidents->fleet;
    struct incident_id id = incident_draft(pending->incident)->id;
    fleet_choose_id(fleet, &id);
    incident_set_id(pending->incident, &id);
    fleet_announce(fleet, &id, firing);
    pending->is_shared = true;
}

static struct pending *join_or_begin(struct incidents *incidents, enum snapshot_kind kind, const struct firing *given)
{
    struct firing firing = *given;
    const struct targets *targets = incidents->host.collectors.session_host->targets;
    const struct process_info *process = targets_find(targets, firing.subject.pid);
    firing.container = targets_container(targets, firing.subject.pid);
    if (process) {
        firing.subject.start_stamp = process->start_stamp;
        text_put(firing.subject.name, sizeof firing.subject.name, process->name);
    }
    bool is_for_fleet = incidents->fleet && !firing.options.is_local;
    struct pending *pending = find_joinable(incidents, kind, firing.time);
    if (pending && !incident_join(pending->incident, &firing))
        return NULL;
    /* A :worst(n) snapshot may be dropped, and the request with it. */
    if (!pending && is_for_fleet && !firing.options.worst)
        pending = take_over_remote(incidents, kind, &firing);
    if (!pending)
        pending = begin(incidents, kind, &firing);
    if (pending && is_for_fleet && !pending->is_shared)
        share(pending, &firing);
    return pending;
}

static bool has_room_for_remote(void *context)
{
    size_t count = 0;
    for (const struct pending *each = ((struct incidents *)context)->first; each; each = each->next)
        count += incident_draft(each->incident)->kind == SNAPSHOT_FLEET;
    return count < MAX_REMOTE_PINS;
}

static const char *refuse_remote(struct incidents *incidents, int64_t time)
{
    if (incidents->cutoff != TIME_NEVER)
        return "the agent is ending";
    struct session_status status;
    session_set_status(incidents->host.collectors.sessions, &status);
    bool is_covered = false;
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++)
        is_covered |=
            status.coverage[kind].present && (!status.coverage[kind].wrapped || status.coverage[kind].first <= time);
    session_status_free(&status);
    return is_covered ? NULL : "the rings no longer reach back to it";
}

/* What is collected is this host's choice, and never more than stacks. */
static const char *on_requested(void *context, const struct fleet_message *request)
{
    struct incidents *incidents = context;
    const struct settings *settings = settings_of(incidents);
    struct error reason;
    error_set(&reason, CAUSE_NONE, "%s on %s: %s", request->rule, request->host, request->reason);
    struct firing firing = {
        .time = request->time,
        .earliest = request->time,
        .rule = SNAPSHOT_FLEET_RULE,
        .reason = reason.message,
        .topic = (uint32_t)XXH3_64bits(request->rule, strlen(request->rule)) | 1,
        .is_remote = true,
        .options = {.after = GREATER(SHORTEST_REMOTE_AFTER, LESSER(request->after, LONGEST_REMOTE_AFTER)),
                    .max = settings->fleet.max,
                    .collect = settings_collect(settings) & COLLECT_BIT(COLLECT_STACKS),
                    .is_local = true},
    };
    const char *refusal = refuse_remote(incidents, firing.time);
    if (refusal || rule_limits_admit(incidents->limits, &firing) != LIMIT_ALLOWED)
        return refusal ? refusal : "fleet.max is used up";
    struct pending *pending = begin(incidents, SNAPSHOT_FLEET, &firing);
    if (!pending)
        return "memory ran out";
    incident_set_id(pending->incident, &request->incident);
    pending->is_shared = true;
    pending->journal_change = journal_note_change(incidents->journal, has_limits(&firing));
    log_info("joining incident %s: %s", request->incident.text, firing.reason);
    return NULL;
}

const char *incidents_fire(struct incidents *incidents, const struct firing *firing)
{
    if (clock_now() < json_count_of(incidents->paused, firing->rule))
        return "disk";
    enum limit_verdict verdict = rule_limits_admit(incidents->limits, firing);
    if (verdict != LIMIT_ALLOWED)
        return verdict == LIMIT_COOLDOWN ? "cooldown" : "max";
    const char *doubt = firing->uncertain ? " (uncertain)" : "";
    if (incidents->is_dry_run) {
        log_info("%s fired%s: %s (a dry run saves nothing)", firing->rule, doubt, firing->reason);
        return NULL;
    }
    struct pending *pending = join_or_begin(incidents, SNAPSHOT_TRIGGER, firing);
    log_info("%s fired%s: %s", firing->rule, doubt, firing->reason);
    if (!pending) {
        rule_limits_refund(incidents->limits, firing);
        log_error("the snapshot for %s was not saved: out of memory", firing->rule);
        return "memory";
    }
    pending->journal_change = journal_note_change(incidents->journal, has_limits(firing));
    return NULL;
}

bool incidents_request(struct incidents *incidents, enum snapshot_kind kind, const struct firing *firing,
                       struct snapshot_waiter waiter, struct error *err)
{
    if (incidents->is_dry_run)
        return error_set(err, CAUSE_FAILED, "this agent was started with --dry-run, so it saves nothing");
    struct pending *pending = join_or_begin(incidents, kind, firing);
    if (!pending || !ARRAY_RESERVE(pending->waiters, pending->waiter_capacity, pending->waiter_count + 1))
        return error_no_memory(err);
    pending->waiters[pending->waiter_count++] = waiter;
    return true;
}

void incidents_hurry(struct incidents *incidents, int64_t cutoff)
{
    incidents->cutoff = LESSER(incidents->cutoff, cutoff);
    if (incidents->deliveries)
        deliveries_hurry(incidents->deliveries);
    advance_soon(incidents);
}

bool incidents_are_idle(const struct incidents *incidents)
{
    int64_t silence = journal_silence(incidents->journal);
    return !incidents->first && (silence < 0 || silence > TIMEOUTS_UNTIL_STUCK * disk_patience(incidents));
}

/* The shortest time for which an incident that is at work has had no answer from the disk; negative if one has. */
static int64_t shortest_silence(const struct incidents *incidents)
{
    int64_t shortest = TIME_NEVER;
    for (const struct pending *each = incidents->first; each; each = each->next)
        if (incident_step(each->incident) != INCIDENT_WAITING)
            shortest = LESSER(shortest, incident_silence(each->incident));
    return shortest == TIME_NEVER ? -1 : shortest;
}

bool incidents_abandon_if_stuck(struct incidents *incidents)
{
    int64_t silence = shortest_silence(incidents);
    if (silence <= TIMEOUTS_UNTIL_STUCK * disk_patience(incidents))
        return false;
    struct error failure;
    error_set(&failure, CAUSE_TIMEOUT,
              "a snapshot was not saved: the disk of %s has not answered for %s; the next start recovers what it can",
              settings_of(incidents)->agent.dir, duration_text(silence).text);
    log_error("%s", failure.message);
    for (struct pending *each = incidents->first; each; each = each->next) {
        tell_waiters(each, NULL, &failure);
        incident_close(each->incident);
        incidents->failed++;
    }
    incidents->is_abandoned = true;
    uv_timer_stop(&incidents->timer);
    return true;
}

bool incidents_have_hooks_running(const struct incidents *incidents)
{
    return (incidents->hooks && !hooks_are_idle(incidents->hooks)) ||
           (incidents->deliveries && !deliveries_are_idle(incidents->deliveries)) ||
           (incidents->fleet && !fleet_has_left(incidents->fleet));
}

struct fleet *incidents_fleet(const struct incidents *incidents)
{
    return incidents ? incidents->fleet : NULL;
}

uint32_t incidents_network_pid(const struct incidents *incidents)
{
    return network_process_id(incidents->network);
}

json_t *incidents_deliveries(const struct incidents *incidents, struct string_list *problems)
{
    return incidents->deliveries ? deliveries_status(incidents->deliveries, problems) : json_array();
}

uint64_t incidents_failures(const struct incidents *incidents)
{
    return incidents->failed;
}

void incidents_check_disk(struct incidents *incidents, void (*done)(void *context), void *context)
{
    forecast_refresh(incidents->forecast, done, context);
}

static void report_disk(struct incidents *incidents, struct string_list *problems, struct string_list *notes)
{
    const char *folder = settings_of(incidents)->agent.dir;
    const struct disk_verdict *verdict = forecast_verdict(incidents->forecast);
    int64_t silence = GREATER(forecast_silence(incidents->forecast), journal_silence(incidents->journal));
    for (const struct pending *each = incidents->first; each; each = each->next)
        silence = GREATER(silence, incident_silence(each->incident));
    if (silence > disk_patience(incidents) || !verdict->time)
        string_list_addf(problems, "The disk of %s has not answered for %s, so no snapshot can be saved. Repair it.",
                         folder, duration_text(GREATER(silence, 0)).text);
    else if (forecast_silence(incidents->forecast) >= 0)
        string_list_addf(notes, "The disk of %s is slow to answer. Its room was last checked %s ago.", folder,
                         duration_text(clock_now() - verdict->time).text);
    if (verdict->refusal.cause)
        string_list_addf(problems, "The next snapshot would not be saved: %s.", verdict->refusal.message);
    if (verdict->dump_refusal.cause)
        string_list_addf(problems, "The next snapshot would have no dump: %s.", verdict->dump_refusal.message);
    if (incidents->failure.cause) {
        bool has_room_again = incidents->failure.cause == CAUSE_NO_SPACE && !verdict->refusal.cause &&
                              verdict->free_bytes > incidents->failed_free_bytes;
        string_list_addf(has_room_again ? notes : problems, "%s ago, %s.",
                         duration_text(clock_now() - incidents->failed_at).text, incidents->failure.message);
    }
    journal_report(incidents->journal, problems);
}

json_t *incidents_status(struct incidents *incidents, struct string_list *problems, struct string_list *notes)
{
    json_int_t pending = 0;
    for (const struct pending *each = incidents->first; each; each = each->next)
        pending += !each->is_concluded && incident_draft(each->incident)->kind != SNAPSHOT_RECOVERED;
    if (incidents->is_dry_run)
        string_list_add(notes, "This is a dry run: firings are logged, and nothing is saved.");
    else
        report_disk(incidents, problems, notes);
    recovery_report(incidents->recovery, problems);
    hooks_status(incidents->hooks, problems);
    return json_pack("{sI sI sI so?}", "saved", (json_int_t)incidents->saved, "failed", (json_int_t)incidents->failed,
                     "pending", pending, "latest", incidents->latest ? json_repaired_string(incidents->latest) : NULL);
}

static json_t *list_journal_entries(void *context)
{
    json_t *entries = json_array();
    for (const struct pending *each = ((struct incidents *)context)->first; each; each = each->next)
        if (incident_journal_entry(each->incident))
            json_array_append(entries, incident_journal_entry(each->incident));
    return entries;
}

static bool open_network(struct incidents *incidents, struct error *err)
{
    const struct settings *settings = settings_of(incidents);
    uv_loop_t *loop = incidents->timer.loop;
    struct fleet_host host = {loop, settings, incidents->network, incidents, has_room_for_remote, on_requested};
    return (!settings->fleet.url || (incidents->fleet = fleet_create(&host)) || error_no_memory(err)) &&
           deliveries_open(loop, settings, incidents->network, &incidents->deliveries, err);
}

bool incidents_open(const struct collector_host *host, bool is_dry_run, struct incidents **out, struct error *err)
{
    struct incidents *incidents = *out = calloc(1, sizeof *incidents);
    if (!incidents)
        return error_no_memory(err);
    uv_timer_init(host->loop, &incidents->timer);
    incidents->host = (struct incident_host){.collectors = *host, .stepped = on_stepped};
    incidents->is_dry_run = is_dry_run;
    incidents->cutoff = TIME_NEVER;
    if (!(incidents->limits = rule_limits_create()) || !(incidents->paused = json_object()) ||
        !(incidents->hooks = hooks_create(host->loop, host->settings)) ||
        !(incidents->network = network_create(host->loop)) ||
        !(incidents->forecast = forecast_create(&incidents->host.collectors)))
        return error_no_memory(err);
    struct journal_host journal = {host->loop, host->settings->agent.dir, incidents->limits,
                                   incidents,  list_journal_entries,      advance_soon};
    if ((!is_dry_run && !journal_open(&journal, &incidents->journal, err)) ||
        !store_open(host->settings, &incidents->host.store, err) || (!is_dry_run && !open_network(incidents, err)) ||
        !recovery_open(&incidents->host, conclude_recovered, incidents, &incidents->recovery, err)) {
        uv_timer_stop(&incidents->timer);
        return false;
    }
    advance_soon(incidents);
    return true;
}

/* A thread that is stuck in a snapshot may yet come back to the store. */
static void on_closed(uv_handle_t *timer)
{
    struct incidents *incidents = CONTAINER_OF(timer, struct incidents, timer);
    if (incidents->is_abandoned)
        return;
    recovery_close(incidents->recovery);
    store_close(incidents->host.store);
    hooks_close(incidents->hooks);
    rule_limits_free(incidents->limits);
    json_decref(incidents->paused);
    free(incidents->latest);
    free(incidents);
}

void incidents_close(struct incidents *incidents)
{
    if (!incidents)
        return;
    forecast_close(incidents->forecast);
    journal_close(incidents->journal);
    deliveries_close(incidents->deliveries);
    fleet_close(incidents->fleet);
    network_close(incidents->network);
    uv_close((uv_handle_t *)&incidents->timer, on_closed);
}
