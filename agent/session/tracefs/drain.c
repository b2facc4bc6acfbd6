#include "session/tracefs/drain.h"
#include "base/array.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

struct cpu_reader {
    const struct instance *instance; /* NULL while it is not being read. */
    int descriptor;
    uint32_t cpu;
    enum lane lane;
    uint8_t *page;
    struct page_walk walk;
    bool has_record;                    /* The walk is at one that has not been passed on. */
    bool kept_last[RECORD_LEVEL_COUNT]; /* A stack shares the fate of its event. */
    uint64_t lost;                      /* How much of the kernel's count has been accounted for. */
};

bool drain_start(struct drain *drain, uint64_t time, struct error *err)
{
    size_t count = (size_t)LANE_COUNT * drain->packer.cpu_count;
    int waiter = epoll_create1(EPOLL_CLOEXEC);
    if (waiter < 0)
        return error_from_errno(err, errno, "creating an epoll descriptor");
    if (!ARRAY_RESERVE(drain->queue.entries, drain->queue.capacity, count) ||
        !(drain->readers = calloc(count, sizeof *drain->readers))) {
        close(waiter);
        return error_no_memory(err);
    }
    drain->waiter = waiter;
    drain->reader_count = count;
    drain->horizon = time;
    return true;
}

static void detach(struct drain *drain, struct cpu_reader *reader)
{
    /* Closing alone would leave it watched while a child that has yet to exec holds a copy. */
    epoll_ctl(drain->waiter, EPOLL_CTL_DEL, reader->descriptor, NULL);
    close(reader->descriptor);
    reader->instance = NULL;
}

static bool attach(struct drain *drain, struct cpu_reader *reader, const struct instance *instance, struct error *err)
{
    char path[64];
    snprintf(path, sizeof path, "per_cpu/cpu%" PRIu32 "/trace_pipe_raw", reader->cpu);
    if (!reader->page && !(reader->page = malloc(drain->packer.layout.size)))
        return error_no_memory(err);
    reader->descriptor = openat(instance->folder.descriptor, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (reader->descriptor < 0)
        return errno == ENOENT || errno == ENODEV ||
               error_from_errno(err, errno, "opening %s/%s", instance->folder.name, path);
    struct epoll_event interest = {.events = EPOLLIN, .data.ptr = reader};
    if (epoll_ctl(drain->waiter, EPOLL_CTL_ADD, reader->descriptor, &interest) != 0) {
        error_from_errno(err, errno, "watching %s/%s", instance->folder.name, path);
        close(reader->descriptor);
        return false;
    }
    reader->instance = instance;
    reader->walk = (struct page_walk){.time = drain->horizon};
    return true;
}

/* A CPU that was never online has no buffer. */
static bool is_offline(uint32_t cpu)
{
    char path[64], state = '1';
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%" PRIu32, cpu);
    if (access(path, F_OK) != 0)
        return access("/sys/devices/system/cpu/cpu0", F_OK) == 0;
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%" PRIu32 "/online", cpu);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool is_read = read(descriptor, &state, 1) == 1;
    close(descriptor);
    return is_read && state == '0';
}

bool drain_attach(struct drain *drain, enum lane lane, const struct instance *instance, struct error *err)
{
    for (uint32_t cpu = 0; cpu < drain->packer.cpu_count; cpu++) {
        struct cpu_reader *reader = &drain->readers[cpu * LANE_COUNT + lane];
        reader->cpu = cpu;
        reader->lane = lane;
        if (!reader->instance && !is_offline(cpu) && !attach(drain, reader, instance, err))
            return false;
    }
    return true;
}

static uint64_t unaccounted_loss(const struct cpu_reader *reader)
{
    uint64_t total = instance_count_lost(&reader->instance->folder, reader->cpu);
    return total > reader->lost ? total - reader->lost : 0;
}

static void account_for_loss(struct drain *drain, struct cpu_reader *reader, uint64_t count, uint64_t from, uint64_t to)
{
    struct loss *loss = &drain->loss;
    int64_t offset = drain->packer.clock_offset;
    if (loss->to == 0)
        *loss = (struct loss){.session = drain->session, .place = LOSS_KERNEL, .from = INT64_MAX, .pid = EVENT_NO_ID};
    loss->count += count;
    loss->from = LESSER(loss->from, (int64_t)from + offset);
    loss->to = GREATER(loss->to, (int64_t)to + offset);
    reader->lost += count;
    drain->lost += count;
    memset(reader->kept_last, 0, sizeof reader->kept_last);
    packer_add_gap(&drain->packer, reader->cpu, count, to);
}

/* A full page has no room for its gap's count. The kernel's running total then stands in; it may already hold the
 * next gap too, which is then not counted again. */
static void take_gap(struct drain *drain, struct cpu_reader *reader, uint64_t from)
{
    uint64_t count = unaccounted_loss(reader), stated = reader->walk.gap.count;
    account_for_loss(drain, reader, stated ? LESSER(stated, count) : count, from, reader->walk.time);
    event_filter_note_loss(&drain->event_filter, reader->walk.time);
}

static bool read_next_page(struct drain *drain, struct cpu_reader *reader)
{
    do {
        ssize_t size = read(reader->descriptor, reader->page, drain->packer.layout.size);
        if (size < 0 && errno != EAGAIN && errno != EINTR)
            detach(drain, reader);
        if (size <= 0)
            return false;
        uint64_t previous = reader->walk.time;
        reader->walk = page_walk_begin(&drain->packer.layout, reader->page, (size_t)size);
        drain->pages_read++;
        if (reader->walk.gap.present)
            take_gap(drain, reader, GREATER(previous, drain->horizon));
    } while (!page_walk_next(&reader->walk));
    return true;
}

/* What all of a thread's events in one buffer have in common. */
static struct event event_of_thread(const struct drain *drain, uint32_t cpu, const struct thread *thread)
{
    return (struct event){
        .pid = thread->pid,
        .tid = thread->tid,
        .cpu = cpu,
        .session = (uint8_t)drain->session,
        .pointer_size = (uint8_t)drain->packer.layout.long_size,
        .process = thread->process[0] ? thread->process : NULL,
    };
}

static inline void offer(struct drain *drain, struct event *event, struct schema *schema, const struct page_walk *walk,
                         bool is_target)
{
    event->time = (int64_t)walk->time + drain->packer.clock_offset;
    event->schema = schema;
    event->payload = walk->record;
    event->payload_size = walk->record_size;
    drain->tap->offer(drain->tap, event, is_target);
}

/* Returns the record's thread if it was kept with no need of the event filter, and else NULL. */
static const struct thread *pass_on(struct drain *drain, struct cpu_reader *reader)
{
    const struct page_walk *walk = &reader->walk;
    size_t id = record_event_id(walk->record);
    bool *kept = &reader->kept_last[record_level(walk->record)];
    if (id >= drain->type_capacity || !drain->types[id].schema) { /* Another program wrote to our instance. */
        *kept = false;
        return NULL;
    }
    const struct event_type *type = &drain->types[id];
    if (type->role == ROLE_STACK) {
        if (*kept)
            packer_add_record(&drain->packer, reader->cpu, walk);
        return NULL;
    }
    struct thread_table *threads = &drain->event_filter.threads;
    uint32_t tid = record_tid(walk->record);
    struct thread *thread = reader->lane == LANE_FILTERED ? thread_table_find(threads, tid, walk->time) : NULL;
    bool is_plain = type->role == ROLE_PLAIN && thread;
    enum verdict verdict = !is_plain        ? event_filter_judge(&drain->event_filter, type, walk, thread)
                           : thread->is_own ? VERDICT_DROP
                                            : VERDICT_KEEP;
    if (!(*kept = verdict != VERDICT_DROP && type->is_recorded))
        return NULL;
    if (!thread)
        thread = thread_table_find(threads, tid, walk->time);
    packer_add_event(&drain->packer, reader->cpu, walk, thread);
    if (tap_wants(drain->tap, type->schema, walk->record_size)) {
        struct event event = event_of_thread(drain, reader->cpu, thread);
        offer(drain, &event, type->schema, walk,
              drain->offers_all_as_targets || thread->is_family || verdict == VERDICT_KEEP_FOR_TARGET);
    }
    return is_plain ? thread : NULL;
}

/* A busy thread writes many plain events in a row, and what pass_on found for the first holds for them all. */
static void pass_on_run(struct drain *drain, struct cpu_reader *reader, const struct thread *thread, uint64_t until)
{
    const uint8_t *first = reader->walk.at, *end = first;
    uint64_t last = reader->walk.time;
    size_t room = LESSER(packer_room_for_run(&drain->packer, reader->cpu, last), (size_t)(reader->walk.end - first));
    struct page_walk walk = {.at = first, .end = first + room, .time = last};
    struct event event = event_of_thread(drain, reader->cpu, thread);
    const bool is_target = drain->offers_all_as_targets || thread->is_family;
    const unsigned level = record_level(reader->walk.record);
    uint32_t count = 0;
    while (page_walk_next_quickly(&walk) && walk.time <= until && walk.time < thread->check_at &&
           record_tid(walk.record) == event.tid && record_level(walk.record) == level) {
        size_t id = record_event_id(walk.record);
        const struct event_type *type = id < drain->type_capacity ? &drain->types[id] : NULL;
        if (!type || !type->schema || type->role != ROLE_PLAIN || !type->is_recorded)
            break;
        if (tap_wants(drain->tap, type->schema, walk.record_size))
            offer(drain, &event, type->schema, &walk, is_target);
        end = walk.at;
        last = walk.time;
        count++;
    }
    packer_add_run(&drain->packer, reader->cpu, first, (size_t)(end - first), count, last);
    reader->walk.at = end;
    reader->walk.time = last;
}

/* Only buffers that have something are read, since most of a large machine's are empty most of the time. */
static void read_ready_buffers(struct drain *drain)
{
    struct epoll_event ready[64];
    for (size_t seen = 0; seen < drain->reader_count; seen += COUNT_OF(ready)) {
        int count = epoll_wait(drain->waiter, ready, COUNT_OF(ready), 0);
        for (int i = 0; i < count; i++) {
            struct cpu_reader *reader = ready[i].data.ptr;
            if (!reader->has_record)
                reader->has_record = read_next_page(drain, reader);
        }
        if (count < (int)COUNT_OF(ready))
            return;
    }
}

/* A buffer is read only until a record lies past the horizon. Chasing the writer would yield tiny pages. */
bool drain_run(struct drain *drain, uint64_t horizon)
{
    struct time_queue *queue = &drain->queue;
    read_ready_buffers(drain);
    queue->count = 0;
    for (size_t i = 0; i < drain->reader_count; i++)
        if (drain->readers[i].has_record) /* Room was reserved, so this cannot fail. */
            time_queue_push(queue, (struct timed_entry){(int64_t)drain->readers[i].walk.time, i, 0});

    while (queue->count > 0 && queue->entries[0].time <= (int64_t)horizon) {
        struct cpu_reader *reader = &drain->readers[queue->entries[0].order];
        uint64_t turn_ends = horizon;
        for (size_t rival = 1; rival < LESSER(queue->count, 3u); rival++)
            turn_ends = LESSER(turn_ends, (uint64_t)queue->entries[rival].time);
        do {
            const struct thread *thread = pass_on(drain, reader);
            if (thread)
                pass_on_run(drain, reader, thread, turn_ends);
            reader->has_record = page_walk_next(&reader->walk) || read_next_page(drain, reader);
        } while (reader->has_record && reader->walk.time <= turn_ends);
        if (reader->has_record)
            time_queue_retime_first(queue, (int64_t)reader->walk.time);
        else
            time_queue_pop(queue);
    }
    drain->horizon = GREATER(drain->horizon, horizon);
    return queue->count > 0;
}

void drain_audit(struct drain *drain)
{
    for (size_t i = 0; i < drain->reader_count; i++) {
        struct cpu_reader *reader = &drain->readers[i];
        /* A reader that holds a record is behind, and will come to the page that marks its loss. */
        uint64_t count = reader->instance && !reader->has_record ? unaccounted_loss(reader) : 0;
        if (count > 0)
            account_for_loss(drain, reader, count, LESSER(reader->walk.time, drain->horizon), drain->horizon);
    }
}

void drain_free(struct drain *drain)
{
    for (size_t i = 0; i < drain->reader_count; i++) {
        if (drain->readers[i].instance)
            detach(drain, &drain->readers[i]);
        free(drain->readers[i].page);
    }
    if (drain->readers)
        close(drain->waiter);
    for (size_t id = 0; id < drain->type_capacity; id++)
        schema_release(drain->types[id].schema);
    free(drain->types);
    free(drain->readers);
    time_queue_free(&drain->queue);
    packer_free(&drain->packer);
    event_filter_free(&drain->event_filter);
}
