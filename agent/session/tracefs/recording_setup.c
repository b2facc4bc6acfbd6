/* Building a recording's instances, changing their events, and taking them down. */
#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "format/tracedat/kallsyms.h"
#include "os/clock.h"
#include "os/file.h"
#include "session/command.h"
#include "session/tracefs/recording_state.h"
#include <stdlib.h>

#define MAX_KALLSYMS_SIZE (64 * MEGABYTE)

struct instance_name {
    char text[INSTANCE_NAME_CAPACITY];
};

static struct instance_name name_of(const struct recording_plan *plan, const struct session_plan *session_plan,
                                    enum lane lane)
{
    struct instance_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s", session_plan->name, plan->suffix,
             lane == LANE_UNFILTERED ? UNFILTERED_SUFFIX : "");
    return name;
}

uint64_t recording_kernel_time(const struct recording *recording, int64_t event_time)
{
    return (uint64_t)(event_time - recording->drain.packer.clock_offset);
}

bool recording_check_pids(const struct recording_plan *plan, struct error *err)
{
    if (!plan->follows_targets || !procfs_in_pid_namespace())
        return true;
    error_set(err, CAUSE_DENIED,
              "the agent runs in a pid namespace, where it cannot tell the kernel which processes "
              "are its targets");
    return error_advise(err, "run it on the host or in the host's pid namespace (docker run --pid=host)%s",
                        plan->feed->session == SESSION_KERNEL ? ", or set kernel.scope = machine" : "");
}

static bool keep(struct recording *recording, const char *ending, const struct buffer *data, struct error *err)
{
    if (data->failed)
        return error_no_memory(err);
    struct stored_key key = stored_key(recording->plan.feed, ending);
    return ring_keep_append(recording->drain.packer.ring, key.text, data->data, data->size) ||
           error_set(err, CAUSE_NO_SPACE, "there is no room beside the ring for the kernel's %s", ending);
}

static bool append_file(struct recording *recording, const char *path, struct buffer *out, struct error *err)
{
    bool is_read = trace_folder_read(&recording->instances[LANE_FILTERED].folder, path, out, err);
    buffer_append_u8(out, 0);
    return is_read && (!out->failed || error_no_memory(err));
}

/* Learns the machine's page layout, and keeps what a trace.dat needs to say about it. */
static bool keep_head(struct recording *recording, struct error *err)
{
    struct packer *packer = &recording->drain.packer;
    if (!instance_count_cpus(&recording->instances[LANE_FILTERED].folder, &packer->cpu_count, err))
        return false;
    struct buffer head = {0};
    buffer_append_u16(&head, STORED_VERSION);
    buffer_append_u64(&head, (uint64_t)packer->clock_offset);
    buffer_append_u32(&head, packer->cpu_count);
    size_t header_page_at = head.size;
    bool ok = append_file(recording, "events/header_page", &head, err) &&
              page_layout_parse((const char *)head.data + header_page_at, &packer->layout, err) &&
              append_file(recording, "events/header_event", &head, err);
    /* Other tools print a few events better with these; a locked-down kernel refuses them. */
    trace_folder_read(&recording->root, "printk_formats", &head, NULL);
    buffer_append_u8(&head, 0);
    ok = ok && keep(recording, "head", &head, err);
    buffer_free(&head);
    return ok;
}

/* They are kept now because the addresses change at each boot, and a recovery may come after one. */
static void keep_symbols(struct recording *recording)
{
    struct buffer text = {0}, functions = {0};
    struct kallsyms table = {0};
    struct error err = {CAUSE_DENIED, "/proc/kallsyms hides its addresses; see the sysctl kernel.kptr_restrict"};
    if (file_read_whole("/proc/kallsyms", MAX_KALLSYMS_SIZE, &text, &err) &&
        !kallsyms_parse(buffer_text(&text), &table))
        functions.failed = true;
    for (size_t i = 0; i < table.count; i++)
        table.symbols[i].is_used = true;
    kallsyms_store_used(&table, &functions);
    if (table.count == 0 || !keep(recording, "symbols", &functions, &err))
        log_warning("kernel stacks will show addresses, not names: %s", err.message);
    kallsyms_free(&table);
    buffer_free(&functions);
    buffer_free(&text);
}

/* Appends the system and the format text, as stored.h lays them out, under the name that the event is shown by. */
static bool describe_event(struct recording *recording, const struct chosen_event *event, struct buffer *out,
                           struct error *err)
{
    const char *name = event->shown_as ? event->shown_as : event->name;
    size_t system_size = strcspn(name, ":");
    struct buffer format = {0};
    bool is_read = instance_read_format(&recording->root, event->name, &format, err);
    const char *after_name = strchr(buffer_text(&format), '\n');
    buffer_append(out, name, system_size);
    buffer_append_u8(out, 0);
    buffer_printf(out, "name: %s%s", name + system_size + 1, after_name ? after_name : "");
    buffer_append_u8(out, 0);
    buffer_free(&format);
    return is_read && (!out->failed || error_no_memory(err));
}

static bool install_type(struct recording *recording, const struct chosen_event *event, const struct buffer *described,
                         struct error *err)
{
    struct drain *drain = &recording->drain;
    const char *system = (const char *)described->data;
    enum session_kind naming = event->shown_as ? drain->session : SESSION_KERNEL;
    struct schema *schema = event_format_parse(system, system + strlen(system) + 1, naming, err);
    if (!schema)
        return error_wrap(err, "%s", event->name);
    bool ok = ARRAY_RESERVE(drain->types, drain->type_capacity, (size_t)schema->id + 1) || error_no_memory(err);
    struct event_type *type = ok ? &drain->types[schema->id] : NULL;
    if (ok && !type->schema && (ok = keep(recording, "formats", described, err))) {
        type->schema = schema_retain(schema);
        event_type_classify(type);
    }
    if (ok)
        type->is_recorded = event->is_recorded;
    schema_release(schema);
    return ok;
}

static bool learn_type(struct recording *recording, const struct chosen_event *event, struct error *err)
{
    struct buffer described = {0};
    bool ok = describe_event(recording, event, &described, err) && install_type(recording, event, &described, err);
    buffer_free(&described);
    return ok;
}

static bool learn_stack_types(struct recording *recording, struct error *err)
{
    char kernel_stack[] = "ftrace:kernel_stack", user_stack[] = "ftrace:user_stack";
    if (recording->plan.kernel_stacks)
        keep_symbols(recording);
    return (!recording->plan.kernel_stacks ||
            learn_type(recording, &(struct chosen_event){.name = kernel_stack}, err)) &&
           (!recording->plan.user_stacks || learn_type(recording, &(struct chosen_event){.name = user_stack}, err));
}

static bool create_instance(struct recording *recording, enum lane lane, struct error *err)
{
    const struct recording_plan *plan = &recording->plan;
    uint64_t share = recording->cpu_bytes / UNFILTERED_SHARE;
    struct instance_options options = {.cpu_bytes = lane == LANE_UNFILTERED ? share : recording->cpu_bytes - share,
                                       .kernel_stacks = plan->kernel_stacks,
                                       .user_stacks = plan->user_stacks};
    return instance_create(&recording->root, name_of(plan, &recording->host->plan, lane).text, &options,
                           &recording->instances[lane], err);
}

static bool start_tracing(struct recording *recording, enum lane lane, struct error *err)
{
    const struct instance *instance = &recording->instances[lane];
    return drain_attach(&recording->drain, lane, instance, err) &&
           trace_folder_write(&instance->folder, "tracing_on", "1", err);
}

static struct instance *instance_for(struct recording *recording, const struct chosen_event *event)
{
    return &recording->instances[event->is_unfiltered ? LANE_UNFILTERED : LANE_FILTERED];
}

/* Brings the events from the first selection to the second, turning on before turning off so that none is missed. */
static bool switch_events(struct recording *recording, const struct selection *from, const struct selection *to,
                          struct error *err)
{
    if (selection_has_unfiltered(to) && !instance_exists(&recording->instances[LANE_UNFILTERED]) &&
        !(create_instance(recording, LANE_UNFILTERED, err) && start_tracing(recording, LANE_UNFILTERED, err)))
        return false;
    for (const struct chosen_event *event = to->events; event < to->events + to->count; event++)
        if (!learn_type(recording, event, err) ||
            !instance_switch_event(instance_for(recording, event), event->name, true, err))
            return false;
    for (size_t i = 0; i < from->count; i++) {
        const struct chosen_event *old = &from->events[i], *kept = selection_find(to, old->name);
        struct instance *instance = instance_for(recording, old);
        if (instance_exists(instance) && (!kept || kept->is_unfiltered != old->is_unfiltered))
            instance_switch_event(instance, old->name, false, NULL); /* Its module may have been unloaded. */
    }
    return true;
}

static bool select_events(struct recording *recording, struct selection *out, struct error *err)
{
    return selection_add_bookkeeping(out, err) &&
           recording->plan.select(&recording->host->plan, &recording->root, out, err);
}

bool recording_reselect(struct recording *recording, struct error *err)
{
    struct selection wanted = {0};
    bool ok = select_events(recording, &wanted, err);
    if (ok && !(ok = switch_events(recording, &recording->enabled, &wanted, err)))
        switch_events(recording, &wanted, &recording->enabled, NULL);
    selection_free(ok ? &recording->enabled : &wanted);
    if (ok)
        recording->enabled = wanted;
    return ok;
}

static bool set_up_filter(struct recording *recording, struct error *err)
{
    const struct thread_table *threads = &recording->drain.event_filter.threads;
    recording->filter.loop = recording->host->loop;
    recording->filter.instance = &recording->instances[LANE_FILTERED];
    if (recording->plan.follows_targets)
        return pid_filter_restrict(&recording->filter, threads->command_pid, err);
    if (threads->can_use_procfs)
        pid_filter_exclude_agent(&recording->filter, threads);
    return true;
}

static void describe_drain(struct recording *recording, struct ring *ring)
{
    const struct session_host *host = recording->host;
    bool knows_pids = !procfs_in_pid_namespace();
    recording->drain = (struct drain){
        .tap = host->tap,
        .session = recording->plan.feed->session,
        .offers_all_as_targets = !host->plan.has_targets || !knows_pids,
        .packer = {.ring = ring,
                   .kind = (uint16_t)recording->plan.feed->type->kind,
                   .clock_offset = clock_offset() + procfs_clock_shift(PROCFS_SELF, "monotonic")},
        .event_filter.target_globs = &host->plan.settings->agent.targets,
        .event_filter.threads = {.can_use_procfs = knows_pids,
                                 .sees_every_thread = !recording->plan.follows_targets,
                                 .command_pid = host->command ? command_pid(host->command) : 0},
    };
}

static bool remove_all(const struct recording_plan *plan, const struct session_plan *session_plan,
                       const struct trace_folder *root, struct string_list *removed, struct error *err)
{
    for (enum lane lane = 0; lane < LANE_COUNT; lane++)
        if (!instance_remove_stale(root, name_of(plan, session_plan, lane).text, removed, err))
            return false;
    return !plan->undo || plan->undo(session_plan, root, removed, err);
}

bool recording_build(struct recording *recording, struct ring *ring, struct error *err)
{
    const struct recording_plan *plan = &recording->plan;
    struct drain *drain = &recording->drain;
    describe_drain(recording, ring);
    recording->cpu_bytes = instance_cpu_bytes(plan->memory);
    recording->online_cpus = instance_online_cpus();
    uint64_t start = recording_kernel_time(recording, clock_now());
    if (!trace_folder_open_root(&recording->root, err) || !recording_check_pids(plan, err) ||
        !remove_all(plan, &recording->host->plan, &recording->root, NULL, err) ||
        !create_instance(recording, LANE_FILTERED, err) || !select_events(recording, &recording->enabled, err) ||
        !keep_head(recording, err) || !packer_start(&drain->packer, plan->ring_size, err) ||
        !drain_start(drain, start, err) || !set_up_filter(recording, err) || !learn_stack_types(recording, err) ||
        !switch_events(recording, &(struct selection){0}, &recording->enabled, err) ||
        !start_tracing(recording, LANE_FILTERED, err))
        return false;
    struct thread_table *threads = &drain->event_filter.threads;
    if (threads->sees_every_thread)
        thread_table_learn_all(threads, start);
    if (threads->command_pid)
        thread_table_follow(threads, threads->command_pid, true, start);
    return true;
}

void recording_dismantle(struct recording *recording)
{
    struct error err;
    bool had_instance = instance_exists(&recording->instances[LANE_FILTERED]), ok = true;
    for (enum lane lane = 0; lane < LANE_COUNT; lane++)
        ok &= instance_destroy(&recording->root, &recording->instances[lane], &err);
    if (ok && had_instance && recording->plan.undo)
        ok = recording->plan.undo(&recording->host->plan, &recording->root, NULL, &err);
    if (!ok)
        log_warning("%s; run `flightrec cleanup` to finish", err.message);
    trace_folder_close(&recording->root);
    selection_free(&recording->enabled);
    pid_filter_free(&recording->filter);
}

bool recording_clean_up(const struct recording_plan *plan, const struct session_plan *session_plan,
                        struct string_list *removed, struct error *err)
{
    struct trace_folder root = {0};
    bool ok = !trace_folder_open_root(&root, NULL) || remove_all(plan, session_plan, &root, removed, err);
    trace_folder_close(&root);
    return ok;
}
