#include "script/budget.h"
#include "base/array.h"
#include "base/id_map.h"
#include "base/json.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "builtin/causes.h"
#include "os/clock.h"
#include "os/task.h"
#include "source/gauges.h"
#include <stdlib.h>

/* An incident is a burst by nature, so a process may spend this much of its budget at once. */
#define CPU_BURST (10 * SECOND)
/* One cause may take this part of the ring at once, and then only enough to fill it in RING_LIFE. */
#define RING_BURST 0.25
#define RING_LIFE (3 * MINUTE)
#define EVENT_HEADER_SIZE 12 /* About, in a log. */
#define FIRST_PAUSE (30 * SECOND)
#define LONGEST_PAUSE (10 * MINUTE)
#define REMEMBERED_PAUSES 16
#define MOST_ACCOUNTS 4096
#define KNOWN_TYPES 64

/* What has been spent and not yet earned back. */
struct debt {
    double amount;
    int64_t as_of;
};

struct account {
    struct task quota_task; /* First. Its thread writes only `quota`. */
    double quota;
    bool awaits_quota;
    uint32_t pid;
    double cpus;
    struct debt cpu;
    double cpu_by_cause[RECORD_KIND_COUNT]; /* Since the debt was last nil. */
};

struct pause {
    enum record_kind kind;
    int64_t from, to; /* `to` is 0 while it is in force. */
    char reason[200];
};

struct cause_state {
    struct debt bytes;
    struct pause pause;   /* The latest. */
    int64_t pause_length; /* The latest's. */
    bool pause_is_announced;
    unsigned pause_count;
};

struct known_type {
    uint64_t serial;
    enum record_kind kind;
    uint32_t nanoseconds;
};

struct budget {
    uv_timer_t timer; /* First. */
    struct tap_listener listener;
    const struct settings *settings;
    const unsigned *recorded; /* RECORD_BIT of each cause that is on. The same events may be asked for by name. */
    void (*changed)(void *context, const char *sentence);
    void *context;
    unsigned paused;
    struct cause_state causes[RECORD_KIND_COUNT];
    struct pause ended[REMEMBERED_PAUSES];
    size_t ended_count; /* Ever. */
    struct id_map accounts;
    struct known_type types[KNOWN_TYPES];
};

/* Pausing and resuming. */

static struct error describe(const struct pause *pause)
{
    struct error sentence;
    error_set(&sentence, CAUSE_NONE, "The cause `%s` %s from %.19sZ%s%.19s%s: %s", record_words[pause->kind],
              pause->to ? "was paused" : "is paused", timestamp_text(pause->from).text, pause->to ? " to " : "",
              pause->to ? timestamp_text(pause->to).text : "", pause->to ? "Z" : "", pause->reason);
    return sentence;
}

static void review(uv_timer_t *timer)
{
    struct budget *budget = (struct budget *)timer;
    int64_t now = clock_now(), next = TIME_NEVER;
    for (struct cause_state *cause = budget->causes; cause < budget->causes + RECORD_KIND_COUNT; cause++) {
        if (!cause->pause_count || cause->pause.to)
            continue;
        int64_t end = cause->pause.from + cause->pause_length;
        if (end <= now) {
            cause->pause.to = now;
            budget->ended[budget->ended_count++ % REMEMBERED_PAUSES] = cause->pause;
            budget->paused &= ~RECORD_BIT(cause->pause.kind);
        } else {
            next = LESSER(next, end);
        }
        if (cause->pause.to || !cause->pause_is_announced)
            budget->changed(budget->context, describe(&cause->pause).message);
        cause->pause_is_announced = true;
    }
    if (next != TIME_NEVER && !uv_is_active((uv_handle_t *)timer))
        uv_timer_start(timer, review, clock_milliseconds_until(next), 0);
}

/* Each change restarts sessions in the application, so a cause that keeps passing the limit pauses for longer. */
static void pause_cause(struct budget *budget, enum record_kind kind, const char *reason)
{
    struct cause_state *cause = &budget->causes[kind];
    int64_t now = clock_now();
    bool is_relapse = cause->pause_count && now - cause->pause.to < LONGEST_PAUSE;
    cause->pause_length = is_relapse ? LESSER(2 * cause->pause_length, LONGEST_PAUSE) : FIRST_PAUSE;
    cause->pause = (struct pause){.kind = kind, .from = now};
    text_put(cause->pause.reason, sizeof cause->pause.reason, reason);
    cause->pause_is_announced = false;
    cause->pause_count++;
    budget->paused |= RECORD_BIT(kind);
    uv_timer_start(&budget->timer, review, 0, 0);
}

/* Accounts. */

static void read_quota(struct task *task)
{
    struct account *account = (struct account *)task;
    gauge_cpu_quota(account->pid, &account->quota, NULL); /* Where it fails, it gives the machine's. */
}

static void take_quota(struct task *task)
{
    struct account *account = (struct account *)task;
    account->awaits_quota = false;
    if (account->quota > 0)
        account->cpus = account->quota;
}

static void free_task(struct task *task)
{
    free(task);
}

static void free_account(void *value)
{
    struct account *account = value;
    if (account && account->awaits_quota)
        task_abandon(&account->quota_task);
    else
        free(account);
}

static struct account *account_of(struct budget *budget, uint32_t pid)
{
    struct account *account = id_map_get(&budget->accounts, pid);
    if (account)
        return account;
    /* Where every process is recorded, not all are seen to end. */
    if (budget->accounts.count >= MOST_ACCOUNTS)
        id_map_free(&budget->accounts, free_account);
    if (!(account = calloc(1, sizeof *account)) || !id_map_put(&budget->accounts, pid, account)) {
        free(account);
        return NULL;
    }
    account->quota_task = (struct task){.work = read_quota, .done = take_quota, .free = free_task};
    account->awaits_quota = true;
    account->pid = pid;
    account->cpus = 1;
    task_start(budget->timer.loop, &account->quota_task);
    return account;
}

/* Returns what is left of the debt at `time`, with `rate` earned back in each nanosecond. */
static double earn_back(struct debt *debt, int64_t time, double rate)
{
    if (time > debt->as_of) {
        debt->amount = GREATER(debt->amount - (double)(time - debt->as_of) * rate, 0);
        debt->as_of = time;
    }
    return debt->amount;
}

static NOT_INLINED void pause_costliest(struct budget *budget, struct account *account, const char *process)
{
    enum record_kind costliest = 0;
    double total = 0;
    for (enum record_kind kind = 0; kind < RECORD_KIND_COUNT; kind++) {
        total += account->cpu_by_cause[kind];
        costliest = account->cpu_by_cause[kind] > account->cpu_by_cause[costliest] ? kind : costliest;
    }
    account->cpu.amount *= 1 - account->cpu_by_cause[costliest] / total;
    account->cpu_by_cause[costliest] = 0;
    if (budget->paused & RECORD_BIT(costliest))
        return;
    struct error reason;
    error_set(&reason, CAUSE_NONE,
              "it was the costliest when the causes took over %g%% of the CPU that %.64s %u may use. Raise "
              "causes.budget to keep it on.",
              budget->settings->causes.budget, process ? process : "process", account->pid);
    pause_cause(budget, costliest, reason.message);
}

static void charge_cpu(struct budget *budget, enum record_kind kind, const struct event *event, double nanoseconds)
{
    struct account *account = account_of(budget, event->pid);
    if (!account)
        return;
    double rate = account->cpus * budget->settings->causes.budget / 100;
    if (earn_back(&account->cpu, event->time, rate) == 0)
        memset(account->cpu_by_cause, 0, sizeof account->cpu_by_cause);
    account->cpu_by_cause[kind] += nanoseconds;
    if ((account->cpu.amount += nanoseconds) > rate * CPU_BURST)
        pause_costliest(budget, account, event->process);
}

static void charge_ring(struct budget *budget, enum record_kind kind, const struct event *event)
{
    struct debt *debt = &budget->causes[kind].bytes;
    double size = (double)budget->settings->user.size;
    earn_back(debt, event->time, size / RING_LIFE);
    debt->amount += EVENT_HEADER_SIZE + event->payload_size + event->frame_count * (double)event->pointer_size;
    if (debt->amount > size * RING_BURST)
        pause_cause(budget, kind, "its events were pushing the rest out of the ring. Raise user.size to keep it on.");
}

void budget_charge(struct budget *budget, enum record_kind kind, uint32_t pid, int64_t cpu_time)
{
    if (cpu_time > 0 && !(budget->paused & RECORD_BIT(kind)))
        charge_cpu(budget, kind, &(struct event){.time = clock_now(), .pid = pid}, (double)cpu_time);
}

void budget_forget(struct budget *budget, uint32_t pid)
{
    free_account(id_map_remove(&budget->accounts, pid));
}

/* The tap. */

static bool wants(struct tap_listener *listener, const struct schema *schema)
{
    (void)listener;
    struct known_type type;
    return cause_of_event(schema, &type.kind, &type.nanoseconds);
}

static void take(struct tap_listener *listener, const struct event *event, bool is_target)
{
    struct budget *budget = CONTAINER_OF(listener, struct budget, listener);
    struct known_type *type = &budget->types[event->schema->serial % KNOWN_TYPES];
    if (type->serial != event->schema->serial || !type->nanoseconds) {
        type->serial = event->schema->serial;
        cause_of_event(event->schema, &type->kind, &type->nanoseconds);
    }
    unsigned cause = RECORD_BIT(type->kind);
    if (cause & *budget->recorded & ~budget->paused)
        charge_ring(budget, type->kind, event);
    if (is_target && cause & *budget->recorded & ~budget->paused)
        charge_cpu(budget, type->kind, event, type->nanoseconds);
}

struct tap_listener *budget_listener(struct budget *budget)
{
    return &budget->listener;
}

/* Telling. */

unsigned budget_paused(const struct budget *budget)
{
    return budget->paused;
}

static void add_pause(json_t *pauses, const struct pause *pause)
{
    json_array_append_new(pauses, json_pack("{ss ss ss* so}", "cause", record_words[pause->kind], "from",
                                            timestamp_text(pause->from).text, "to",
                                            pause->to ? timestamp_text(pause->to).text : NULL, "text",
                                            json_repaired_string(describe(pause).message)));
}

json_t *budget_pauses(const struct budget *budget)
{
    json_t *pauses = json_array();
    for (size_t i = budget->ended_count - LESSER(budget->ended_count, REMEMBERED_PAUSES); i < budget->ended_count; i++)
        add_pause(pauses, &budget->ended[i % REMEMBERED_PAUSES]);
    for (enum record_kind kind = 0; kind < RECORD_KIND_COUNT; kind++)
        if (budget->paused & RECORD_BIT(kind))
            add_pause(pauses, &budget->causes[kind].pause);
    return pauses;
}

void budget_status(const struct budget *budget, struct string_list *notes)
{
    for (const struct cause_state *cause = budget->causes; cause < budget->causes + RECORD_KIND_COUNT; cause++) {
        int64_t left = GREATER(cause->pause.from + cause->pause_length - clock_now(), 0) / SECOND * SECOND + SECOND;
        if (cause->pause_count && cause->pause.to)
            string_list_addf(notes, "%s Pauses so far: %u.", describe(&cause->pause).message, cause->pause_count);
        else if (cause->pause_count)
            string_list_addf(notes, "%s It resumes in %s.", describe(&cause->pause).message, duration_text(left).text);
    }
}

struct budget *budget_create(uv_loop_t *loop, const struct settings *settings, const struct needs *needs,
                             void (*changed)(void *context, const char *sentence), void *context)
{
    struct budget *budget = calloc(1, sizeof *budget);
    if (!budget)
        return NULL;
    uv_timer_init(loop, &budget->timer);
    budget->listener = (struct tap_listener){wants, take};
    budget->settings = settings;
    budget->recorded = &needs->causes;
    budget->changed = changed;
    budget->context = context;
    return budget;
}

static void on_closed(uv_handle_t *timer)
{
    free(timer);
}

void budget_close(struct budget *budget)
{
    if (!budget)
        return;
    id_map_free(&budget->accounts, free_account);
    uv_close((uv_handle_t *)&budget->timer, on_closed);
}
