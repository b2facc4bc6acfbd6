/* walker.h: goes through an input, as often as asked, and tells an observer what it finds. Its memory is bounded. */
#pragma once
#include "analysis/item_set.h"
#include "analysis/observer.h"
#include "snapshot/input.h"

#define WALKER_REMEMBERED_SCHEMAS 4096

struct requests;

struct walker {
    struct input *input;
    /* The first firing, and the process in its evidence. With no firing, the focus is the end. */
    bool has_firing;
    int64_t focus;
    uint32_t subject;

    /* These grow during the first walk. */
    struct item_set types, processes, span_kinds;
    uint64_t events, forgotten_spans;
    bool has_turns;      /* It tells which request each thread works for, and so each sample. */
    int64_t first, last; /* Of the events, the firings and the snapshot's end. */

    /* Private. */
    bool has_walked;
    const struct requests *requests;
    struct {
        uint64_t serial;
        struct event_type *type;
    } remembered[WALKER_REMEMBERED_SCHEMAS];
};

struct walker *walker_create(struct input *input); /* NULL when out of memory. */
void walker_free(struct walker *walker);           /* Accepts NULL. */
bool walker_walk(struct walker *walker, const struct observer *observer, struct error *err);
/* "" for a process whose name is unknown. */
const char *walker_process_name(const struct walker *walker, uint32_t pid);
/* During a walk: the request that the event's thread works for, or 0. */
uint64_t walker_request_of_thread(const struct walker *walker, const struct event *event);
uint64_t walker_request_of_event(const struct walker *walker, const struct event *event); /* By its activity. */
/* A time as seconds from the focus. */
double walker_seconds(const struct walker *walker, int64_t time);
/* A time in the manifest. False when it is missing or malformed. */
bool manifest_time(const json_t *object, const char *key, int64_t *time);
