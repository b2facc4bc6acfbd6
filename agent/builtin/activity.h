/* activity.h: .NET's activity ids, which tie an event to its request across awaits.
 *
 * Work that a request starts has the request's id or a descendant of it. These are EventSource's ids: they have
 * nothing to do with System.Diagnostics.Activity, and are never sent to another process. */
#pragma once
#include "event/event.h"

#define TASKS_PROVIDER "System.Threading.Tasks.TplEventSource"

/* The activity that started this one. False when there is none. `out` may be `activity`. */
bool activity_parent(const struct guid *activity, struct guid *out);
/* The key of the derived span, such as an http.request, that has this activity. */
uint64_t activity_key(uint32_t pid, const struct guid *activity);
/* Whether the event tells which activity its thread works for from now on; a zero one means none. The runtime can
 * leave an id on a thread that has moved on, so believe it only while its request is open. */
bool activity_taken_up(const struct event *event, struct guid *out);
