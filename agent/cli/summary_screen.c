#include "cli/summary_screen.h"
#include "analysis/finding_words.h"
#include "analysis/walker.h"
#include "base/array.h"
#include "base/timestamp.h"
#include "base/unicode.h"
#include "base/units.h"
#include "cli/output.h"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define HEADING_WIDTH 11
#define TERMINAL_WIDTH 120
#define PIPE_WIDTH 240
#define SHOWN 3 /* Of each list. */
#define SHOWN_WARNINGS 5
#define BOLD "\033[1m"
#define RED "\033[1;31m"
#define YELLOW "\033[33m"
#define PLAIN "\033[0m"

struct screen {
    const json_t *summary;
    bool has_colour;
    size_t width;
    int64_t focus;
    const char *heading; /* For the next line only. */
    struct buffer line, printable, part;
};

static size_t bytes_in_width(const char *text, size_t size, size_t width)
{
    const char *at = text;
    for (; width > 0 && at < text + size; width--)
        utf8_next(&at, text + size);
    return (size_t)(at - text);
}

/* A line with a colour is a sentence that matters, and is never cut. */
static void PRINTF_LIKE(3, 4) print_line(struct screen *screen, const char *colour, const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    buffer_clear(&screen->printable);
    utf8_append_printable(&screen->printable, text, strlen(text));
    const char *safe = buffer_text(&screen->printable);
    size_t size = strlen(safe), shown = colour ? size : bytes_in_width(safe, size, screen->width - HEADING_WIDTH - 3);
    const char *bold = screen->has_colour ? BOLD : "", *plain = screen->has_colour ? PLAIN : "";
    printf("%s%-*s%s%s%.*s%s%s\n", bold, HEADING_WIDTH, screen->heading, plain,
           screen->has_colour && colour ? colour : "", (int)shown, safe, shown < size ? "..." : "", plain);
    screen->heading = "";
}

static const json_t *begin_list(struct screen *screen, const char *heading, const char *key)
{
    screen->heading = heading;
    return json_object_get(screen->summary, key);
}

static struct unit_text count_of(const json_t *object, const char *key)
{
    return count_text((uint64_t)json_count_of(object, key));
}

static struct unit_text milliseconds_of(const json_t *object, const char *key)
{
    double nanoseconds = json_number_value(json_object_get(object, key)) * (double)MILLISECOND;
    return duration_text(nanoseconds < 9e18 ? (int64_t)nanoseconds : INT64_MAX);
}

static struct unit_text offset_of(const struct screen *screen, const json_t *object, const char *key)
{
    int64_t time = screen->focus;
    manifest_time(object, key, &time);
    int64_t offset = time_between(screen->focus, time);
    struct unit_text text;
    snprintf(text.text, sizeof text.text, "%s%.40s",
             offset < 0   ? "-"
             : offset > 0 ? "+"
                          : "",
             duration_text(llabs(offset)).text);
    return text;
}

/* "orders[812]". It lasts until the next. */
static const char *process_of(struct screen *screen, const json_t *object, const char *name_key)
{
    buffer_clear(&screen->part);
    buffer_append_text(&screen->part, json_text_of(object, name_key));
    if (json_is_integer(json_object_get(object, "pid")))
        buffer_printf(&screen->part, "[%lld]", json_count_of(object, "pid"));
    return screen->part.size ? buffer_text(&screen->part) : "-";
}

static void print_cause(struct screen *screen)
{
    const json_t *findings = begin_list(screen, "Cause", "findings"), *first = json_array_get(findings, 0);
    if (first) {
        print_line(screen, BOLD, "%s", json_text_of(first, "summary"));
        print_line(screen, NULL, "%s confidence; `flightrec explain` has the evidence%s",
                   json_text_of(first, "confidence"), json_array_size(findings) > 1 ? ", and other findings" : "");
        return;
    }
    const json_t *missing = json_array_get(json_object_get(screen->summary, "missing"), 0);
    print_line(screen, NULL, "%s", findings_verdict(screen->summary));
    if (json_is_string(missing) && json_is_object(json_object_get(screen->summary, "symptom")))
        print_line(screen, YELLOW, "%s", json_string_value(missing));
}

static void print_attachments(struct screen *screen)
{
    const json_t *files = begin_list(screen, "Attached", "attachments");
    for (size_t i = 0; i < LESSER(json_array_size(files), SHOWN_WARNINGS); i++)
        print_line(screen, NULL, "%8s  %s", size_text((uint64_t)json_count_of(json_array_get(files, i), "bytes")).text,
                   json_text_of(json_array_get(files, i), "name"));
    if (json_array_size(files) > SHOWN_WARNINGS)
        print_line(screen, NULL, "and %zu more; --json lists them", json_array_size(files) - SHOWN_WARNINGS);
}

static void print_identity(struct screen *screen)
{
    const char *kind = json_text_of(screen->summary, "kind"), *host = json_text_of(screen->summary, "host");
    screen->heading = *kind ? "Snapshot" : "Trace";
    print_line(screen, NULL, "%s%s%s%s%s%s", json_text_of(screen->summary, "id"), *kind ? " (" : "", kind,
               *kind ? ")" : "", *host ? " from " : "", host);
}

static void print_hosts(struct screen *screen)
{
    const json_t *hosts = begin_list(screen, "Hosts", "hosts");
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        findings_describe_clock(&screen->line, hosts, i);
        print_line(screen, NULL, "%s: %s", json_text_of(json_array_get(hosts, i), "name"), buffer_text(&screen->line));
    }
}

static void print_evidence(struct screen *screen, const json_t *event)
{
    const char *name;
    json_t *value;
    buffer_clear(&screen->line);
    json_object_foreach (json_object_get(event, "fields"), name, value) {
        char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(9));
        buffer_printf(&screen->line, " %s=%s", name, text ? text : "?");
        free(text);
    }
    print_line(screen, NULL, "%8s  %s  %s/%s%s", offset_of(screen, event, "time").text,
               process_of(screen, event, "process"), json_text_of(event, "provider"), json_text_of(event, "event"),
               buffer_text(&screen->line));
}

static void print_firings(struct screen *screen)
{
    const json_t *firings = begin_list(screen, "Fired", "firings");
    for (size_t i = 0; i < LESSER(json_array_size(firings), SHOWN); i++) {
        const json_t *firing = json_array_get(firings, i);
        print_line(screen, RED, "%s", json_text_of(firing, "reason"));
        print_line(screen, NULL, "rule %s at %s%s", json_text_of(firing, "rule"), json_text_of(firing, "time"),
                   json_is_true(json_object_get(firing, "uncertain")) ? " (uncertain: events were lost or late)" : "");
    }
    long long more = json_count_of(screen->summary, "firing_count") - SHOWN;
    if (more > 0)
        print_line(screen, NULL, "and %lld more", more);
    const json_t *evidence = json_object_get(json_array_get(firings, 0), "evidence");
    screen->heading = "Evidence";
    for (size_t count = json_array_size(evidence), i = count - LESSER(count, SHOWN); i < count; i++)
        print_evidence(screen, json_array_get(evidence, i));
}

static void print_sessions(struct screen *screen)
{
    const json_t *sessions = begin_list(screen, "Sessions", "sessions");
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        const json_t *session = json_object_get(sessions, session_kind_name(kind));
        double seconds = json_number_value(json_object_get(session, "history_seconds"));
        if (!session)
            print_line(screen, NULL, "%-6s  not recorded", session_kind_name(kind));
        else
            print_line(screen, json_count_of(session, "lost") ? YELLOW : NULL,
                       "%-6s  %.23sZ to %.12sZ (%s%s), %s events, %s lost", session_kind_name(kind),
                       json_text_of(session, "first"), strchr(json_text_of(session, "last"), 'T') + 1,
                       duration_text((int64_t)(LESSER(seconds, 9e9) * (double)SECOND)).text,
                       json_is_true(json_object_get(session, "wrapped")) ? ", wrapped" : "",
                       count_of(session, "events").text, count_of(session, "lost").text);
    }
    if (*json_text_of(screen->summary, "both_from"))
        print_line(screen, NULL, "both    %.23sZ (%s) to the end", json_text_of(screen->summary, "both_from"),
                   offset_of(screen, screen->summary, "both_from").text);
}

static void print_warnings(struct screen *screen)
{
    const json_t *warnings = begin_list(screen, "Warnings", "warnings");
    if (json_is_true(json_object_get(screen->summary, "damaged")))
        print_line(screen, RED, "the input is damaged, so this is only what could be read");
    for (size_t i = 0; i < LESSER(json_array_size(warnings), SHOWN_WARNINGS); i++)
        print_line(screen, YELLOW, "%s", json_string_value(json_array_get(warnings, i)));
    if (json_array_size(warnings) > SHOWN_WARNINGS)
        print_line(screen, NULL, "and %zu more; --json lists them", json_array_size(warnings) - SHOWN_WARNINGS);
}

static void print_mishaps(struct screen *screen)
{
    const json_t *failures = begin_list(screen, "Exits", "failures");
    for (size_t count = json_array_size(failures), i = count - LESSER(count, SHOWN); i < count; i++) {
        const json_t *failure = json_array_get(failures, i);
        print_line(screen, NULL, "%8s  %s  %s: %s", offset_of(screen, failure, "time").text,
                   process_of(screen, failure, "process"), json_text_of(failure, "cause"),
                   json_text_of(failure, "detail"));
    }
    const json_t *groups = begin_list(screen, "Exceptions", "exceptions");
    for (size_t i = 0; i < LESSER(json_array_size(groups), SHOWN); i++) {
        const json_t *group = json_array_get(groups, i);
        print_line(screen, NULL, "%8s  %s  %s x %s: %s", offset_of(screen, group, "time").text,
                   process_of(screen, group, "process"), count_of(group, "count").text, json_text_of(group, "type"),
                   json_text_of(group, "message"));
    }
}

static void print_heap(struct screen *screen)
{
    const json_t *heap = begin_list(screen, "Heap", "heap");
    for (const char *const *key = (const char *const[]){"summary", "path", NULL}; *key; key++) {
        const json_t *list = json_object_get(heap, *key);
        for (size_t i = 0; i < LESSER(json_array_size(list), SHOWN); i++) {
            const json_t *share = json_array_get(list, i);
            const char *path = json_text_of(share, "path");
            print_line(screen, NULL, "%8s  %s  %s %s%s%s%s%s%s",
                       size_text((uint64_t)json_count_of(share, "bytes")).text, process_of(screen, share, "process"),
                       count_of(share, "objects").text, *path ? "x " : "objects survive", json_text_of(share, "type"),
                       *path ? ": " : "", json_text_of(share, "root"), *path ? " > " : "", path);
        }
    }
}

static void print_slowest(struct screen *screen)
{
    const json_t *spans = begin_list(screen, "Slowest", "slowest_spans");
    for (size_t i = 0; i < LESSER(json_array_size(spans), SHOWN); i++) {
        const json_t *span = json_array_get(spans, i);
        print_line(screen, NULL, "%8s  %s  %s%s %s", milliseconds_of(span, "ms").text,
                   process_of(screen, span, "process"),
                   strcmp(json_text_of(span, "ending"), "stopped") == 0 ? "" : "(unfinished) ",
                   json_text_of(span, "name"), json_text_of(span, "label"));
    }
}

static void print_busiest(struct screen *screen, const char *heading, const char *key)
{
    const json_t *list = begin_list(screen, heading, key);
    for (size_t i = 0; i < LESSER(json_array_size(list), SHOWN); i++) {
        const json_t *entry = json_array_get(list, i);
        print_line(screen, NULL, "%8s  %s", count_of(entry, "events").text, process_of(screen, entry, "name"));
    }
}

static void print_lead_up(struct screen *screen, bool has_firing)
{
    size_t index;
    const json_t *events = begin_list(screen, has_firing ? "Before it" : "At the end", "lead_up"), *event;
    json_array_foreach (events, index, event)
        print_line(screen, NULL, "%8s  %s  %s %s", offset_of(screen, event, "time").text,
                   process_of(screen, event, "process"), json_text_of(event, "name"), json_text_of(event, "text"));
}

void summary_screen_print(const json_t *summary)
{
    struct screen screen = {.summary = summary, .has_colour = output_has_colour()};
    screen.width = output_is_terminal() ? TERMINAL_WIDTH : PIPE_WIDTH;
    bool has_firing = manifest_time(json_array_get(json_object_get(summary, "firings"), 0), "time", &screen.focus);
    if (!has_firing)
        manifest_time(summary, "end", &screen.focus);
    print_cause(&screen);
    print_identity(&screen);
    print_hosts(&screen);
    print_firings(&screen);
    print_warnings(&screen);
    print_sessions(&screen);
    print_attachments(&screen);
    print_mishaps(&screen);
    print_heap(&screen);
    print_slowest(&screen);
    print_busiest(&screen, "Processes", "processes");
    print_busiest(&screen, "Events", "event_types");
    print_lead_up(&screen, has_firing);
    buffer_free(&screen.line);
    buffer_free(&screen.printable);
    buffer_free(&screen.part);
}
