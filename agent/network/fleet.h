/* fleet.h: this agent as one of a group. It keeps a connection, tells the others of incidents, and hears theirs.
 * Nothing here waits for the server. Use from the loop's thread.
 *
 * Hosts that fire at once must agree on an id with no time to talk. So the id of the group's next incident follows
 * from what all have seen: the number of the stream's last message. The server keeps one request for each id. */
#pragma once
#include "network/fleet_message.h"
#include "network/network.h"

struct fleet;

struct fleet_host {
    uv_loop_t *loop;
    const struct settings *settings;
    struct network *network;
    void *context;
    /* Whether a request can be taken now. After a no, they wait for fleet_offer_requests. */
    bool (*has_room)(void *context);
    /* Another host's request, once for each incident, with its time in this host's event time.
     * Returns NULL when it will be saved, else why not. */
    const char *(*requested)(void *context, const struct fleet_message *request);
};

/* Asked now and then. It answers with fleet_report_health. */
struct health_check {
    void (*ask)(void *context);
    void *context;
};

struct fleet *fleet_create(const struct fleet_host *host); /* NULL when out of memory. */
void fleet_close(struct fleet *fleet);                     /* Accepts NULL. The loop must run on to free it. */
void fleet_start(struct fleet *fleet, struct health_check check);
void fleet_report_health(struct fleet *fleet, bool is_healthy);

/* The id for a new incident. It is left as it is when the group's next one is taken. */
void fleet_choose_id(struct fleet *fleet, struct incident_id *id);
/* Asks the others to save. It is sent when there is a connection. */
void fleet_announce(struct fleet *fleet, const struct incident_id *id, const struct firing *firing);
void fleet_offer_requests(struct fleet *fleet);
void fleet_note_saved(struct fleet *fleet, const struct incident_id *id);
/* Why there is no connection, or NULL when there is one or the first attempt is under way. */
const char *fleet_failure(const struct fleet *fleet);

/* For the agent's end: sends what is left, for a few seconds at most. */
void fleet_leave(struct fleet *fleet);
bool fleet_has_left(const struct fleet *fleet);
/* A new object: {"group", "name", "connected", "sent", "unsent", "joined", "declined", "malformed"}. */
json_t *fleet_status(const struct fleet *fleet, struct string_list *problems, struct string_list *notes);
