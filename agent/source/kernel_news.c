#include "source/kernel_news.h"

#include "base/array.h"
#include "base/text.h"

#include <stdlib.h>

#define MOST_QUEUED 32768
#define CLONE_THREAD_FLAG 0x10000
#define SIGNAL_WAS_QUEUED 0
#define DEFAULT_HANDLER 0

/* Linux's numbers: 17 to 23 and 28 stop, continue or are ignored. */
static bool ends_by_default(int64_t signal)
{
    return signal > 0 && (signal < 17 || signal > 23) && signal != 28;
}

static bool read_subject(const struct event *event, struct news *news)
{
    int64_t subject;
    if (!event_integer(event, "pid", &subject))
        return false;
    news->subject = (uint32_t)subject;
    return true;
}

static bool read_new_task(const struct event *event, struct news *news)
{
    int64_t flags;
    return event_integer(event, "clone_flags", &flags) && !(flags & CLONE_THREAD_FLAG) && read_subject(event, news);
}

static bool read_exit_call(const struct event *event, struct news *news)
{
    bool ok = event_integer(event, "error_code", &news->number);
    news->number &= 0xFF;
    return ok;
}

static bool read_sent_signal(const struct event *event, struct news *news)
{
    int64_t result;
    return event_integer(event, "sig", &news->number) && ends_by_default(news->number) &&
           event_integer(event, "result", &result) && result == SIGNAL_WAS_QUEUED && read_subject(event, news);
}

static bool read_delivered_signal(const struct event *event, struct news *news)
{
    int64_t handler;
    if (!event_integer(event, "sig", &news->number) || !event_integer(event, "sa_handler", &handler))
        return false;
    news->kind = handler == DEFAULT_HANDLER ? NEWS_SIGNAL_FATAL : NEWS_SIGNAL_HANDLED;
    return ends_by_default(news->number);
}

static bool read_thread_end(const struct event *event, struct news *news)
{
    if (!event_integer(event, "group_dead", &news->number))
        news->number = -1;
    return true;
}

static bool read_windows_start(const struct event *event, struct news *news)
{
    return event_integer(event, "ParentID", &news->number);
}

static bool read_windows_stop(const struct event *event, struct news *news)
{
    return event_integer(event, "ExitStatus", &news->number);
}

static const struct reader {
    const char *event;
    enum news_kind kind;
    bool (*read)(const struct event *event, struct news *news); /* False to drop it. May be NULL. */
} readers[] = {
    {"task:task_newtask", NEWS_FORKED, read_new_task},
    {"sched:sched_process_exec", NEWS_STARTED, NULL},
    {"sched:sched_process_exit", NEWS_THREAD_ENDED, read_thread_end},
    {"syscalls:sys_enter_exit_group", NEWS_EXIT_CALLED, read_exit_call},
    {"signal:signal_generate", NEWS_SIGNAL_SENT, read_sent_signal},
    {"signal:signal_deliver", NEWS_SIGNAL_FATAL, read_delivered_signal},
    {"oom:mark_victim", NEWS_OUT_OF_MEMORY, read_subject},
    {"Process/Start", NEWS_STARTED, read_windows_start},
    {"Process/Stop", NEWS_ENDED, read_windows_stop},
};

static const struct reader *reader_for(const struct schema *schema)
{
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        if (strcmp(schema->name, readers[i].event) == 0)
            return strcmp(schema->provider, "kernel") == 0 ? &readers[i] : NULL;
    }
    return NULL;
}

bool news_wanted(const struct schema *schema)
{
    return reader_for(schema) != NULL;
}

void news_queue_add(struct news_queue *queue, const struct event *event, bool is_target)
{
    const struct reader *reader = reader_for(event->schema);
    if (!reader || event->session != SESSION_KERNEL)
        return;
    struct news news = {event->time, queue->arrivals++, reader->kind, event->pid, event->pid, event->tid, 0, is_target,
                        ""};
    if ((reader->read && !reader->read(event, &news)) || news.subject == EVENT_NO_ID)
        return;
    if (queue->count >= MOST_QUEUED || !ARRAY_RESERVE(queue->items, queue->capacity, queue->count + 1)) {
        queue->dropped++;
        return;
    }
    text_put(news.process, sizeof news.process, event->process ? event->process : "");
    queue->items[queue->count++] = news;
}

static int by_time(const void *first, const void *second)
{
    const struct news *a = first, *b = second;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return a->arrival < b->arrival ? -1 : 1;
}

void news_queue_drain(struct news_queue *queue, int64_t time, void (*take)(void *context, const struct news *news),
                      void *context)
{
    if (!queue->count)
        return;
    qsort(queue->items, queue->count, sizeof *queue->items, by_time);
    size_t taken = 0;
    while (taken < queue->count && queue->items[taken].time <= time)
        take(context, &queue->items[taken++]);
    queue->count -= taken;
    memmove(queue->items, queue->items + taken, queue->count * sizeof *queue->items);
}

void news_queue_free(struct news_queue *queue)
{
    free(queue->items);
    *queue = (struct news_queue){0};
}
