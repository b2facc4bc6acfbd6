/* input.h: any INPUT as one stream of events in time order: a snapshot's folder, zip or id, `latest`,
 * a plain folder of logs, or one log, known by its content. */
#pragma once
#include "format/reader.h"
#include <jansson.h>

struct input;

/* agent_dir is where ids and `latest` are looked up. */
bool input_open(const char *name, const char *agent_dir, struct input **out, struct error *err);
void input_close(struct input *input); /* Accepts NULL. */

enum read_result input_next(struct input *input, const struct event **event, struct error *err);
/* Starts again from the first event. */
bool input_rewind(struct input *input, struct error *err);
/* Appends the name of the code at a frame of the event that input_next gave last. False when unknown. */
bool input_name_frame(struct input *input, uint64_t address, struct buffer *out);

const json_t *input_manifest(const struct input *input); /* NULL unless it is a snapshot. */
/* These two are complete at READ_END. */
bool input_is_damaged(const struct input *input);
const struct string_list *input_warnings(const struct input *input);
