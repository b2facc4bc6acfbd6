/* scheduling.h: threads' names, their turns on each CPU and their waits for one, from either kernel's events. */
#pragma once
#include "analysis/field_text.h"
#include "analysis/item_set.h"
#include "analysis/requests.h"

struct scheduling {
    const struct observer *observer;
    const struct requests *requests;
    struct item_set cpus, stalls;
    uint64_t host; /* The last switch's, since two hosts can have the same tid. */
    struct text_scratch scratch;
};

struct scheduling scheduling_begin(const struct observer *observer, const struct requests *requests);
void scheduling_switch(struct scheduling *scheduling, const struct event *event, size_t host); /* ROLE_SWITCH */
void scheduling_name_thread(struct scheduling *scheduling, const struct event *event);         /* ROLE_THREAD_NAME */
void scheduling_free(struct scheduling *scheduling);
