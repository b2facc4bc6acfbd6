#include "lua/inbox.h"
#include "base/array.h"
#include <stdlib.h>
#include <string.h>

static bool precedes(const struct held_event *a, const struct held_event *b)
{
    return a->time != b->time ? a->time < b->time : a->arrival < b->arrival;
}

static bool start_run(struct inbox *inbox, struct held_event *event)
{
    if (!ARRAY_RESERVE(inbox->runs, inbox->run_capacity, inbox->run_count + 1))
        return false;
    size_t at = inbox->run_count++;
    for (; at > 0 && precedes(event, inbox->runs[(at - 1) / 2]); at = (at - 1) / 2)
        inbox->runs[at] = inbox->runs[(at - 1) / 2];
    inbox->runs[at] = event;
    return true;
}

bool inbox_add(struct inbox *inbox, int64_t time, struct schema *schema, const uint8_t *body, size_t size)
{
    struct held_event *event = malloc(sizeof *event + size);
    if (!event)
        return false;
    *event = (struct held_event){.time = time, .arrival = inbox->arrivals++, .schema = schema, .size = size};
    memcpy(event->body, body, size);
    if (inbox->last && inbox->last->time <= time) {
        inbox->last->next = event;
    } else if (!start_run(inbox, event)) {
        free(event);
        return false;
    }
    inbox->last = event;
    schema_retain(schema);
    return true;
}

static void replace_first_run(struct inbox *inbox, struct held_event *head)
{
    size_t at = 0;
    for (size_t child = 1; child < inbox->run_count; child = 2 * at + 1) {
        if (child + 1 < inbox->run_count && precedes(inbox->runs[child + 1], inbox->runs[child]))
            child++;
        if (!precedes(inbox->runs[child], head))
            break;
        inbox->runs[at] = inbox->runs[child];
        at = child;
    }
    inbox->runs[at] = head;
}

void inbox_drop_first(struct inbox *inbox)
{
    struct held_event *event = inbox->runs[0];
    replace_first_run(inbox, event->next ? event->next : inbox->runs[--inbox->run_count]);
    if (inbox->last == event)
        inbox->last = NULL;
    schema_release(event->schema);
    free(event);
}

void inbox_free(struct inbox *inbox)
{
    while (inbox->run_count)
        inbox_drop_first(inbox);
    free(inbox->runs);
    *inbox = (struct inbox){0};
}
