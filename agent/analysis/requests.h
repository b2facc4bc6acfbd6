/* requests.h: which request each event belongs to, across awaits and threads. A zeroed set, given an observer, is
 * ready. A request is known by its span's id; 0 is none. */
#pragma once
#include "analysis/item_set.h"
#include "analysis/observer.h"

struct requests {
    const struct observer *observer;
    struct id_map by_activity, by_id; /* Those that are open. */
    struct item_set threads;
    struct item_set switched; /* Of int64_t: when each process last said what a thread works for. */
};

struct requests requests_begin(const struct observer *observer);
/* `event` is the derived http.request. */
void requests_start(struct requests *requests, uint64_t id, const struct event *event);
void requests_stop(struct requests *requests, uint64_t id);
/* ROLE_ACTIVITY: a thread takes up, or leaves, a piece of work. */
void requests_switch(struct requests *requests, const struct event *event);

/* For an event that carries its activity. */
uint64_t requests_of_event(const struct requests *requests, const struct event *event);
/* For one that does not, such as a sample. */
uint64_t requests_of_thread(const struct requests *requests, uint32_t pid, uint32_t tid);
/* Tells of the turns that are left, and frees all. */
void requests_finish(struct requests *requests, int64_t end);
