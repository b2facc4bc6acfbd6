/* A script's life: its workers, what they send, and the timer that keeps them going. An idle script sets no timer.
 * A worker runs other people's code, so each message is checked, and a bad one ends the worker. */
#include "script/script.h"
#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "lua/allowance.h"
#include "os/clock.h"
#include "script/description.h"
#include "script/pacer.h"
#include "script/path_check.h"
#include "script/rule_activity.h"
#include <stdlib.h>

#define SHORTEST_BACK_OFF (250 * MILLISECOND)
#define LONGEST_BACK_OFF MINUTE
#define HEALTHY_LIFE (5 * MINUTE) /* After this long, a failure is a new matter. */
#define POLL_PERIOD (10 * MILLISECOND)
#define WATCH_PERIOD (100 * MILLISECOND)
#define FLUSH_SIZE ((size_t)64 << 10)
#define QUESTION_PATIENCE (5 * SECOND)
/* The worker's own watchdog comes first and knows the line; this leaves it room even on a busy machine. */
#define SILENT_TIMEOUTS 3
#define SILENCE_MARGIN (7 * SECOND)

struct question {
    struct question *next;
    int64_t asked_at;
    void (*done)(void *context, json_t *rules);
    void *context;
};

struct script {
    const struct script_host *host;
    struct script_source source;
    struct load_listener listener; /* Zeroed once it has been told. */
    uv_timer_t timer;
    bool is_closed, has_begun;
    bool awaits_former; /* The script that it replaces has yet to finish. */

    /* From what the first worker declared. */
    struct declaration declaration;
    struct path_check *path_check;
    struct event_queue *queue;
    struct rule_activity *activity;
    struct pacer pacer;

    struct worker *worker; /* NULL between workers. */
    bool worker_has_loaded;
    struct buffer incoming;
    int64_t polled_at, silence; /* For how long an answer has been owed. */
    struct question *questions;
    size_t unwanted_answers; /* To questions that were given up on. */

    struct {
        int64_t give_up_at;
        void (*done)(void *context);
        void *context;
        struct script *heir; /* Takes the open spans; or NULL. */
        bool has_asked, has_handed_over;
    } finish;
    int64_t restart_at, back_off;
    uint64_t failures, notes_left_out;
    struct allowance notes;
    char last_failure[SCRIPT_FAULT_CAPACITY];
};

uint64_t script_worst_memory(const struct settings *settings)
{
    return settings->triggers.memory + 2 * (uint64_t)worker_queue_limit(settings);
}

static void on_timer(uv_timer_t *timer)
{
    script_poll(timer->data);
}

static void wake_within(struct script *script, int64_t delay)
{
    uint64_t milliseconds = (uint64_t)(delay / MILLISECOND) + (delay % MILLISECOND != 0);
    bool is_soon_enough =
        uv_is_active((uv_handle_t *)&script->timer) && uv_timer_get_due_in(&script->timer) <= milliseconds;
    if (!script->is_closed && !is_soon_enough)
        uv_timer_start(&script->timer, on_timer, milliseconds, 0);
}

static void wake_soon(void *context)
{
    struct script *script = context;
    wake_within(script, script->worker_has_loaded ? POLL_PERIOD : MILLISECOND);
}

static json_t *explain(const struct script *script, const json_t *from_worker)
{
    json_t *rules = rule_activity_explain(script->activity, from_worker);
    for (size_t i = 0; script->failures && i < json_array_size(rules); i++)
        json_object_set_new(json_array_get(rules, i), "last_failure", json_string(script->last_failure));
    return rules;
}

static void answer_oldest_question(struct script *script, const json_t *from_worker)
{
    struct question question = *script->questions;
    free(script->questions);
    script->questions = question.next;
    question.done(question.context, explain(script, from_worker));
}

static void end_worker(struct script *script)
{
    if (script->queue)
        event_queue_set_worker(script->queue, NULL);
    worker_close(script->worker);
    path_check_cancel(script->path_check);
    script->worker = NULL;
    script->path_check = NULL;
    script->worker_has_loaded = false;
    while (script->questions)
        answer_oldest_question(script, NULL);
}

static void tell_listener(struct script *script, const struct error *failure)
{
    struct load_listener listener = script->listener;
    script->listener = (struct load_listener){0};
    listener.loaded(listener.context, script, failure);
}

/* Ends the worker. Before the first load that is the script's failure; afterwards a restart follows. */
static void fail(struct script *script, uint32_t line, const char *text)
{
    int64_t now = clock_now();
    bool was_healthy = script->worker_has_loaded && now - worker_position(script->worker)->started_at >= HEALTHY_LIFE;
    script_source_locate(&script->source, line, text, script->last_failure);
    script->failures++;
    end_worker(script);
    if (script->listener.loaded) {
        struct error failure;
        error_set(&failure, CAUSE_USAGE, "%s", script->last_failure);
        tell_listener(script, &failure);
    } else if (script->host->is_replay) {
        log_error("%s", script->last_failure);
    } else {
        script->back_off = GREATER(SHORTEST_BACK_OFF, was_healthy ? 0 : LESSER(LONGEST_BACK_OFF, 2 * script->back_off));
        script->restart_at = now + script->back_off;
        log_error("%s; restarting the script in %s", script->last_failure, duration_text(script->back_off).text);
    }
    wake_soon(script);
}

static void on_paths_checked(void *context, uint32_t line, const struct error *failure)
{
    struct script *script = context;
    script->path_check = NULL;
    if (failure)
        fail(script, line, failure->message);
    else
        tell_listener(script, NULL);
}

static void take_declaration(struct script *script, json_t *document)
{
    struct error err;
    uint32_t line = 0;
    if (!declaration_read(&script->declaration, document, &line, &err)) {
        fail(script, line, err.message);
        return;
    }
    script->pacer = pacer_make(script->host, script->declaration.sessions);
    bool checks_paths = !script->host->is_replay && script->host->settings->triggers.allow_read.count;
    if (!(script->queue = event_queue_create(&script->declaration, wake_soon, script)) ||
        !(script->activity = rule_activity_create(&script->declaration, script->queue)) ||
        (checks_paths && !(script->path_check = path_check_start(&script->declaration, on_paths_checked, script)))) {
        fail(script, 0, "the agent ran out of memory");
        return;
    }
    event_queue_set_worker(script->queue, script->worker);
    if (!checks_paths)
        tell_listener(script, NULL);
}

static const char *read_text(struct cursor *body)
{
    const char *text = cursor_text(body);
    size_t size = strlen(text);
    return !body->failed && size <= WIRE_MAX_TEXT && utf8_valid_prefix(text, size) == size ? text : NULL;
}

static json_t *read_document(const struct cursor *body)
{
    return json_loadb((const char *)body->at, cursor_left(body), 0, NULL);
}

static bool on_loaded(struct script *script, struct cursor *body)
{
    json_t *document = script->worker_has_loaded ? NULL : read_document(body);
    if (!document)
        return false;
    script->worker_has_loaded = true;
    if (!script->declaration.document) {
        take_declaration(script, document);
        return true;
    }
    if (!json_equal(document, script->declaration.document))
        fail(script, 0, "the script declared other rules when it was loaded again");
    json_decref(document);
    return true;
}

static bool on_fault(struct script *script, struct cursor *body)
{
    struct wire_fault fault;
    const char *text = wire_read(body, &fault, sizeof fault) ? read_text(body) : NULL;
    if (!text || !fault.is_fatal)
        return text && script->activity && rule_activity_fail(script->activity, &fault, text);
    bool is_of_rule = !fault.line && fault.rule < script->declaration.declared_rule_count;
    fail(script, is_of_rule ? script->declaration.rules[fault.rule].line : fault.line, text);
    return true;
}

/* Only a state is a sign of life: a script that notes in an endless loop is still hung. */
static bool on_state(struct script *script, struct cursor *body)
{
    struct wire_state state;
    if (!wire_read(body, &state, sizeof state) || !worker_take_state(script->worker, &state))
        return false;
    script->silence = 0;
    for (struct wire_count count; cursor_left(body) > 0;) {
        if (!wire_read(body, &count, sizeof count))
            return false;
        if (script->worker_has_loaded && count.counter == COUNTER_NOTES_LEFT_OUT)
            script->notes_left_out += count.increase;
        else if (script->worker_has_loaded && !rule_activity_count(script->activity, &count))
            return false;
    }
    return true;
}

static bool on_firing(struct script *script, struct cursor *body)
{
    struct wire_firing head;
    const char *reason = wire_read(body, &head, sizeof head) ? read_text(body) : NULL;
    const char *options = cursor_text(body), *evidence = cursor_text(body);
    return reason && !body->failed && rule_activity_fire(script->activity, &head, reason, options, evidence);
}

static bool on_note(struct script *script, struct cursor *body)
{
    const char *text = read_text(body);
    if (text && (script->host->is_replay || allowance_take(&script->notes, clock_now(), ALLOWANCE_AGENT_SCALE)))
        script->host->noted(script->host->context, &script->source, text);
    else
        script->notes_left_out++;
    return text != NULL;
}

static bool on_explained(struct script *script, struct cursor *body)
{
    if (script->unwanted_answers > 0) {
        script->unwanted_answers--;
        return true;
    }
    json_t *rules = script->questions ? read_document(body) : NULL;
    if (!rules)
        return false;
    answer_oldest_question(script, rules);
    json_decref(rules);
    return true;
}

/* An heir that has been restarted meanwhile has missed the first pieces. */
static bool on_handed(struct script *script, const struct cursor *piece)
{
    struct script *heir = script->finish.heir;
    if (!script->finish.has_asked || script->finish.has_handed_over || heir->failures ||
        worker_backlog(heir->worker) > 2 * worker_queue_limit(script->host->settings))
        return false;
    worker_send_inheritance(heir->worker, *piece);
    script->finish.has_handed_over = cursor_left(piece) == 0;
    worker_flush(heir->worker);
    return true;
}

static bool handle(struct script *script, struct wire_message *message)
{
    bool is_running = script->worker_has_loaded && script->has_begun;
    switch (message->type) {
    case WIRE_LOADED:
        return on_loaded(script, &message->body);
    case WIRE_FAULT:
        return on_fault(script, &message->body);
    case WIRE_STATE:
        return on_state(script, &message->body);
    case WIRE_FIRING:
        return is_running && on_firing(script, &message->body);
    case WIRE_RECORD:
        return is_running && cursor_left(&message->body) == sizeof(uint16_t) &&
               rule_activity_record(script->activity, cursor_u16(&message->body));
    case WIRE_NOTE:
        return is_running && on_note(script, &message->body);
    case WIRE_HANDED:
        return on_handed(script, &message->body);
    case WIRE_EXPLAINED:
        return on_explained(script, &message->body);
    default:
        return false;
    }
}

static void pace(struct script *script, bool may_send);

void script_receive(struct script *script, const void *bytes, size_t size)
{
    buffer_append(&script->incoming, bytes, size);
    if (script->incoming.failed) {
        fail(script, 0, "the agent ran out of memory");
        return;
    }
    struct cursor stream = cursor_over(script->incoming.data, script->incoming.size);
    struct wire_message message;
    for (enum wire_result result; script->worker && (result = wire_next(&stream, &message)) != WIRE_INCOMPLETE;)
        if (result == WIRE_OVERSIZED || !handle(script, &message))
            fail(script, 0, "the worker sent a message that is malformed or too large, and was killed");
    buffer_consume(&script->incoming, script->incoming.size - cursor_left(&stream));
    /* The next progress is left to the timer, so that it and the answers do not chase each other. */
    if (script->worker)
        pace(script, false);
}

static void on_received(void *context, const void *bytes, size_t size)
{
    script_receive(context, bytes, size);
}

static void on_worker_failed(void *context, const char *why)
{
    fail(context, 0, why);
}

static bool start_worker(struct script *script, struct error *err)
{
    buffer_clear(&script->incoming);
    script->silence = 0;
    script->unwanted_answers = 0;
    script->restart_at = TIME_NEVER;
    if (!worker_start(script->host, &script->source, (struct worker_listener){script, on_received, on_worker_failed},
                      &script->worker, err))
        return false;
    if (script->queue)
        event_queue_set_worker(script->queue, script->worker);
    if (script->has_begun)
        worker_send_beginning(script->worker, clock_now());
    wake_soon(script);
    return true;
}

bool script_is_idle(const struct script *script)
{
    return !script->worker || worker_is_idle(script->worker);
}

static bool owes_answer(const struct script *script)
{
    return script->worker && (!script->worker_has_loaded || !worker_is_idle(script->worker));
}

/* A pause of the agent itself, as in a suspended machine, does not count against the worker. */
static void watch_worker(struct script *script, int64_t now)
{
    int64_t elapsed = LESSER(now - script->polled_at, 2 * WATCH_PERIOD);
    int64_t patience = SILENT_TIMEOUTS * script->host->settings->triggers.timeout + SILENCE_MARGIN;
    script->polled_at = now;
    script->silence = owes_answer(script) ? script->silence + elapsed : 0;
    struct error err;
    if (script->silence > patience) {
        error_set(&err, CAUSE_TIMEOUT, "the worker did not answer for %s, and was killed",
                  duration_text(patience).text);
        fail(script, 0, err.message);
    }
    for (; script->questions && now - script->questions->asked_at > QUESTION_PATIENCE; script->unwanted_answers++)
        answer_oldest_question(script, NULL);
    if (now >= script->restart_at && script->pacer.end == TIME_NEVER && !start_worker(script, &err))
        fail(script, 0, err.message);
}

/* A worker that has not finished in time is ended, so that it fires no more. */
static void finish_if_done(struct script *script, int64_t now)
{
    struct script *heir = script->finish.heir;
    bool has_run_all = script->worker && pacer_has_reached_end(&script->pacer, script->worker);
    if (has_run_all && heir && !script->finish.has_asked) {
        script->finish.has_asked = true;
        script->finish.give_up_at = GREATER(script->finish.give_up_at, now + QUESTION_PATIENCE);
        worker_ask_for_handover(script->worker);
        worker_flush(script->worker);
    }
    bool is_done = heir ? script->finish.has_handed_over : has_run_all;
    if (script->worker && !is_done && now >= script->finish.give_up_at) {
        end_worker(script);
        event_queue_report_drops(script->queue, true);
    }
    if (!is_done && script->worker)
        return;
    if (heir && !is_done)
        log_warning("%s had stopped or was far behind, so the spans that were open at the reload are forgotten",
                    script->source.label);
    if (heir) {
        heir->awaits_former = false;
        wake_within(heir, 0);
    }
    void (*done)(void *) = script->finish.done;
    script->finish.done = NULL;
    done(script->finish.context);
}

static void plan_next_poll(struct script *script, int64_t now)
{
    int64_t pause = TIME_NEVER;
    if (script->finish.done)
        pause = POLL_PERIOD;
    else if (script->worker && script->has_begun)
        pause = pacer_pause(&script->pacer, script->worker, now);
    else if (script->restart_at != TIME_NEVER && script->pacer.end == TIME_NEVER)
        pause = GREATER(script->restart_at - now, POLL_PERIOD);
    if (owes_answer(script) || script->questions || (script->queue && event_queue_has_unreported_drops(script->queue)))
        pause = LESSER(pause, WATCH_PERIOD);
    if (pause != TIME_NEVER)
        wake_within(script, pause);
}

/* Each step may call the host, which may close the script. */
static void pace(struct script *script, bool may_send)
{
    int64_t now = clock_now();
    if (!script->is_closed)
        watch_worker(script, now);
    bool has_told = script->worker && script->has_begun && !script->awaits_former &&
                    pacer_advance(&script->pacer, script->worker, now, may_send);
    if (script->worker && (has_told || !script->worker_has_loaded || worker_unflushed(script->worker) >= FLUSH_SIZE))
        worker_flush(script->worker);
    if (!script->is_closed && script->queue)
        event_queue_report_drops(script->queue, script->finish.done != NULL);
    if (!script->is_closed && script->finish.done)
        finish_if_done(script, now);
    plan_next_poll(script, now);
}

void script_poll(struct script *script)
{
    pace(script, true);
}

static void free_script(uv_handle_t *timer)
{
    struct script *script = timer->data;
    rule_activity_free(script->activity);
    event_queue_free(script->queue);
    declaration_free(&script->declaration);
    buffer_free(&script->incoming);
    free(script->source.label);
    free(script->source.stem);
    free(script->source.text);
    free(script);
}

void script_close(struct script *script)
{
    if (!script || script->is_closed)
        return;
    script->is_closed = true;
    end_worker(script);
    uv_close((uv_handle_t *)&script->timer, free_script);
}

bool script_start(const struct script_host *host, const struct script_source *source, struct load_listener listener,
                  struct script **out, struct error *err)
{
    struct script *script = malloc(sizeof *script);
    if (!script)
        return error_no_memory(err);
    *script = (struct script){
        host,
        {source->origin, text_copy(source->label), text_copy(source->stem), text_copy(source->text)},
        listener,
        .declaration = {.host = host, .source = &script->source},
        .pacer = pacer_make(host, 0),
    };
    uv_timer_init(host->loop, &script->timer);
    script->timer.data = script;
    bool has_memory = script->source.label && script->source.stem && script->source.text;
    if (!(has_memory ? start_worker(script, err) : error_no_memory(err))) {
        script_close(script);
        return error_wrap(err, "%s", source->label);
    }
    *out = script;
    return true;
}

void script_begin(struct script *script, int64_t time)
{
    script->has_begun = true;
    if (script->worker)
        worker_send_beginning(script->worker, time);
    wake_soon(script);
    description_log_doubts(&script->declaration);

    json_t *notes = description_of_notes(&script->declaration);
    for (size_t i = 0; i < json_array_size(notes) && !script->is_closed; i++)
        script->host->noted(script->host->context, &script->source, json_string_value(json_array_get(notes, i)));
    json_decref(notes);
}

void script_take_over(struct script *script, struct script *former, int64_t time, void (*done)(void *context),
                      void *context)
{
    script->awaits_former = true;
    former->finish.heir = script;
    script_finish(former, time, done, context);
    event_queue_begin_after(script->queue, time);
    script_begin(script, time);
}

void script_finish(struct script *script, int64_t time, void (*done)(void *context), void *context)
{
    const struct settings *settings = script->host->settings;
    int64_t patience = settings->triggers.max_wait + settings->triggers.timeout;
    event_queue_end_at(script->queue, time);
    script->pacer.end = time;
    script->finish.give_up_at = script->host->is_replay ? TIME_NEVER : time_add(clock_now(), patience);
    script->finish.done = done;
    script->finish.context = context;
    wake_within(script, 0);
}

const struct script_source *script_source_of(const struct script *script)
{
    return &script->source;
}

struct declaration *script_declaration(struct script *script)
{
    return &script->declaration;
}

struct event_queue *script_queue(struct script *script)
{
    return script->queue;
}

uint32_t script_worker_pid(const struct script *script)
{
    return script->worker ? worker_pid(script->worker) : 0;
}

void script_status(struct script *script, json_t *rules, struct string_list *problems)
{
    rule_activity_status(script->activity, rules, problems);
    const char *label = script->source.label;
    if (script->failures)
        string_list_addf(problems, "%s. The script has stopped %s time(s) and %s; fix it and run `flightrec reload`",
                         script->last_failure, count_text(script->failures).text,
                         script->worker ? "was restarted" : "is not running");
    if (event_queue_dropped(script->queue))
        string_list_addf(problems,
                         "%s missed %s event(s), which are still recorded; narrow its sources with a match table",
                         label, count_text(event_queue_dropped(script->queue)).text);
    if (script->notes_left_out)
        string_list_addf(problems, "%s writes notes too fast, and %s were left out; note less often", label,
                         count_text(script->notes_left_out).text);
}

bool script_has_faults(const struct script *script)
{
    struct string_list errors = {0};
    rule_activity_status(script->activity, NULL, &errors);
    bool has_faults = errors.count || script->failures;
    string_list_free(&errors);
    return has_faults;
}

static void send_question(struct script *script, const json_t *catalog)
{
    json_t *subscriptions = json_array();
    for (size_t i = 0; i < script->declaration.subscription_count; i++) {
        const struct subscription_counts *counts = event_queue_counts(script->queue, i);
        json_array_append_new(subscriptions, json_pack("{sI ss*}", "seen", (json_int_t)counts->seen, "miss",
                                                       counts->miss[0] ? counts->miss : NULL));
    }
    worker_send_question(script->worker, subscriptions, catalog);
    json_decref(subscriptions);
    worker_flush(script->worker);
}

void script_explain(struct script *script, const json_t *catalog, void (*done)(void *context, json_t *rules),
                    void *context)
{
    bool can_ask = script->worker && worker_unflushed(script->worker) <= worker_queue_limit(script->host->settings);
    struct question *question = can_ask ? malloc(sizeof *question) : NULL;
    if (!question) {
        done(context, explain(script, NULL));
        return;
    }
    *question = (struct question){NULL, clock_now(), done, context};
    struct question **end = &script->questions;
    while (*end)
        end = &(*end)->next;
    *end = question;

    script_poll(script); /* What is already due is counted in the answer. */
    if (script->worker && script->questions)
        send_question(script, catalog);
}
