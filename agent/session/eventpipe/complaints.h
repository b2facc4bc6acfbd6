/* complaints.h: what a process's providers say has gone wrong, and events of theirs that cannot be read.
 * Each is a problem in `status` for a minute, or for as long as it lasts, and a warning in snapshots. */
#pragma once
#include "event/needs.h"
#include "event/value.h"
#include "session/eventpipe/process_log.h"

#define MAX_COMPLAINTS 16
#define COMPLAINT_QUOTE_CAPACITY 320

struct complaint {
    char *provider, *sentence;
    int64_t until;
};

/* Zeroed, it has none. Past the limit the one that ends soonest gives way. */
struct complaints {
    struct complaint items[MAX_COMPLAINTS];
};

struct traced_process;

/* The sentence is printf-formatted, and follows "In NAME (pid N), ". */
void complaint_add(struct traced_process *process, const char *provider, bool lasts, const char *format, ...)
    PRINTF_LIKE(4, 5);
/* Whether events of this type carry an EventSource's or DiagnosticSource's errors, for complaint_note_message. */
bool complaint_is_message(const struct schema *type);
void complaint_note_message(struct traced_process *process, const struct event *event);
/* For an event that a rule reads, whose schema is raw. `is_misfit` if its type does have a description. */
void complaint_note_undecoded(struct traced_process *process, const struct schema *type, bool is_misfit);

/* A text field, cut short and on one line, so that a sentence can hold it; "" when it is missing. */
struct quote {
    char text[COMPLAINT_QUOTE_CAPACITY];
};
struct quote quote_value(const struct value *value);
struct quote quote_field(const struct event *event, const char *name);

/* Adds those that still hold, of providers that are still wanted. */
void complaints_list(const struct complaints *complaints, const struct needs *needs, struct string_list *problems);
/* Forgets one provider's, or with NULL all. */
void complaints_forget(struct complaints *complaints, const char *provider);
