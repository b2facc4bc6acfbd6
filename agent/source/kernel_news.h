/* kernel_news.h: what either kernel's events say about processes, put in time order. */
#pragma once
#include "event/value.h"
#include "os/process.h"

enum news_kind {
    NEWS_FORKED,       /* `subject` is a new process, not yet named. */
    NEWS_STARTED,      /* It has its program. `number` is its parent, or 0. */
    NEWS_EXIT_CALLED,  /* `number` is the code. */
    NEWS_SIGNAL_SENT,  /* `subject` is a thread, and the signal `number` would end it by default. */
    NEWS_SIGNAL_FATAL, /* A thread takes that signal's default action. SIGKILL stands in for those with no core. */
    NEWS_SIGNAL_HANDLED,
    NEWS_OUT_OF_MEMORY, /* `subject` is a thread. */
    NEWS_THREAD_ENDED,  /* `number` is 1 for the last one, 0 for another, or -1 where the kernel does not say. */
    NEWS_ENDED,         /* `number` is the code. */
};

struct news {
    int64_t time;
    uint64_t arrival;
    enum news_kind kind;
    uint32_t subject;
    uint32_t pid, tid; /* Who ran at the time. */
    int64_t number;
    bool is_target;
    char process[PROCESS_NAME_CAPACITY];
};

struct news_queue {
    struct news *items;
    size_t count, capacity;
    uint64_t arrivals, dropped;
};

bool news_wanted(const struct schema *schema);
void news_queue_add(struct news_queue *queue, const struct event *event, bool is_target);
/* Removes all news up to `time`, and passes it to `take` in order. */
void news_queue_drain(struct news_queue *queue, int64_t time, void (*take)(void *context, const struct news *news),
                      void *context);
void news_queue_free(struct news_queue *queue);
