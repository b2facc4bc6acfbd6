/* service.h: the network process's own side. Each call runs on a thread of its own, and may block. The process decides
 * nothing and retries nothing: that is the agent's. */
#pragma once
#include "network/frame.h"

/* Serves the agent until it goes. */
_Noreturn void network_serve(void);

struct served_call;

/* Sends a frame, and takes its head. False once the call is cancelled. */
bool served_call_tell(struct served_call *call, json_t *head, const void *data, size_t size);
/* The same, and then waits for the answer's bytes, which last until the next time. NULL once it is cancelled. */
const struct buffer *served_call_ask(struct served_call *call, json_t *head, const void *data, size_t size);
bool served_call_is_cancelled(struct served_call *call);

/* The types of call. Each is prepared on the main thread, and returns its reply or NULL. Times are in nanoseconds. */

/* "http": {"url", "headers": [], "ca", "timeout", "aws": {"region", "key", "secret"}}, and one of:
 *   "post": TEXT
 *   "put": SIZE        asks for each chunk of the file with an empty frame
 *   "download": true   sends each chunk of a successful response, and waits for an answer
 * or none, for a small GET. Replies {"status", "retry_after", "body"}. */
bool http_prepare(struct error *err);
json_t *http_serve(struct served_call *call, const json_t *request, struct error *err);

/* "follow": {"servers": [], "group", "stream", "creates", "created", "after_sequence", and the credentials}.
 * Connects to NATS and sends {"created", "last_sequence", "clock_offset"}. Then sends each message of the stream as
 * {"subject", "sequence", "time", "pending"} and its bytes, and ends when the connection does. One at a time. */
bool jetstream_prepare(struct error *err);
json_t *jetstream_follow(struct served_call *call, const json_t *request, struct error *err);
/* "publish": {"subject", "body", "id"}, on that connection, which a failure closes. With "stream" it also reads the
 * server's clock, and replies {"clock_offset"}: that clock less clock_monotonic. */
json_t *jetstream_publish(struct served_call *call, const json_t *request, struct error *err);
