#include "session/tracefs/event_filter.h"
#include "base/array.h"
#include "base/text.h"
#include "event/value.h"
#include <limits.h>
#include <sched.h>
#include <stdlib.h>

enum { REQUEST_DEVICE, REQUEST_SECTOR, REQUEST_SECTORS, REQUEST_KIND };
#define REQUEST_FIELDS                                                                                                 \
    {                                                                                                                  \
        "dev", "sector", "nr_sector", "rwbs"                                                                           \
    }

/* The first match counts. */
static const struct role_rule {
    const char *glob;
    enum event_role role;
    const char *fields[ROLE_MAX_FIELDS];
    enum request_step step;
} role_rules[] = {
    {"ftrace:*_stack", ROLE_STACK, {NULL}, 0},
    {"task:task_newtask", ROLE_NEW_THREAD, {"pid", "clone_flags"}, 0},
    {"task:task_rename", ROLE_RENAME, {"pid", "newcomm"}, 0},
    {"sched:sched_process_exec", ROLE_EXEC, {"filename"}, 0},
    {"sched:sched_process_exit", ROLE_EXIT, {NULL}, 0},
    {"sched:sched_switch", ROLE_SWITCH, {"next_pid", "prev_comm"}, 0},
    {"sched:sched_waking", ROLE_SCHEDULE, {"pid"}, 0},
    {"sched:sched_wakeup*", ROLE_SCHEDULE, {"pid"}, 0},
    {"sched:sched_migrate_task", ROLE_SCHEDULE, {"pid"}, 0},
    {"signal:signal_generate", ROLE_STRIKE, {"pid"}, 0},
    {"oom:mark_victim", ROLE_STRIKE, {"pid"}, 0},
    {"block:block_rq_insert", ROLE_REQUEST, REQUEST_FIELDS, REQUEST_INSERT},
    {"block:block_rq_issue", ROLE_REQUEST, REQUEST_FIELDS, REQUEST_ISSUE},
    {"block:block_rq_requeue", ROLE_REQUEST, REQUEST_FIELDS, REQUEST_REQUEUE},
    {"block:block_rq_complete", ROLE_REQUEST, REQUEST_FIELDS, REQUEST_COMPLETE},
    {"block:block_bio_complete", ROLE_COMPLETION, {NULL}, 0},
    {"block:block_io_done", ROLE_COMPLETION, {NULL}, 0},
    {"block:block_rq_error", ROLE_COMPLETION, {NULL}, 0},
    {"*", ROLE_PLAIN, {NULL}, 0},
};

static const struct role_rule *rule_for(const char *name)
{
    const struct role_rule *rule = role_rules;
    while (!glob_match(rule->glob, name))
        rule++;
    return rule;
}

bool event_name_has_role(const char *name, enum event_role role)
{
    return rule_for(name)->role == role;
}

void event_type_classify(struct event_type *type)
{
    const struct role_rule *rule = rule_for(type->schema->name);
    type->role = rule->role;
    type->step = rule->step;
    for (size_t i = 0; i < ROLE_MAX_FIELDS; i++)
        type->fields[i] = rule->fields[i] ? schema_find_field(type->schema, rule->fields[i]) : -1;
}

struct record {
    struct event_filter *filter;
    const struct event_type *type;
    struct event event;
    uint64_t time;
};

static uint64_t number_in(const struct record *record, size_t slot, uint64_t fallback)
{
    int64_t value;
    int index = record->type->fields[slot];
    return index >= 0 && event_integer_at(&record->event, (uint32_t)index, &value) ? (uint64_t)value : fallback;
}

static const char *text_in(const struct record *record, size_t slot, char *text, size_t capacity)
{
    struct value value;
    int index = record->type->fields[slot];
    text[0] = '\0';
    if (index >= 0 && event_field_at(&record->event, (uint32_t)index, &record->filter->scratch, &value) &&
        value.kind == VALUE_TEXT) {
        size_t size = LESSER(value.text.size, capacity - 1);
        memcpy(text, value.text.data, size);
        text[size] = '\0';
    }
    return text;
}

/* Under a pid filter every thread that matters is in the table already; the others need no look-up. */
static const struct thread *acquaintance(const struct record *record, uint32_t tid)
{
    static const struct thread stranger = {.tid = EVENT_NO_ID};
    struct thread_table *threads = &record->filter->threads;
    const struct thread *thread = threads->sees_every_thread || tid == 0 ? thread_table_find(threads, tid, record->time)
                                                                         : thread_table_peek(threads, tid);
    return thread ? thread : &stranger;
}

static enum verdict follow_life(const struct record *record, struct thread *thread)
{
    struct thread_table *threads = &record->filter->threads;
    enum verdict verdict = thread->is_own ? VERDICT_DROP : VERDICT_KEEP;
    char text[PATH_MAX];
    switch (record->type->role) {
    case ROLE_NEW_THREAD:
        thread_table_spawned(threads, thread, (uint32_t)number_in(record, 0, EVENT_NO_ID),
                             number_in(record, 1, 0) & CLONE_THREAD);
        break;
    case ROLE_RENAME:
        thread_table_renamed(thread_table_find(threads, (uint32_t)number_in(record, 0, thread->tid), record->time),
                             text_in(record, 1, text, sizeof text));
        break;
    case ROLE_EXEC:
        thread_table_executed(threads, thread, text_in(record, 0, text, sizeof text));
        break;
    default:
        thread->ended_at = record->time;
        break;
    }
    return verdict;
}

bool event_filter_names_target(const struct event_filter *filter, const char *process)
{
    for (size_t i = 0; i < filter->target_globs->count; i++)
        if (glob_match(filter->target_globs->items[i], process))
            return true;
    return false;
}

/* Everyone's life events come here when a target may end before the pid filter could take it in. */
static enum verdict follow_anyones_life(const struct record *record)
{
    struct event_filter *filter = record->filter;
    struct thread *thread = thread_table_find(&filter->threads, record->event.tid, record->time);
    enum verdict verdict = follow_life(record, thread);
    if (record->type->role == ROLE_EXEC && !thread->is_followed && !thread->is_own &&
        event_filter_names_target(filter, thread->process)) {
        thread->is_followed = true;
        thread->check_at = UINT64_MAX;
        pid_list_add(&filter->newcomers, thread->pid); /* Failing that, the next scan for targets brings it. */
    }
    return thread->is_followed ? verdict : VERDICT_DROP;
}

/* An event between two threads is the agent's own when no one else takes part. A switch between the agent and
 * another thread is kept, since that thread's timeline needs it. */
static enum verdict judge_pair(const struct record *record, const struct thread *actor)
{
    const struct thread *subject = acquaintance(record, (uint32_t)number_in(record, 0, 0));
    enum event_role role = record->type->role;
    if (subject->is_own ? actor->is_own || actor->tid == 0 || role == ROLE_SCHEDULE
                        : actor->is_own && subject->tid == 0)
        return VERDICT_DROP;
    if (subject->is_family || (subject->is_followed && !actor->is_followed))
        return VERDICT_KEEP_FOR_TARGET;
    bool is_wanted = role != ROLE_STRIKE || record->filter->threads.sees_every_thread || actor->is_followed;
    return is_wanted ? VERDICT_KEEP : VERDICT_DROP;
}

static enum verdict judge_switch(const struct record *record, struct thread *thread)
{
    char comm[COMM_CAPACITY];
    if (!thread->comm[0] && thread->tid != 0) /* It ended before /proc could be asked. */
        thread_table_renamed(thread, text_in(record, 1, comm, sizeof comm));
    return judge_pair(record, thread);
}

static enum verdict judge_request(const struct record *record)
{
    struct thread_table *threads = &record->filter->threads;
    char kind[16];
    text_in(record, REQUEST_KIND, kind, sizeof kind);
    struct request_event request = {
        .step = record->type->step,
        .time = record->time,
        .sector = number_in(record, REQUEST_SECTOR, 0),
        .device = (uint32_t)number_in(record, REQUEST_DEVICE, 0),
        .sectors = (uint32_t)number_in(record, REQUEST_SECTORS, 0),
    };
    if (request.sectors == 0 && text_starts_with(kind, "FF"))
        request.sector = FLUSH_SECTOR;
    if (request.step == REQUEST_INSERT || request.step == REQUEST_ISSUE) {
        const struct thread *thread = thread_table_find(threads, record->event.tid, record->time);
        bool is_interrupted = record_level(record->event.payload) > 0;
        if (!is_interrupted)
            request.running = thread->is_own ? OWNER_AGENT : thread->is_followed ? OWNER_TARGET : OWNER_OTHER;
        request.is_by_kernel = thread->is_kernel || is_interrupted;
        request.is_sync = strpbrk(kind, "SF") != NULL;
    }
    enum request_owner owner = disk_requests_attribute(&record->filter->disks, &request);
    if (owner == OWNER_TARGET)
        return VERDICT_KEEP_FOR_TARGET;
    return owner == OWNER_OTHER && threads->sees_every_thread ? VERDICT_KEEP : VERDICT_DROP;
}

enum verdict event_filter_judge(struct event_filter *filter, const struct event_type *type,
                                const struct page_walk *walk, struct thread *thread)
{
    const struct record record = {
        .filter = filter,
        .type = type,
        .event = {.schema = type->schema,
                  .payload = walk->record,
                  .payload_size = walk->record_size,
                  .tid = record_tid(walk->record)},
        .time = walk->time,
    };
    switch (type->role) {
    case ROLE_SWITCH:
        return judge_switch(&record, thread);
    case ROLE_SCHEDULE:
    case ROLE_STRIKE:
        return judge_pair(&record, thread ? thread : acquaintance(&record, record.event.tid));
    case ROLE_REQUEST:
        return judge_request(&record);
    case ROLE_COMPLETION:
        return VERDICT_KEEP_FOR_TARGET;
    case ROLE_PLAIN:
        return acquaintance(&record, record.event.tid)->is_followed ? VERDICT_KEEP : VERDICT_DROP;
    default:
        return thread ? follow_life(&record, thread) : follow_anyones_life(&record);
    }
}

void event_filter_note_loss(struct event_filter *filter, uint64_t time)
{
    thread_table_doubt(&filter->threads, time);
    disk_requests_clear(&filter->disks);
}

void event_filter_free(struct event_filter *filter)
{
    thread_table_free(&filter->threads);
    disk_requests_clear(&filter->disks);
    free(filter->newcomers.pids);
    buffer_free(&filter->scratch);
}
