/* A script's life: its first worker, each restart, and its end. */
#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "os/clock.h"
#include "recorder/script_state.h"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define SHORTEST_BACK_OFF (250 * MILLISECOND)
#define LONGEST_BACK_OFF MINUTE
#define HEALTHY_LIFE (5 * MINUTE) /* After this long, a failure is a new matter. */
#define SMALLEST_QUEUE (4 * MEGABYTE)
#define LARGEST_QUEUE GIGABYTE

static size_t queue_limit_of(const struct settings *settings)
{
    return (size_t)GREATER(SMALLEST_QUEUE, LESSER(LARGEST_QUEUE, settings->triggers.memory / 2));
}

uint64_t script_worst_memory(const struct settings *settings)
{
    return settings->triggers.memory + 2 * (uint64_t)queue_limit_of(settings);
}

static void free_script(uv_handle_t *timer)
{
    struct script *script = timer->data;
    script_free_declaration(script);
    string_list_free(&script->allowed_globs);
    string_list_free(&script->typed_globs);
    buffer_free(&script->outgoing);
    buffer_free(&script->incoming);
    buffer_free(&script->scratch);
    free(script->source.label);
    free(script->source.stem);
    free(script->source.text);
    free(script);
}

struct script *script_create(const struct script_host *host, const struct script_source *source)
{
    struct script *script = calloc(1, sizeof *script);
    if (!script)
        return NULL;
    script->host = host;
    script->source = (struct script_source){source->origin, text_copy(source->label), text_copy(source->stem),
                                            text_copy(source->text)};
    script->queue_limit = queue_limit_of(host->settings);
    script->finish.time = script->restart_at = TIME_NEVER;
    script->barrier.time = script->taken_over_at = INT64_MIN;
    uv_timer_init(host->loop, &script->timer);
    script->timer.data = script;
    if (script->source.label && script->source.stem && script->source.text)
        return script;
    script_close(script);
    return NULL;
}

bool script_start(const struct script_host *host, const struct script_source *source, struct script **out,
                  struct error *err)
{
    struct script *script = script_create(host, source);
    if (!script)
        return error_no_memory(err);
    if (!script_link_open(script, err)) {
        script_close(script);
        return error_wrap(err, "%s", source->label);
    }
    *out = script;
    return true;
}

static void abandon_questions(struct script *script)
{
    while (script->questions)
        script_answer_question(script, NULL);
}

void script_close(struct script *script)
{
    if (!script || script->is_closed)
        return;
    script->is_closed = true;
    script_link_close(script);
    abandon_questions(script);
    uv_close((uv_handle_t *)&script->timer, free_script);
}

const struct script_source *script_source_of(const struct script *script)
{
    return &script->source;
}

static void send_beginning(struct script *script, int64_t time)
{
    size_t start = wire_begin(&script->outgoing, WIRE_BEGIN);
    buffer_append_u64(&script->outgoing, (uint64_t)time);
    script_end_message(script, start);
    script->run.earliest_untold = INT64_MIN; /* The answer to a progress names the first deadline. */
    script_wake_soon(script);
}

void script_begin(struct script *script, int64_t time)
{
    script->has_begun = true;
    if (script->run.link)
        send_beginning(script, time);
    script_warn_of_doubts(script);

    size_t index;
    const json_t *note;
    json_array_foreach (json_object_get(script->description, "notes"), index, note)
        if (!script->is_closed)
            script->host->noted(script->host->context, script, json_string_value(note));
}

void script_take_over(struct script *script, int64_t time)
{
    script->taken_over_at = time;
    script_begin(script, time);
}

void script_locate(const struct script *script, uint32_t line, const char *text, char out[SCRIPT_FAULT_CAPACITY])
{
    struct buffer located = {0};
    buffer_append_text(&located, script->source.label);
    if (line)
        buffer_printf(&located, ":%u", (unsigned)line);
    buffer_printf(&located, ": %s", text);
    text_put(out, SCRIPT_FAULT_CAPACITY, buffer_text(&located));
    buffer_free(&located);
}

static void count_events_in_flight_as_dropped(struct script *script, int64_t now)
{
    const struct script_run *run = &script->run;
    for (size_t i = 0; i < script->subscription_count; i++) {
        script->subscriptions[i].dropped += script->subscriptions[i].in_flight;
        script->subscriptions[i].in_flight = 0;
    }
    enum session_kind session = script->sessions == SESSION_BIT(SESSION_KERNEL) ? SESSION_KERNEL : SESSION_USER;
    int64_t proven = proof_for(EVENT_NO_ID, run->progress.proven, &run->progress.apart);
    int64_t from = GREATER(run->started_at, LESSER(run->state.first_held, LESSER(proven, now)));
    if (run->events_sent > run->state.events_done)
        script_count_drop(script, session, run->events_sent - run->state.events_done, from, now);
}

static void schedule_restart(struct script *script)
{
    int64_t now = clock_now();
    count_events_in_flight_as_dropped(script, now);
    bool was_healthy = script->run.is_loaded && now - script->run.started_at >= HEALTHY_LIFE;
    script->back_off =
        was_healthy ? SHORTEST_BACK_OFF : GREATER(SHORTEST_BACK_OFF, LESSER(LONGEST_BACK_OFF, 2 * script->back_off));
    script->restart_at = now + script->back_off;
    log_error("%s; restarting the script in %s", script->last_failure, duration_text(script->back_off).text);
}

void script_fail(struct script *script, uint32_t line, const char *format, ...)
{
    char text[SCRIPT_FAULT_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    script_locate(script, line, text, script->last_failure);
    script->failures++;
    script_link_close(script);

    if (!script->description) {
        struct error failure;
        error_set(&failure, CAUSE_USAGE, "%s", script->last_failure);
        script->host->loaded(script->host->context, script, &failure);
        return;
    }
    if (script->host->is_replay)
        log_error("%s", script->last_failure);
    else
        schedule_restart(script);
    abandon_questions(script);
    script_wake_soon(script);
}

void script_give_up(struct script *script)
{
    count_events_in_flight_as_dropped(script, clock_now());
    script_link_close(script);
    script_report_drops(script);
    abandon_questions(script);
}

void script_restart(struct script *script)
{
    struct error err;
    script->restart_at = TIME_NEVER;
    if (!script_link_open(script, &err))
        script_fail(script, 0, "%s", err.message);
    else if (script->has_begun)
        send_beginning(script, clock_now());
}
