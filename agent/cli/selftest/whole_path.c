#include "base/json.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "cli/selftest/trial_agent.h"
#include "event/value.h"
#include "os/process.h"
#include "snapshot/input.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define TURNS_OF_THE_RING 3
#define BYTES_BETWEEN_PAUSES (32 * KILOBYTE)
#define PAUSE_MILLISECONDS 5
#define FIRING_TEXT "fire"

struct trial {
    struct selftest *test;
    const struct selftest_source *source;
    const char *session;
    struct trial_agent agent;
    uint64_t written;
};

struct check_name {
    char text[32];
};

static struct check_name check_name(const struct trial *trial, const char *step)
{
    struct check_name name;
    snprintf(name.text, sizeof name.text, "%s %s", trial->session, step);
    return name;
}

/* Reports a step that did not pass, and returns whether it did. */
static bool require(struct trial *trial, const char *step, bool passed, const struct error *err)
{
    if (!passed)
        selftest_report(trial->test, check_name(trial, step).text, VERDICT_FAIL, "%s", err->message);
    return passed;
}

static bool start_agent(struct trial *trial)
{
    const struct selftest_source *source = trial->source;
    struct error err;
    char *rule = text_format("on('%s', { %s = '" FIRING_TEXT "' }):snapshot({ name = 'selftest' })", source->event,
                             source->field);
    json_t *status = NULL;
    if (rule ? trial_agent_start(&trial->agent, trial->test->folder, trial->session, rule, &err)
             : error_no_memory(&err))
        status = trial_agent_status(&trial->agent, &err);
    free(rule);
    if (!require(trial, "start", status != NULL, &err))
        return false;
    bool has_session = json_object_get(json_object_get(json_object_get(status, "sessions"), trial->session), "first");
    const char *problem = json_string_value(json_array_get(json_object_get(status, "problems"), 0));
    if (has_session)
        selftest_report(trial->test, check_name(trial, "start").text, VERDICT_PASS,
                        "an agent records into a ring of " SELFTEST_RING_SIZE);
    else
        selftest_report(trial->test, check_name(trial, "start").text, VERDICT_SKIP, "%s",
                        problem ? problem : "the agent has no such session");
    json_decref(status);
    return has_session;
}

/* Numbered from 1, and slowly enough that nothing need be lost. */
static bool write_events(struct trial *trial, struct error *err)
{
    const struct selftest_source *source = trial->source;
    bool written = !source->open || source->open(trial->agent.dir, err);
    while (written && trial->written * source->event_size < TURNS_OF_THE_RING * SELFTEST_RING_BYTES) {
        char number[24];
        snprintf(number, sizeof number, "%" PRIu64, ++trial->written);
        written = source->write(number, err);
        if (trial->written % (BYTES_BETWEEN_PAUSES / source->event_size) == 0)
            uv_sleep(PAUSE_MILLISECONDS);
    }
    return written && source->write(FIRING_TEXT, err);
}

/* The source's events in a snapshot, from the time at which it says that it is complete. */
struct tally {
    int64_t complete_from;
    uint64_t oldest, count, unnamed, undecoded;
    bool has_firing;
};

static void count_event(struct tally *tally, const struct selftest_source *source, const struct event *event,
                        const char *own_name, struct buffer *scratch)
{
    struct value text;
    double number;
    if (event->time < tally->complete_from || !schema_is_named(event->schema, source->event))
        return;
    if (!event_field(event, source->field, scratch, &text) || text.kind != VALUE_TEXT) {
        tally->undecoded++;
    } else if (value_as_number(&text, &number)) {
        tally->oldest = tally->count++ ? tally->oldest : (uint64_t)number;
        tally->unnamed += own_name && !(event->process && text_same(event->process, own_name));
    } else {
        tally->has_firing |= glob_match_part(FIRING_TEXT, text.text.data, text.text.size);
    }
}

static bool read_events(const struct trial *trial, struct input *input, struct tally *tally, struct error *err)
{
    const json_t *sessions = json_object_get(input_manifest(input), "sessions");
    if (!timestamp_parse(json_text_of(json_object_get(sessions, trial->session), "first"), &tally->complete_from, err))
        return false;
    struct process_info self;
    bool checks_name = trial->source->names_process && json_object_get(json_object_get(sessions, "kernel"), "first") &&
                       process_describe((uint32_t)uv_os_getpid(), &self);
    struct buffer scratch = {0};
    const struct event *event;
    enum read_result result;
    while ((result = input_next(input, &event, err)) == READ_EVENT)
        count_event(tally, trial->source, event, checks_name ? self.name : NULL, &scratch);
    buffer_free(&scratch);
    const struct string_list *warnings = input_warnings(input);
    return result == READ_END &&
           (!input_is_damaged(input) ||
            error_set(err, CAUSE_DAMAGED, "the snapshot is damaged: %s", warnings->count ? warnings->items[0] : ""));
}

static void judge(struct trial *trial, const json_t *session, const struct tally *tally)
{
    uint64_t lost = (uint64_t)json_count_of(session, "lost");
    uint64_t expected = tally->count ? trial->written - tally->oldest + 1 : 0;
    bool says_wrapped = json_is_true(json_object_get(session, "wrapped"));
    selftest_report(
        trial->test, check_name(trial, "wrap").text, says_wrapped && tally->oldest > 1 ? VERDICT_PASS : VERDICT_FAIL,
        "of %s events the ring kept those from number %s, and says that it %s", count_text(trial->written).text,
        count_text(tally->oldest).text, says_wrapped ? "wrapped" : "did not wrap");
    bool is_whole = tally->count && tally->count <= expected && expected - tally->count <= lost;
    bool decodes = tally->has_firing && !tally->undecoded && !tally->unnamed;
    selftest_report(trial->test, check_name(trial, "decode").text, is_whole && decodes ? VERDICT_PASS : VERDICT_FAIL,
                    "%s of those %s decode, %s the one that fired; %s were reported lost, and %s lack their process",
                    count_text(tally->count).text, count_text(expected).text, tally->has_firing ? "with" : "without",
                    count_text(lost).text, count_text(tally->unnamed).text);
}

static void check_snapshot(struct trial *trial, const char *folder)
{
    struct error err;
    struct input *input = NULL;
    struct tally tally = {0};
    if (require(trial, "decode",
                input_open(folder, trial->agent.dir, &input, &err) && read_events(trial, input, &tally, &err), &err))
        judge(trial, json_object_get(json_object_get(input_manifest(input), "sessions"), trial->session), &tally);
    input_close(input);
}

void selftest_whole_path(struct selftest *test, const struct selftest_source *source)
{
    struct trial trial = {.test = test, .source = source, .session = session_kind_name(source->session)};
    struct error err;
    if (start_agent(&trial)) {
        char *snapshot = write_events(&trial, &err) ? trial_agent_await_snapshot(&trial.agent, &err) : NULL;
        if (source->close)
            source->close();
        if (require(&trial, "rule", snapshot != NULL, &err)) {
            selftest_report(test, check_name(&trial, "rule").text, VERDICT_PASS,
                            "a rule on %s fired, and its snapshot was saved", source->event);
            check_snapshot(&trial, snapshot);
        }
        free(snapshot);
        if (require(&trial, "stop", trial_agent_stop(&trial.agent, &err), &err))
            selftest_report(test, check_name(&trial, "stop").text, VERDICT_PASS, "the agent stopped cleanly");
    }
    trial_agent_close(&trial.agent);
}
