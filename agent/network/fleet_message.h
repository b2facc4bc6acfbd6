/* fleet_message.h: what a group's hosts tell each other through NATS. docs/formats.md has the message.
 * Times in it are by the server's clock, so that a host's own clock may be wrong. */
#pragma once
#include "snapshot/store.h"

#define FLEET_MAX_MESSAGE 4096
#define FLEET_KEPT_REQUESTS 256
#define FLEET_REPORT_PERIOD (30 * SECOND)

enum fleet_stream {
    FLEET_REQUESTS, /* One message for each incident. */
    FLEET_HOSTS,    /* Each host's latest report. */
};

struct fleet_name {
    char text[160];
};
struct fleet_name fleet_stream_name(const char *group, enum fleet_stream stream);
struct fleet_name fleet_subject(const char *group, enum fleet_stream stream, const char *last_part);

/* A request has an incident, and so has the report of a host that has saved one. */
struct fleet_message {
    char host[256];
    struct incident_id incident;
    /* Of a request. */
    int64_t time, after;
    char rule[128], reason[512];
    /* Of a report. */
    char version[32], state[16];
};

/* Sets the reason, without its secrets. */
void fleet_message_put_reason(struct fleet_message *message, const char *reason);
/* False, with CAUSE_DAMAGED or CAUSE_TOO_NEW, for anything but a well-formed message of that stream. */
bool fleet_message_parse(enum fleet_stream stream, const void *text, size_t size, struct fleet_message *out,
                         struct error *err);

/* Calls for the network process. This one reads the credentials, so it blocks. */
json_t *fleet_follow_call(const struct settings *settings, enum fleet_stream stream, struct error *err);
json_t *fleet_publish_call(const struct settings *settings, enum fleet_stream stream,
                           const struct fleet_message *message);
