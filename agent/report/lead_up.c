#include "report/lead_up.h"
#include "analysis/documents.h"
#include "analysis/field_text.h"
#include "base/array.h"
#include "base/text.h"
#include "format/clr/layouts.h"

/* The kernel is far the busier, and would otherwise be all that is shown. */
#define KERNEL_SHARE 3
#define TEXT_CAPACITY 500

/* The runtime's exceptions, waits for locks and collections tell of the application. The rest is its housekeeping. */
static bool is_routine(const struct event_type *type)
{
    static const char *const housekeeping[] = {(CLR_PROVIDER "/"),
                                               "kernel/sched:sched_wak",
                                               "kernel/sched:sched_migrate",
                                               "kernel/Thread/ReadyThread",
                                               (CLR_PROVIDER "Private/"),
                                               "System.Threading.Tasks.TplEventSource/",
                                               "Microsoft-Extensions-Logging/Activity",
                                               "Microsoft-Diagnostics-DiagnosticSource/Message",
                                               "Microsoft-Diagnostics-DiagnosticSource/NewDiagnosticListener",
                                               "Microsoft-Diagnostics-DiagnosticSource/Version"};
    static const char *const telling[] = {CLR_PROVIDER "/ExceptionThrown", CLR_PROVIDER "/ContentionStart",
                                          CLR_PROVIDER "/GCStart"};
    for (size_t i = 0; i < COUNT_OF(telling); i++)
        if (strcmp(type->name, telling[i]) == 0)
            return false;
    for (size_t i = 0; i < COUNT_OF(housekeeping); i++)
        if (text_starts_with(type->name, housekeeping[i]))
            return true;
    return type->role == ROLE_BOOKKEEPING || type->role == ROLE_METRIC || type->role == ROLE_COUNTER ||
           type->role == ROLE_INSTRUMENT || type->role == ROLE_CPU_SAMPLE || type->role == ROLE_MANAGED_STACK ||
           type->role == ROLE_NATIVE_STACK || type->role == ROLE_HEAP || type->role == ROLE_SWITCH;
}

void lead_up_offer(struct lead_up *lead_up, const struct walker *walker, const struct event *event,
                   const struct event_type *type)
{
    bool is_bystander = walker->subject != EVENT_NO_ID && event->pid != EVENT_NO_ID && event->pid != walker->subject;
    if (event->time > walker->focus || (is_bystander && event->session == SESSION_KERNEL))
        return;
    enum lead_up_verdict *verdict = &lead_up->verdicts[type->index];
    if (*verdict == VERDICT_NONE)
        *verdict = is_routine(type) ? VERDICT_ROUTINE : VERDICT_TELLING;
    if (*verdict == VERDICT_ROUTINE)
        return;
    struct kept_event *kept = &lead_up->rings[event->session][lead_up->counts[event->session]++ % LEAD_UP_EVENTS];
    schema_release(kept->event.schema);
    buffer_clear(&kept->payload);
    buffer_append(&kept->payload, event->payload, event->payload_size);
    kept->event = *event;
    kept->event.schema = schema_retain(event->schema);
    kept->event.payload = kept->payload.data;
    kept->event.payload_size = (uint32_t)kept->payload.size;
    kept->number = walker->events;
}

static json_t *describe_event(const struct walker *walker, const struct event *event, struct text_scratch *scratch)
{
    buffer_clear(&scratch->text);
    buffer_printf(&scratch->text, "%s/%s", event->schema->provider, event->schema->name);
    json_t *name = json_from_long_text(buffer_text(&scratch->text), NAME_CAPACITY);
    return json_pack("{so ss so so so ss so}", "time", json_from_time(event->time), "session",
                     session_kind_name(event->session), "name", name, "pid", json_from_id(event->pid), "tid",
                     json_from_id(event->tid), "process", walker_process_name(walker, event->pid), "text",
                     json_from_long_text(fields_text(event, scratch), TEXT_CAPACITY));
}

/* The one that has `left` - 1 newer ones. */
static const struct kept_event *oldest_left(const struct lead_up *lead_up, enum session_kind session, uint64_t left)
{
    return left ? &lead_up->rings[session][(lead_up->counts[session] - left) % LEAD_UP_EVENTS] : NULL;
}

json_t *lead_up_describe(const struct lead_up *lead_up, const struct walker *walker)
{
    uint64_t kernel_count = lead_up->counts[SESSION_KERNEL];
    uint64_t users = LESSER(lead_up->counts[SESSION_USER], LEAD_UP_EVENTS - LESSER(kernel_count, KERNEL_SHARE));
    uint64_t kernels = LESSER(kernel_count, LEAD_UP_EVENTS - users);
    struct text_scratch scratch = {0};
    json_t *list = json_array();
    while (users > 0 || kernels > 0) {
        const struct kept_event *user = oldest_left(lead_up, SESSION_USER, users);
        const struct kept_event *kernel = oldest_left(lead_up, SESSION_KERNEL, kernels);
        bool is_users_turn = !kernel || (user && user->number < kernel->number);
        json_array_append_new(list, describe_event(walker, &(is_users_turn ? user : kernel)->event, &scratch));
        --*(is_users_turn ? &users : &kernels);
    }
    text_scratch_free(&scratch);
    return list;
}

void lead_up_free(struct lead_up *lead_up)
{
    for (size_t session = 0; session < SESSION_KIND_COUNT; session++) {
        for (size_t i = 0; i < LEAD_UP_EVENTS; i++) {
            schema_release(lead_up->rings[session][i].event.schema);
            buffer_free(&lead_up->rings[session][i].payload);
        }
    }
}
