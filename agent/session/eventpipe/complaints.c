#include "session/eventpipe/complaints.h"
#include "base/array.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "session/eventpipe/traced_process.h"
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define PASSING MINUTE
#define BRIDGE_PROVIDER "Microsoft-Diagnostics-DiagnosticSource"

static void forget(struct complaint *complaint)
{
    free(complaint->provider);
    free(complaint->sentence);
    *complaint = (struct complaint){0};
}

void complaints_forget(struct complaints *complaints, const char *provider)
{
    for (struct complaint *each = complaints->items; each < complaints->items + MAX_COMPLAINTS; each++)
        if (each->provider && (!provider || text_same(each->provider, provider)))
            forget(each);
}

/* The same sentence, or else the one that ends soonest. */
static struct complaint *place_for(struct complaints *complaints, const char *sentence, bool *is_known)
{
    struct complaint *soonest = complaints->items;
    for (struct complaint *each = complaints->items; each < complaints->items + MAX_COMPLAINTS; each++) {
        if ((*is_known = each->sentence && strcmp(each->sentence, sentence) == 0))
            return each;
        soonest = each->until < soonest->until ? each : soonest;
    }
    return soonest;
}

void complaint_add(struct traced_process *process, const char *provider, bool lasts, const char *format, ...)
{
    char sentence[3 * COMPLAINT_QUOTE_CAPACITY];
    int start = snprintf(sentence, sizeof sentence, "In %s (pid %" PRIu32 "), ", process->info.name, process->info.pid);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence + start, sizeof sentence - (size_t)start, format, arguments);
    va_end(arguments);

    bool is_known = false;
    int64_t now = clock_now();
    struct complaint *place = place_for(&process->complaints, sentence, &is_known);
    /* Nothing is written while all places are in use, so that ever new texts cannot flood the ring. */
    if (place->until < now)
        process_log_warn(process->log, "%s", sentence);
    if (!is_known) {
        forget(place);
        *place = (struct complaint){text_copy(provider), text_copy(sentence), 0};
    }
    place->until = lasts ? TIME_NEVER : now + PASSING;
    if (!place->provider || !place->sentence)
        forget(place);
}

struct quote quote_value(const struct value *value)
{
    struct quote quote;
    struct buffer text = {0};
    value_append_text(&text, value);
    text_put(quote.text, sizeof quote.text, buffer_text(&text));
    buffer_free(&text);
    quote.text[strcspn(quote.text, "\r\n")] = '\0';
    for (char *at = quote.text; *at; at++)
        if ((unsigned char)*at < ' ')
            *at = ' ';
    return quote;
}

struct quote quote_field(const struct event *event, const char *name)
{
    struct buffer scratch = {0};
    struct value value;
    struct quote quote = event_field(event, name, &scratch, &value) ? quote_value(&value) : (struct quote){""};
    buffer_free(&scratch);
    return quote;
}

bool complaint_is_message(const struct schema *type)
{
    return strcmp(type->name, "EventSourceMessage") == 0 || schema_is_named(type, BRIDGE_PROVIDER "/Message");
}

/* The bridge tells of its progress through the same event. */
static bool is_chatter(const char *message)
{
    return glob_match("DiagnosticSource: Enabling *", message) || glob_match("DiagnosticSource: Parsing *", message) ||
           glob_match("DiagnosticSource: suppressing *", message);
}

void complaint_note_message(struct traced_process *process, const struct event *event)
{
    const struct schema *type = event->schema;
    struct quote message = quote_field(event, type->field_count ? type->fields[0].name : "");
    if (is_chatter(message.text))
        return;
    /* These come once, and the source stays off. Others come with each event that fails. */
    bool lasts = glob_match("ERROR: Exception in Command Processing*", message.text) ||
                 glob_match("ERROR: Exception during construction*", message.text) ||
                 glob_match("DiagnosticSource: *", message.text);
    complaint_add(process, type->provider, lasts, "%.100s reports \"%s\", so %s events may be missing or incomplete.",
                  type->provider, message.text, lasts ? "its" : "some");
}

void complaint_note_undecoded(struct traced_process *process, const struct schema *type, bool is_misfit)
{
    complaint_add(process, type->provider, !is_misfit,
                  is_misfit ? "an event %.100s/%.100s does not fit its description, so it is left undecoded and rules "
                              "see none of its fields. A NUL in a string does that, as does writing other types than "
                              "those declared."
                            : "the payload of %.100s/%.100s is undecoded, so rules see none of its fields. .NET "
                              "describes none for an event with a TimeSpan, a nullable or a byte array; match it by "
                              "name, or have it write plain types.",
                  type->provider, type->name);
}

void complaints_list(const struct complaints *complaints, const struct needs *needs, struct string_list *problems)
{
    int64_t now = clock_now();
    for (const struct complaint *each = complaints->items; each < complaints->items + MAX_COMPLAINTS; each++)
        if (each->until > now && needs_find_provider(needs, each->provider))
            string_list_add(problems, each->sentence);
}
