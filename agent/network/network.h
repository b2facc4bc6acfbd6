/* network.h: the agent's side of the network process, `flightrec network`, which alone opens network sockets. It runs
 * while a call is open, without privileges, and gets credentials only through its pipe. Use from the loop's thread. */
#pragma once
#include "network/frame.h"
#include <uv.h>

#define NETWORK_SUBCOMMAND "network"

struct network;

/* Embed it. The caller sets the functions. Neither is called from within the functions below. */
struct network_call {
    /* Each frame before the last. May be NULL. */
    void (*heard)(struct network_call *call, const struct frame *frame);
    /* Once, with the reply or else the failure. */
    void (*done)(struct network_call *call, const json_t *reply, const struct error *failure);

    json_int_t number; /* 0 unless it is open. */
    struct network_call *next;
};

struct network *network_create(uv_loop_t *loop); /* Starts nothing. NULL when out of memory. */
/* Open calls hear no more. Accepts NULL. The loop must run on to free it. */
void network_close(struct network *network);

/* Takes the request, which may be NULL after a failed json_pack. service.h lists the types. */
void network_call(struct network *network, struct network_call *call, json_t *request);
/* Answers a frame of an open call. */
void network_answer(struct network *network, struct network_call *call, const void *data, size_t size);
/* The call hears no more. Accepts one that is not open. */
void network_cancel(struct network *network, struct network_call *call);
/* Ends the process, for a library that is stuck. Every open call fails with this reason. */
void network_reset(struct network *network, const char *why);
uint32_t network_process_id(const struct network *network); /* 0 while there is none. */
