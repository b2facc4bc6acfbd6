#include "analysis/requests.h"
#include "base/array.h"
#include "base/units.h"
#include "builtin/activity.h"
#include <stdlib.h>

#define MAX_OPEN_REQUESTS 100000
#define MAX_THREADS 100000
#define MAX_PROCESSES 32768

struct open_request {
    uint64_t id, activity_key;
};

struct requests requests_begin(const struct observer *observer)
{
    return (struct requests){.observer = observer,
                             .threads = ITEM_SET_OF(struct turn, MAX_THREADS),
                             .switched = ITEM_SET_OF(int64_t, MAX_PROCESSES)};
}

static uint64_t thread_key(uint32_t pid, uint32_t tid)
{
    return (uint64_t)pid << 32 | tid;
}

static void end_turn(const struct requests *requests, struct turn *turn, int64_t time)
{
    turn->end = GREATER(time, turn->start);
    if (turn->request && requests->observer->turn)
        requests->observer->turn(requests->observer->context, turn);
}

static void begin_turn(struct requests *requests, const struct event *event, uint64_t request)
{
    uint64_t key = thread_key(event->pid, event->tid);
    struct turn *turn = item_set_find(&requests->threads, key);
    if (!turn && request)
        turn = item_set_add(&requests->threads, key);
    if (!turn || turn->request == request)
        return;
    end_turn(requests, turn, event->time);
    *turn = (struct turn){.request = request, .pid = event->pid, .tid = event->tid, .start = event->time};
}

static void forget(struct requests *requests, struct open_request *request)
{
    if (id_map_get(&requests->by_activity, request->activity_key) == request)
        id_map_remove(&requests->by_activity, request->activity_key);
    free(id_map_remove(&requests->by_id, request->id));
}

void requests_start(struct requests *requests, uint64_t id, const struct event *event)
{
    if (!event->activity || id_map_get(&requests->by_id, id) || requests->by_id.count == MAX_OPEN_REQUESTS)
        return;
    struct open_request *request = malloc(sizeof *request);
    if (!request || !id_map_put(&requests->by_id, id, request)) {
        free(request);
        return;
    }
    *request = (struct open_request){id, activity_key(event->pid, event->activity)};
    /* A thread tells of a request's activity just before its start, unless that is not recorded, or has paused. */
    const int64_t *switched = item_set_find(&requests->switched, event->pid);
    if (id_map_put(&requests->by_activity, request->activity_key, request) && switched &&
        time_between(*switched, event->time) < SECOND)
        begin_turn(requests, event, id);
}

void requests_stop(struct requests *requests, uint64_t id)
{
    struct open_request *request = id_map_get(&requests->by_id, id);
    if (request)
        forget(requests, request);
}

static uint64_t request_of_activity(const struct requests *requests, uint32_t pid, struct guid activity)
{
    const struct open_request *request;
    do
        request = id_map_get(&requests->by_activity, activity_key(pid, &activity));
    while (!request && activity_parent(&activity, &activity));
    return request ? request->id : 0;
}

void requests_switch(struct requests *requests, const struct event *event)
{
    struct guid activity;
    if (!activity_taken_up(event, &activity))
        return;
    int64_t *switched = item_set_find(&requests->switched, event->pid);
    if (switched || (switched = item_set_add(&requests->switched, event->pid)))
        *switched = event->time;
    begin_turn(requests, event, request_of_activity(requests, event->pid, activity));
}

uint64_t requests_of_event(const struct requests *requests, const struct event *event)
{
    return event->activity && requests->by_id.count ? request_of_activity(requests, event->pid, *event->activity) : 0;
}

/* The runtime can leave an ended request's id on a thread. */
uint64_t requests_of_thread(const struct requests *requests, uint32_t pid, uint32_t tid)
{
    const struct turn *turn = item_set_find(&requests->threads, thread_key(pid, tid));
    return turn && id_map_get(&requests->by_id, turn->request) ? turn->request : 0;
}

void requests_finish(struct requests *requests, int64_t end)
{
    for (size_t i = 0; i < requests->threads.count; i++)
        end_turn(requests, requests->threads.items[i], end);
    item_set_free(&requests->threads);
    item_set_free(&requests->switched);
    id_map_free(&requests->by_activity, NULL);
    id_map_free(&requests->by_id, free);
}
