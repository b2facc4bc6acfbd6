/* input.h: any INPUT as one stream of events in time order: a snapshot's folder, zip or id, `latest`,
 * a plain folder of logs, or one log, known by its content. */
#pragma once
#include "snapshot/bundle.h"
#include <jansson.h>

struct input;
struct hosts;
struct host;

/* agent_dir is where ids and `latest` are looked up. A snapshot's files are checked against its manifest.
 * A log that cannot be opened is damage when there are others, and a failure when there are none. */
bool input_open(const char *name, const char *agent_dir, struct input **out, struct error *err);
/* Takes over the bundle, on failure too. `path` is for messages. */
bool input_open_bundle(const char *path, struct bundle *bundle, struct input **out, struct error *err);
/* Several hosts as one; see hosts.h. Takes them over, on failure too. Its bundle is empty. */
bool input_open_hosts(struct hosts *hosts, struct input **out, struct error *err);
void input_close(struct input *input); /* Accepts NULL. */

enum read_result input_next(struct input *input, const struct event **event, struct error *err);
/* Starts again from the first event. */
bool input_rewind(struct input *input, struct error *err);
/* Visits the events of the logs that can tell of processes' code, which a trace.dat cannot. It is a pass of its own,
 * and may be made in the middle of another. */
typedef bool input_visitor(void *context, const struct event *event, struct error *err);
bool input_survey_code(const struct input *input, input_visitor *visit, void *context, struct error *err);
/* Where analysis/symbols.h keeps its table, which is freed with the input. */
struct input_symbols {
    struct symbols *table;
    void (*free)(struct symbols *table);
};
struct input_symbols *input_symbols(struct input *input);
void input_warn(struct input *input, const char *format, ...) PRINTF_LIKE(2, 3);
/* Appends the name that the log itself gives a frame of the event that input_next gave last. False when it has none. */
bool input_name_in_log(struct input *input, uint64_t address, struct buffer *out);
const struct event *input_current(const struct input *input);     /* That event, or NULL. */
const struct host *input_current_host(const struct input *input); /* NULL unless there are several. */
/* Whether that event lies in a snapshot's user.jsonl: the agent made it, or was given it by `emit`. */
bool input_is_in_agents_log(const struct input *input);

const json_t *input_manifest(const struct input *input); /* NULL unless it is a snapshot. */
/* These two are complete at READ_END. */
bool input_is_damaged(const struct input *input);
const struct string_list *input_warnings(const struct input *input);
/* Events that the logs themselves say were lost, and the time from which a wrapped log is complete (else 0). */
uint64_t input_lost(const struct input *input, enum session_kind session);
int64_t input_complete_from(const struct input *input, enum session_kind session);

struct hosts *input_hosts(const struct input *input); /* NULL unless there are several. */
/* The inputs that it is made of: the hosts', or else itself. NULL past the last. */
struct input *input_member(struct input *input, size_t index);
uint64_t input_bytes_done(const struct input *input); /* Of this pass, roughly. */
const char *input_path(const struct input *input);    /* With an id or `latest` looked up. */
const struct bundle *input_bundle(const struct input *input);
/* Whether one of the bundle's files is a log, a manifest or listed in the snapshot, and not just lying beside them. */
bool input_owns(const struct input *input, const struct bundle_file *file);
/* Has `tell` called now and then with how much of that many passes is done, from 0 to 1. */
void input_watch(struct input *input, unsigned passes, void (*tell)(void *context, double done), void *context);
