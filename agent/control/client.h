/* client.h: asks the agent of a folder for something, blocking. A request is a JSON object with a "command". */
#pragma once
#include "base/error.h"
#include <jansson.h>
#include <stdint.h>

struct control_client;

/* CAUSE_NO_AGENT when none is running there. */
bool control_connect(const char *agent_dir, struct control_client **out, struct error *err);
void control_disconnect(struct control_client *client); /* Accepts NULL. */
/* Takes the request, which may be NULL after a failed json_pack. */
bool control_send(struct control_client *client, json_t *request, struct error *err);
/* The next reply, which the caller owns. A refusal becomes `err`; a closed connection is CAUSE_NO_AGENT.
 * It gives up after a minute, so that a frozen agent does not hang a monitor, unless the request had "patient": true.
 */
json_t *control_receive(struct control_client *client, struct error *err);

/* All of the above, for one request and its one reply. */
json_t *control_ask(const char *agent_dir, json_t *request, struct error *err);

/* For the requests that go on as a stream of event lines. */
bool control_send_bytes(struct control_client *client, const void *bytes, size_t size, struct error *err);
/* The next line as it came; it lasts until the next call. CAUSE_TIMEOUT once `deadline` has passed. */
const char *control_receive_line(struct control_client *client, int64_t deadline, size_t *size, struct error *err);
