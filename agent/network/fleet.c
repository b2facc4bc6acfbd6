#include "network/fleet.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "network/back_off.h"
#include "os/task.h"
#include <stdlib.h>
#include <xxhash.h>

#define LONGEST_PAUSE (10 * SECOND)
#define JOINING_PATIENCE (40 * SECOND) /* The client's TLS handshake has no time limit of its own. */
#define LEAVING_PATIENCE (3 * SECOND)
#define OFFLINE_STORM (10 * SECOND)
#define KNOWN_INCIDENTS (4 * FLEET_KEPT_REQUESTS)

enum link_state { LINK_DOWN, LINK_PREPARING, LINK_JOINING, LINK_UP };

/* Reads the credentials. */
struct preparation {
    struct task task;
    struct fleet *fleet;
    const struct settings *settings;
    json_t *call;
    struct error failure;
};

struct request_queue {
    struct fleet_message *items;
    size_t count, capacity;
};

struct fleet {
    uv_timer_t timer;
    struct fleet_host host;
    struct health_check check;
    int64_t started;

    enum link_state state;
    int64_t due;     /* Of the next attempt, the end of this one, or the next report. */
    int64_t left_by; /* 0 until fleet_leave. */
    unsigned failures;
    struct error failure;
    struct preparation *preparation;
    struct network_call following, requesting, reporting;

    int64_t server_ahead;  /* The server's clock less our event time. */
    int64_t created;       /* When the stream was. */
    int64_t last_sequence; /* In the stream. */
    int64_t heard_sequence;
    uint64_t known[KNOWN_INCIDENTS];
    size_t known_count;

    struct request_queue unsent, untaken;
    struct fleet_message report;
    bool has_news; /* The report has yet to be sent. */

    uint64_t sent, joined, declined, malformed;
    struct error latest_refusal;
};

static void advance(uv_timer_t *timer);

static void advance_soon(struct fleet *fleet)
{
    uv_timer_start(&fleet->timer, advance, 0, 0);
}

static bool queue_add(struct request_queue *queue, const struct fleet_message *request)
{
    if (queue->count == FLEET_KEPT_REQUESTS || !ARRAY_RESERVE(queue->items, queue->capacity, queue->count + 1))
        return false;
    queue->items[queue->count++] = *request;
    return true;
}

static struct fleet_message queue_take(struct request_queue *queue)
{
    struct fleet_message first = queue->items[0];
    memmove(queue->items, queue->items + 1, --queue->count * sizeof first);
    return first;
}

/* Returns whether it is new. */
static bool remember(struct fleet *fleet, const struct incident_id *id)
{
    uint64_t hash = XXH3_64bits(id->text, strlen(id->text));
    for (size_t i = 0; i < LESSER(fleet->known_count, KNOWN_INCIDENTS); i++)
        if (fleet->known[i] == hash)
            return false;
    fleet->known[fleet->known_count++ % KNOWN_INCIDENTS] = hash;
    return true;
}

/* Without a connection the stream may have moved on, so hosts that fire at about one time agree by the clock. */
void fleet_choose_id(struct fleet *fleet, struct incident_id *id)
{
    const char *group = fleet->host.settings->fleet.group;
    int64_t facts[] = {fleet->created, fleet->last_sequence, 0};
    if (fleet->state != LINK_UP)
        facts[2] = (clock_now() + fleet->server_ahead) / OFFLINE_STORM;
    XXH128_hash_t hash = XXH3_128bits_withSeed(facts, sizeof facts, XXH3_64bits(group, strlen(group)));
    struct incident_id next = incident_id_from(&hash);
    if (remember(fleet, &next))
        *id = next;
}

static void go_down(struct fleet *fleet, const struct error *failure)
{
    if (strcmp(failure->message, fleet->failure.message) != 0)
        log_warning("fleet: %s: %s", fleet->host.settings->fleet.url, failure->message);
    fleet->failure = *failure;
    fleet->state = LINK_DOWN;
    fleet->due = clock_now() + back_off(fleet->failures++, LONGEST_PAUSE);
    if (fleet->left_by)
        fleet->left_by = clock_now();
    advance_soon(fleet);
}

static void take_clock(struct fleet *fleet, const json_t *facts)
{
    fleet->server_ahead = time_add(json_count_of(facts, "clock_offset"), -clock_offset());
}

static void come_up(struct fleet *fleet, const json_t *greeting)
{
    const struct settings *settings = fleet->host.settings;
    log_info("fleet: joined the group %s at %s as %s", settings->fleet.group, settings->fleet.url,
             settings->fleet.name);
    take_clock(fleet, greeting);
    fleet->created = json_count_of(greeting, "created");
    fleet->last_sequence = json_count_of(greeting, "last_sequence");
    fleet->state = LINK_UP;
    fleet->failure = (struct error){0};
    fleet->due = 0;
    advance_soon(fleet);
}

/* A flood of them leaves a few lines in the log. */
static void note_refusal(struct fleet *fleet, uint64_t *count)
{
    ++*count;
    if (*count <= 16 || (*count & (*count - 1)) == 0)
        log_warning("fleet: %s", fleet->latest_refusal.message);
}

static void decline(struct fleet *fleet, const struct fleet_message *request, const char *why)
{
    error_set(&fleet->latest_refusal, CAUSE_FAILED, "incident %s of %s was not saved here, since %s",
              request->incident.text, request->host, why);
    note_refusal(fleet, &fleet->declined);
}

void fleet_offer_requests(struct fleet *fleet)
{
    while (fleet->untaken.count && fleet->host.has_room(fleet->host.context)) {
        struct fleet_message request = queue_take(&fleet->untaken);
        const char *refusal = fleet->host.requested(fleet->host.context, &request);
        fleet->joined += !refusal;
        if (refusal)
            decline(fleet, &request, refusal);
    }
}

static void take_request(struct fleet *fleet, const struct frame *frame)
{
    struct fleet_message request;
    struct error fault;
    if (!fleet_message_parse(FLEET_REQUESTS, frame->data, frame->size, &request, &fault)) {
        error_set(&fleet->latest_refusal, fault.cause, "a message was ignored, since %s", fault.message);
        note_refusal(fleet, &fleet->malformed);
        return;
    }
    int64_t server_time = LESSER(request.time, json_count_of(frame->head, "time"));
    request.time = LESSER(time_add(server_time, -fleet->server_ahead), clock_now());
    if (!remember(fleet, &request.incident) || request.time < fleet->started)
        return;
    if (!queue_add(&fleet->untaken, &request))
        decline(fleet, &request, "too many others wait");
    fleet_offer_requests(fleet);
}

static void on_heard(struct network_call *call, const struct frame *frame)
{
    struct fleet *fleet = CONTAINER_OF(call, struct fleet, following);
    if (fleet->state != LINK_UP) {
        fleet->heard_sequence = fleet->created == json_count_of(frame->head, "created") ? fleet->heard_sequence : 0;
        come_up(fleet, frame->head);
        return;
    }
    fleet->heard_sequence = json_count_of(frame->head, "sequence");
    fleet->last_sequence = GREATER(fleet->last_sequence, fleet->heard_sequence);
    take_request(fleet, frame);
}

static void on_lost(struct network_call *call, const json_t *reply, const struct error *failure)
{
    (void)reply;
    go_down(CONTAINER_OF(call, struct fleet, following), failure ? failure : &(struct error){CAUSE_FAILED, "closed"});
}

static void free_preparation(struct task *task)
{
    json_decref(((struct preparation *)task)->call);
    free(task);
}

static void prepare(struct task *task)
{
    struct preparation *preparation = (struct preparation *)task;
    preparation->call = fleet_follow_call(preparation->settings, FLEET_REQUESTS, &preparation->failure);
}

static void on_prepared(struct task *task)
{
    struct preparation *preparation = (struct preparation *)task;
    struct fleet *fleet = preparation->fleet;
    fleet->preparation = NULL;
    if (preparation->call) {
        json_object_update_new(preparation->call,
                               json_pack("{sb sI sI}", "creates", true, "created", (json_int_t)fleet->created,
                                         "after_sequence", (json_int_t)fleet->heard_sequence));
        network_call(fleet->host.network, &fleet->following, json_incref(preparation->call));
        fleet->state = LINK_JOINING;
        fleet->due = clock_now() + JOINING_PATIENCE;
        advance_soon(fleet);
    } else {
        go_down(fleet, &preparation->failure);
    }
    free_preparation(task);
}

static void start_joining(struct fleet *fleet)
{
    if (!(fleet->preparation = malloc(sizeof *fleet->preparation))) {
        go_down(fleet, &(struct error){CAUSE_MEMORY, "out of memory"});
        return;
    }
    *fleet->preparation = (struct preparation){
        {.work = prepare, .done = on_prepared, .free = free_preparation}, fleet, fleet->host.settings, .call = NULL};
    fleet->state = LINK_PREPARING;
    task_start(fleet->host.loop, &fleet->preparation->task);
}

/* After a failure the connection closes, and coming up again sends what is left. */
static void on_requested(struct network_call *call, const json_t *reply, const struct error *failure)
{
    (void)failure;
    struct fleet *fleet = CONTAINER_OF(call, struct fleet, requesting);
    if (!reply)
        return;
    fleet->sent++;
    queue_take(&fleet->unsent);
    advance_soon(fleet);
}

static void on_reported(struct network_call *call, const json_t *reply, const struct error *failure)
{
    (void)failure;
    struct fleet *fleet = CONTAINER_OF(call, struct fleet, reporting);
    if (!reply)
        return;
    take_clock(fleet, reply);
    fleet->failures = 0;
    advance_soon(fleet);
}

static void send_what_waits(struct fleet *fleet)
{
    const struct settings *settings = fleet->host.settings;
    if (fleet->unsent.count && !fleet->requesting.number) {
        struct fleet_message request = fleet->unsent.items[0];
        request.time = time_add(request.time, fleet->server_ahead);
        network_call(fleet->host.network, &fleet->requesting, fleet_publish_call(settings, FLEET_REQUESTS, &request));
    }
    if (fleet->has_news && !fleet->reporting.number) {
        fleet->has_news = false;
        network_call(fleet->host.network, &fleet->reporting, fleet_publish_call(settings, FLEET_HOSTS, &fleet->report));
    }
}

static void act_when_due(struct fleet *fleet)
{
    fleet->due = fleet->state == LINK_UP ? clock_now() + FLEET_REPORT_PERIOD : TIME_NEVER;
    if (fleet->state == LINK_DOWN)
        start_joining(fleet);
    else if (fleet->state == LINK_JOINING)
        network_reset(fleet->host.network, "the NATS server took the connection and did not answer");
    else if (fleet->state == LINK_UP && !fleet->left_by)
        fleet->check.ask(fleet->check.context);
}

static void advance(uv_timer_t *timer)
{
    struct fleet *fleet = CONTAINER_OF(timer, struct fleet, timer);
    if (fleet_has_left(fleet))
        return;
    if (fleet->due <= clock_now())
        act_when_due(fleet);
    if (fleet->state == LINK_UP)
        send_what_waits(fleet);
    int64_t next = fleet->left_by ? LESSER(fleet->due, fleet->left_by) : fleet->due;
    if (next != TIME_NEVER && !uv_is_active((uv_handle_t *)timer))
        uv_timer_start(timer, advance, clock_milliseconds_until(next), 0);
}

void fleet_announce(struct fleet *fleet, const struct incident_id *id, const struct firing *firing)
{
    remember(fleet, id);
    struct fleet_message request = {.incident = *id, .time = firing->time, .after = firing->options.after};
    text_put(request.host, sizeof request.host, fleet->report.host);
    text_put(request.rule, sizeof request.rule, firing->rule);
    fleet_message_put_reason(&request, firing->reason);
    if (!queue_add(&fleet->unsent, &request))
        log_warning("fleet: the other hosts will not hear of incident %s, since too many wait to be sent", id->text);
    advance_soon(fleet);
}

static void report_state(struct fleet *fleet, const char *state)
{
    text_put(fleet->report.state, sizeof fleet->report.state, state);
    fleet->has_news = true;
    advance_soon(fleet);
}

void fleet_report_health(struct fleet *fleet, bool is_healthy)
{
    if (!fleet->left_by)
        report_state(fleet, is_healthy ? "healthy" : "degraded");
}

void fleet_note_saved(struct fleet *fleet, const struct incident_id *id)
{
    fleet->report.incident = *id;
    fleet->has_news = true;
    advance_soon(fleet);
}

const char *fleet_failure(const struct fleet *fleet)
{
    return fleet->failure.cause ? fleet->failure.message : NULL;
}

void fleet_leave(struct fleet *fleet)
{
    if (fleet->left_by)
        return;
    fleet->left_by = clock_now() + LEAVING_PATIENCE;
    if (fleet->state == LINK_DOWN)
        fleet->due = 0;
    report_state(fleet, "stopped");
}

bool fleet_has_left(const struct fleet *fleet)
{
    bool is_reporting = fleet->state == LINK_UP && (fleet->has_news || fleet->reporting.number);
    return fleet->left_by && (clock_now() >= fleet->left_by || (!fleet->unsent.count && !is_reporting));
}

json_t *fleet_status(const struct fleet *fleet, struct string_list *problems, struct string_list *notes)
{
    const struct settings *settings = fleet->host.settings;
    if (fleet_failure(fleet))
        string_list_addf(problems, "This host is cut off from the group %s at %s, and keeps trying: %s.",
                         settings->fleet.group, settings->fleet.url, fleet_failure(fleet));
    if (fleet->latest_refusal.cause)
        string_list_addf(notes, "%s of the group's messages led to no snapshot. The latest: %s.",
                         count_text(fleet->declined + fleet->malformed).text, fleet->latest_refusal.message);
    return json_pack("{ss so sb sI sI sI sI sI}", "group", settings->fleet.group, "name",
                     json_repaired_string(settings->fleet.name), "connected", fleet->state == LINK_UP, "sent",
                     (json_int_t)fleet->sent, "unsent", (json_int_t)fleet->unsent.count, "joined",
                     (json_int_t)fleet->joined, "declined", (json_int_t)fleet->declined, "malformed",
                     (json_int_t)fleet->malformed);
}

struct fleet *fleet_create(const struct fleet_host *host)
{
    struct fleet *fleet = calloc(1, sizeof *fleet);
    if (!fleet)
        return NULL;
    uv_timer_init(host->loop, &fleet->timer);
    fleet->host = *host;
    fleet->started = clock_now();
    fleet->due = TIME_NEVER;
    fleet->following = (struct network_call){.heard = on_heard, .done = on_lost};
    fleet->requesting.done = on_requested;
    fleet->reporting.done = on_reported;
    fleet->report = (struct fleet_message){.version = FLIGHTREC_VERSION, .state = "starting"};
    text_put(fleet->report.host, sizeof fleet->report.host, host->settings->fleet.name);
    return fleet;
}

void fleet_start(struct fleet *fleet, struct health_check check)
{
    fleet->check = check;
    fleet->due = 0;
    advance_soon(fleet);
}

static void free_fleet(uv_handle_t *timer)
{
    struct fleet *fleet = CONTAINER_OF(timer, struct fleet, timer);
    free(fleet->unsent.items);
    free(fleet->untaken.items);
    free(fleet);
}

void fleet_close(struct fleet *fleet)
{
    if (!fleet)
        return;
    if (fleet->unsent.count)
        log_warning("fleet: the other hosts were not told of %zu incident(s)", fleet->unsent.count);
    if (fleet->preparation)
        task_abandon(&fleet->preparation->task);
    network_cancel(fleet->host.network, &fleet->following);
    network_cancel(fleet->host.network, &fleet->requesting);
    network_cancel(fleet->host.network, &fleet->reporting);
    uv_close((uv_handle_t *)&fleet->timer, free_fleet);
}
