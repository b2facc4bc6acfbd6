#include "analysis/remarks.h"
#include "base/array.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "event/own.h"
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static struct moment moment_at(enum moment_kind kind, const struct event *event, const char *title)
{
    struct moment moment = {.kind = kind, .time = event->time, .pid = event->pid, .tid = event->tid};
    text_extend(moment.title, sizeof moment.title, title);
    return moment;
}

struct moment moment_of_exception(const struct event *event, struct text_scratch *scratch)
{
    struct moment moment = moment_at(MOMENT_EXCEPTION, event, field_text(event, "type", scratch));
    text_extend(moment.text, sizeof moment.text, field_text(event, "message", scratch));
    return moment;
}

static void describe_signal(int64_t signal, char *text, size_t capacity)
{
    /* Linux's numbers, on whichever platform this runs. */
    static const char *const names[] = {
        "",          " (SIGHUP)",  " (SIGINT)", " (SIGQUIT)", " (SIGILL)", " (SIGTRAP)", " (SIGABRT)", " (SIGBUS)",
        " (SIGFPE)", " (SIGKILL)", "",          " (SIGSEGV)", "",          " (SIGPIPE)", "",           " (SIGTERM)"};
    snprintf(text, capacity, "signal %" PRId64 "%s", signal, (uint64_t)signal < COUNT_OF(names) ? names[signal] : "");
}

static void describe_code(int64_t code, char *text, size_t capacity)
{
    static const struct {
        uint32_t status;
        const char *meaning;
    } windows_statuses[] = {
        {0xC0000005, " (access violation)"},
        {0xC00000FD, " (stack overflow)"},
        {0xC000013A, " (Ctrl-C, or its console closed)"},
        {0xC0000374, " (heap corruption)"},
        {0xC0000409, " (fail fast)"},
        {0xE0434352, " (unhandled .NET exception)"},
    };
    const char *meaning = "";
    for (size_t i = 0; i < COUNT_OF(windows_statuses); i++)
        if (windows_statuses[i].status == (uint32_t)code)
            meaning = windows_statuses[i].meaning;
    if (code >= INT16_MIN && code <= UINT16_MAX)
        snprintf(text, capacity, "code %" PRId64, code);
    else
        snprintf(text, capacity, "code 0x%08" PRIX32 "%s", (uint32_t)code, meaning);
}

struct moment moment_of_exit(const struct event *event, struct text_scratch *scratch)
{
    const char *cause = field_text(event, "cause", scratch);
    bool is_failure = *cause && strcmp(cause, "ok") != 0 && strcmp(cause, "unknown") != 0;
    struct moment moment = moment_at(is_failure ? MOMENT_FAILURE : MOMENT_EXIT, event, cause);
    int64_t number;
    if (event_integer(event, "signal", &number) && number != 0)
        describe_signal(number, moment.text, sizeof moment.text);
    else if (event_integer(event, "code", &number))
        describe_code(number, moment.text, sizeof moment.text);
    return moment;
}

static void tell_remark(const struct observer *observer, const struct event *event, struct text_scratch *scratch)
{
    struct moment moment = moment_at(MOMENT_REMARK, event, event->schema->name);
    const char *field = text_same(event->schema->name, OWN_LINE) ? "line" : "text";
    text_extend(moment.text, sizeof moment.text, field_text(event, field, scratch));
    observer->moment(observer->context, &moment, event);
}

static void tell_reading(const struct observer *observer, const struct event *event, const char *name,
                         const struct value *value)
{
    struct reading reading = {.name = name, .pid = event->pid, .time = event->time};
    if (value_as_number(value, &reading.value) && isfinite(reading.value))
        observer->reading(observer->context, &reading);
}

static void tell_metric(const struct observer *observer, const struct event *event, struct text_scratch *scratch)
{
    char name[NAME_CAPACITY] = "";
    struct value value;
    text_extend(name, sizeof name, field_text(event, "name", scratch));
    if (event_field(event, "value", &scratch->value, &value))
        tell_reading(observer, event, name, &value);
}

static void tell_counter(const struct observer *observer, const struct event *event, struct text_scratch *scratch)
{
    struct value payload, value;
    if (!event_field(event, "Payload", &scratch->value, &payload) || payload.kind != VALUE_MAP ||
        !value_member(&payload, "Name", &scratch->value, &value))
        return;
    char name[NAME_CAPACITY] = "";
    buffer_clear(&scratch->text);
    buffer_printf(&scratch->text, "counter/%s/", event->schema->provider);
    value_append_text(&scratch->text, &value);
    text_extend(name, sizeof name, buffer_text(&scratch->text));
    if (value_member(&payload, "Mean", &scratch->value, &value) ||
        value_member(&payload, "Increment", &scratch->value, &value))
        tell_reading(observer, event, name, &value);
}

/* A series for each set of tags. A counter gives its increase in the interval, and a histogram its mean. */
static void tell_instrument(const struct observer *observer, const struct event *event, struct text_scratch *scratch)
{
    static const char *const parts[][2] = {{"meterName", "counter/"}, {"instrumentName", "/"}, {"tags", " "}};
    char name[NAME_CAPACITY] = "";
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const char *text = field_text(event, parts[i][0], scratch);
        text_extend(name, sizeof name, *text ? parts[i][1] : "");
        text_extend(name, sizeof name, text);
    }
    const char *kind = event->schema->name;
    bool is_histogram = text_starts_with(kind, "Histogram");
    const char *field = is_histogram                        ? "sum"
                        : text_starts_with(kind, "Gauge")   ? "lastValue"
                        : text_starts_with(kind, "Counter") ? "rate"
                                                            : "value";
    struct value value;
    double number;
    int64_t count = 1;
    if (event_field(event, field, &scratch->value, &value) && value_as_number(&value, &number) &&
        (!is_histogram || event_integer(event, "count", &count)) && count > 0)
        tell_reading(observer, event, name, &(struct value){.kind = VALUE_FLOAT, .real = number / (double)count});
}

static void tell_loss(const struct observer *observer, const struct event *event, int64_t offset,
                      struct text_scratch *scratch)
{
    struct loss loss = {.from = event->time, .to = event->time, .pid = event->pid, .place = LOSS_RUNTIME};
    bool is_kernel = strcmp(field_text(event, "session", scratch), session_kind_name(SESSION_KERNEL)) == 0;
    loss.session = is_kernel ? SESSION_KERNEL : SESSION_USER;
    const char *where = field_text(event, "where", scratch);
    for (enum loss_place place = 0; place < LOSS_PLACE_COUNT; place++)
        if (strcmp(where, loss_place_name(place)) == 0)
            loss.place = place;
    int64_t count = 0;
    if (event_integer(event, "count", &count) && count > 0)
        loss.count = (uint64_t)count;
    if (event_integer(event, "from", &loss.from))
        loss.from = time_add(loss.from, -offset);
    if (event_integer(event, "to", &loss.to))
        loss.to = time_add(loss.to, -offset);
    observer->loss(observer->context, &loss);
}

void remarks_tell(const struct observer *observer, enum type_role role, const struct event *event, int64_t offset,
                  struct text_scratch *scratch)
{
    if (role == ROLE_REMARK && observer->moment)
        tell_remark(observer, event, scratch);
    else if (role == ROLE_METRIC && observer->reading)
        tell_metric(observer, event, scratch);
    else if (role == ROLE_COUNTER && observer->reading)
        tell_counter(observer, event, scratch);
    else if (role == ROLE_INSTRUMENT && observer->reading)
        tell_instrument(observer, event, scratch);
    else if (role == ROLE_LOSS && observer->loss)
        tell_loss(observer, event, offset, scratch);
}
