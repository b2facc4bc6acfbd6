/* Each thread that a process has at first gets an event on each CPU, which the threads that it starts inherit. The
 * events of one CPU share a buffer. Events for whole CPUs need fewer descriptors, but also root, and copy the stacks of
 * all processes, so they serve only where all are targets. */
#include "session/perf/sampler.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "event/value.h"
#include "format/tracedat/event_format.h"
#include "os/clock.h"
#include "os/linux/procfs.h"
#include "session/perf/perf_event.h"
#include "session/perf/thread_times.h"
#include "session/tracefs/instance.h"
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define STACK_SIZE (16 * KILOBYTE)
#define ALL_BUFFERS_SIZE (16 * MEGABYTE) /* Unless that leaves a CPU less than half of the next. */
#define BUFFER_SIZE (1 * MEGABYTE)
#define LEAST_BUFFER_SIZE (64 * KILOBYTE)
#define SAMPLES_BETWEEN_DRAINS 20
#define LONGEST_PERIOD_MS 250
#define CHUNK_TARGET (64 * KILOBYTE)
#define MAX_EVENTS 65536
#define MAX_SAMPLED_THREADS 65536
#define MAX_ADOPTED 32768
#define EVERY_THREAD UINT32_MAX
#define LISTINGS 3
#define MAX_LISTED 10 /* Processes that are named as not sampled. */
/* What the process pays for a sample, and each time that one of its threads is given a CPU and leaves it. */
#define SAMPLE_COST (8 * MICROSECOND)
#define SWITCH_COST (2 * MICROSECOND)
#define CRASH_EVENT "signal:signal_deliver"
/* ILL, TRAP, ABRT, BUS, FPE, SEGV and SYS, where no handler takes them. */
#define CRASH_FILTER "sa_handler == 0 && ((sig >= 4 && sig <= 8) || sig == 11 || sig == 31)"

enum event_kind { FOR_SAMPLES, FOR_CRASHES, KIND_COUNT };

struct opened_event {
    int descriptor;
    uint32_t pid, tid;
    enum event_kind kind;
    uint64_t id;
};

struct followed {
    struct process_info info;
    char name[PROCESS_NAME_CAPACITY]; /* After an exec, the kernel knows it before the plan does. */
    int64_t named_at;
    struct code_map map;
    struct opened_event **events;
    size_t event_count, event_capacity;
    size_t threads, missed_threads;
    uint32_t uncosted_samples, latest_tid;
    int refusal; /* An errno, or 0. */
    bool is_wanted;
};

struct cpu {
    int number;
    struct perf_buffer buffer;
    int64_t drained_until;
};

struct sampler {
    struct code_teller teller;
    struct sampler_output output;
    uint32_t rate;
    bool catches_crashes, is_for_machine;
    struct followed machine; /* It owns the events for whole CPUs. */

    struct perf_event_attr attributes[KIND_COUNT]; /* Of size 0 when not in use. */
    struct error problems[KIND_COUNT];
    struct schema *crash_schema;
    struct cpu *cpus;
    size_t cpu_count, cpu_capacity, max_events;
    int64_t clock_offset;

    struct id_map processes, events; /* By pid and by id. */
    struct id_map heirs;             /* A thread and a kind, to the thread whose events it is sampled by. */
    struct code_files files;
    struct unwinder *unwinder;

    struct ring_chunk chunk;
    struct buffer records;
    int64_t latest, costed_at;
    uint8_t record[PERF_MAX_RECORD];
};

uint64_t sampler_period_ms(uint32_t rate)
{
    return GREATER(LESSER(SAMPLES_BETWEEN_DRAINS * 1000 / GREATER(rate, 1), LONGEST_PERIOD_MS), 1);
}

struct sampler_output *sampler_output(struct sampler *self)
{
    return &self->output;
}

/* Chunks. */

static void note_loss(struct sampler *self, uint64_t count, int64_t from, int64_t to)
{
    struct sampler_output *output = &self->output;
    if (!output->has_loss)
        output->loss = (struct loss){SESSION_USER, LOSS_KERNEL, 0, from, to, EVENT_NO_ID};
    output->has_loss = true;
    output->loss.count += count;
    output->loss.from = LESSER(output->loss.from, from);
    output->loss.to = GREATER(output->loss.to, to);
    output->lost += count;
    self->chunk.stream += (uint32_t)count;
}

void sampler_end_chunk(struct sampler *self)
{
    struct ring_chunk chunk = self->chunk;
    chunk.size = (uint32_t)self->records.size;
    if (!chunk.size && !chunk.stream)
        return;
    self->chunk = (struct ring_chunk){0};
    if (!self->records.failed && buffer_reserve(&self->output.chunks, sizeof chunk + chunk.size)) {
        buffer_append(&self->output.chunks, &chunk, sizeof chunk);
        buffer_append(&self->output.chunks, self->records.data, chunk.size);
    } else {
        note_loss(self, chunk.events, chunk.first, chunk.last);
    }
    buffer_clear(&self->records);
    id_map_free(&self->teller.told, NULL);
    self->output.chunk_began = 0;
}

static void add_record(struct code_teller *teller, enum sample_type type, const struct event *event)
{
    struct sampler *self = CONTAINER_OF(teller, struct sampler, teller);
    /* One stack's names may not fit. They are told again in the next chunk that needs them. */
    if (self->records.size > RING_MAX_CHUNK - SAMPLES_MAX_RECORD)
        sampler_end_chunk(self);
    if (!self->records.size)
        self->chunk.first = self->output.chunk_began = event->time;
    self->chunk.last = event->time;
    self->chunk.events += type == SAMPLE_CPU || type == SAMPLE_CRASH;
    sample_record_append(&self->records, type, event);
}

/* Opening and closing. */

static bool open_cpu(struct sampler *self, int number, size_t size, struct error *err)
{
    if (!ARRAY_RESERVE(self->cpus, self->cpu_capacity, self->cpu_count + 1))
        return error_no_memory(err);
    /* It never counts, and only owns the buffer, which so outlives each target. */
    struct perf_event_attr owner = perf_sampling_attributes(SECOND, 0);
    owner.config = PERF_COUNT_SW_DUMMY;
    owner.exclude_kernel = owner.exclude_callchain_kernel = true;
    struct cpu *cpu = &self->cpus[self->cpu_count];
    *cpu = (struct cpu){.number = number, .drained_until = clock_now()};
    if (!perf_buffer_open(&cpu->buffer, perf_open(&owner, (uint32_t)getpid(), number), size, LEAST_BUFFER_SIZE)) {
        error_from_errno(err, errno, "making the buffer of CPU %d", number);
        return error_advise(err, "raise the limit on locked memory (ulimit -l)");
    }
    self->cpu_count++;
    return true;
}

static void close_cpus(struct sampler *self)
{
    while (self->cpu_count > 0)
        perf_buffer_close(&self->cpus[--self->cpu_count].buffer);
}

/* The list is like "0-3,8". */
static bool open_cpus(struct sampler *self, struct error *err)
{
    struct buffer list = {0};
    if (!procfs_read_up_to("/sys/devices/system/cpu/online", 64 * KILOBYTE, &list, NULL))
        buffer_printf(&list, "0-%u", instance_online_cpus() - 1);
    size_t size = instance_online_cpus() * BUFFER_SIZE <= ALL_BUFFERS_SIZE ? BUFFER_SIZE : BUFFER_SIZE / 2;
    char *text = buffer_take(&list), *at = text;
    bool ok = text || error_no_memory(err);
    for (bool has_more = ok; ok && has_more; has_more = *at++ == ',') {
        long first = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        for (long number = first; ok && number <= last; number++)
            ok = open_cpu(self, (int)number, size, err);
    }
    free(text);
    if (!ok)
        close_cpus(self);
    return ok;
}

static bool describe_crashes(struct sampler *self, struct perf_event_attr *attributes, struct error *err)
{
    struct trace_folder root = {0};
    struct buffer format = {0};
    if (!self->crash_schema && trace_folder_open_root(&root, err) &&
        instance_read_format(&root, CRASH_EVENT, &format, err))
        self->crash_schema = event_format_parse("signal", buffer_text(&format), SESSION_KERNEL, err);
    buffer_free(&format);
    trace_folder_close(&root);
    if (!self->crash_schema)
        return false;
    attributes->type = PERF_TYPE_TRACEPOINT;
    attributes->config = (uint32_t)self->crash_schema->id;
    attributes->sample_period = 1;
    attributes->sample_stack_user = 2 * STACK_SIZE;
    attributes->exclude_callchain_kernel = true;
    return !attributes->exclude_kernel || error_set(err, CAUSE_DENIED, "it needs root or CAP_PERFMON");
}

static void choose_attributes(struct sampler *self)
{
    memset(self->attributes, 0, sizeof self->attributes);
    memset(self->problems, 0, sizeof self->problems);
    if (!self->rate && !self->catches_crashes) {
        close_cpus(self);
        return;
    }
    self->max_events = LESSER((size_t)sysconf(_SC_OPEN_MAX) / 2, MAX_EVENTS);
    struct perf_event_attr attributes = perf_sampling_attributes((uint64_t)SECOND / GREATER(self->rate, 1), STACK_SIZE);
    attributes.inherit = attributes.inherit_thread = !self->is_for_machine;
    attributes.exclude_idle = true;
    if (!perf_fit_attributes(&attributes, &self->problems[FOR_SAMPLES]) ||
        !(self->cpu_count || open_cpus(self, &self->problems[FOR_SAMPLES]))) {
        self->problems[FOR_CRASHES] = self->problems[FOR_SAMPLES];
        return;
    }
    if (self->rate)
        self->attributes[FOR_SAMPLES] = attributes;
    if (describe_crashes(self, &attributes, &self->problems[FOR_CRASHES]))
        self->attributes[FOR_CRASHES] = attributes;
    struct perf_event_attr *tracking = &self->attributes[self->rate ? FOR_SAMPLES : FOR_CRASHES];
    tracking->mmap = tracking->mmap2 = tracking->comm = tracking->comm_exec = true;
    if (!self->attributes[FOR_SAMPLES].size && !self->attributes[FOR_CRASHES].size)
        close_cpus(self);
}

/* Returns an errno, or 0. */
static int open_event(struct sampler *self, struct followed *process, uint32_t tid, enum event_kind kind,
                      const struct cpu *cpu)
{
    struct opened_event *event = malloc(sizeof *event);
    if (!event || !ARRAY_RESERVE(process->events, process->event_capacity, process->event_count + 1)) {
        free(event);
        return ENOMEM;
    }
    int descriptor = perf_open(&self->attributes[kind], tid, cpu->number);
    *event = (struct opened_event){descriptor, process->info.pid, tid, kind, 0};
    if (descriptor >= 0 && ioctl(descriptor, PERF_EVENT_IOC_ID, &event->id) == 0 &&
        ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, cpu->buffer.descriptor) == 0 &&
        (kind != FOR_CRASHES || ioctl(descriptor, PERF_EVENT_IOC_SET_FILTER, CRASH_FILTER) == 0) &&
        ioctl(descriptor, PERF_EVENT_IOC_ENABLE, 0) == 0 && id_map_put(&self->events, event->id, event)) {
        process->events[process->event_count++] = event;
        return 0;
    }
    int number = errno;
    if (descriptor >= 0)
        close(descriptor);
    free(event);
    return number;
}

struct listing {
    struct id_map seen;
    struct pid_list fresh;
};

static void note_thread(void *context, uint32_t tid)
{
    struct listing *listing = context;
    if (!id_map_get(&listing->seen, tid) && id_map_put(&listing->seen, tid, listing))
        pid_list_add(&listing->fresh, tid);
}

static void open_thread(struct sampler *self, struct followed *process, uint32_t tid)
{
    int failure = self->events.count + KIND_COUNT * self->cpu_count > self->max_events ? EMFILE : 0;
    for (enum event_kind kind = 0; kind < KIND_COUNT; kind++)
        for (size_t i = 0; !failure && self->attributes[kind].size && i < self->cpu_count; i++)
            failure = open_event(self, process, tid, kind, &self->cpus[i]);
    process->threads += !failure;
    if (failure && failure != ESRCH) {
        process->missed_threads++;
        process->refusal = failure;
    }
}

/* A thread that starts meanwhile may or may not inherit, so the threads are listed again. */
static void open_events(struct sampler *self, struct followed *process)
{
    struct listing listing = {0};
    for (int round = 0; round < LISTINGS && (round == 0 || listing.fresh.count); round++) {
        listing.fresh.count = 0;
        procfs_each_thread(process->info.pid, note_thread, &listing);
        for (size_t i = 0; i < listing.fresh.count; i++)
            open_thread(self, process, listing.fresh.pids[i]);
    }
    id_map_free(&listing.seen, NULL);
    free(listing.fresh.pids);
    code_map_refresh(&process->map);
}

static void close_events(struct sampler *self, struct followed *process)
{
    while (process->event_count > 0) {
        struct opened_event *event = process->events[--process->event_count];
        id_map_remove(&self->events, event->id);
        close(event->descriptor);
        free(event);
    }
    process->threads = process->missed_threads = 0;
    id_map_free(&self->heirs, NULL);
}

/* The kernel ends the events of a process that gains rights by executing a program. */
static bool has_live_events(const struct followed *process)
{
    for (size_t i = 0; i < process->event_count; i++) {
        struct pollfd state = {.fd = process->events[i]->descriptor};
        if (poll(&state, 1, 0) == 0)
            return true;
    }
    return false;
}

static void free_process(struct sampler *self, struct followed *process)
{
    close_events(self, process);
    code_map_close(&process->map);
    free(process->events);
    free(process);
}

static bool drop_unwanted(void *value, void *context)
{
    struct followed *process = value;
    if (process->is_wanted)
        return process->is_wanted = false;
    free_process(context, process);
    return true;
}

static struct followed *add_process(struct sampler *self, uint32_t pid)
{
    struct followed *process = calloc(1, sizeof *process);
    if (!process || !id_map_put(&self->processes, pid, process)) {
        free(process);
        return NULL;
    }
    process->info.pid = pid;
    code_map_open(&process->map, &self->files, pid);
    return process;
}

/* On a whole machine, a process may run, and end, before any plan lists it. Pid 0 lies outside the pid namespace. */
static struct followed *find_or_adopt(struct sampler *self, uint32_t pid)
{
    struct followed *process = id_map_get(&self->processes, pid);
    if (process || !self->is_for_machine)
        return process;
    uint32_t agent = (uint32_t)getpid();
    struct process_info info = {.pid = pid};
    if (pid == 0 || pid == agent || self->processes.count >= MAX_ADOPTED ||
        (process_describe(pid, &info) && info.parent == agent) || !(process = add_process(self, pid)))
        return NULL;
    text_put(process->name, sizeof process->name, info.name);
    process->named_at = info.name[0] && !info.name_is_a_guess ? clock_now() : 0;
    code_map_refresh(&process->map);
    return process;
}

static void follow_process(struct sampler *self, const struct process_info *info, int64_t named_at)
{
    struct followed *process = id_map_get(&self->processes, info->pid);
    bool is_new = !process;
    if (is_new && !(process = add_process(self, info->pid)))
        return;
    bool has_changed = process->info.image_stamp != info->image_stamp || process->info.start_stamp != info->start_stamp;
    if (is_new || has_changed || strcmp(process->info.name, info->name) != 0) {
        process->info = *info;
        text_put(process->name, sizeof process->name, info->name);
        process->named_at = named_at;
    }
    if (is_new && self->is_for_machine) {
        code_map_refresh(&process->map);
    } else if (!self->is_for_machine && (is_new || (has_changed && !has_live_events(process)))) {
        close_events(self, process);
        open_events(self, process);
    }
    process->is_wanted = true;
}

static void open_machine(struct sampler *self)
{
    self->machine.info.pid = EVERY_THREAD;
    open_thread(self, &self->machine, EVERY_THREAD);
    if (!self->machine.missed_threads)
        return;
    struct error *problem = &self->problems[FOR_SAMPLES];
    error_from_errno(problem, self->machine.refusal, "sampling the whole machine");
    error_advise(problem, "it needs root or CAP_PERFMON; or give --target, --pid or a COMMAND");
    self->problems[FOR_CRASHES] = *problem;
    close_events(self, &self->machine);
    close_cpus(self);
}

static void list_shortfalls(struct sampler *self)
{
    struct string_list *list = &self->output.shortfalls;
    string_list_free(list);
    if (self->rate && self->problems[FOR_SAMPLES].cause)
        string_list_addf(list, "There are no CPU samples: %s.", self->problems[FOR_SAMPLES].message);
    else if (self->attributes[FOR_SAMPLES].exclude_kernel)
        string_list_add(list, "CPU samples leave out the time spent in the kernel, which needs root or CAP_PERFMON.");
    if (self->problems[FOR_CRASHES].cause)
        string_list_addf(list, "A native crash will not have its stack: %s.", self->problems[FOR_CRASHES].message);
    self->output.threads = 0;
    size_t position = 0, listed = 0;
    for (const struct followed *process; (process = id_map_next(&self->processes, &position, NULL));) {
        self->output.threads += process->threads;
        if (process->missed_threads && listed++ < MAX_LISTED)
            string_list_addf(list, "%zu thread(s) of %s (%u) are not sampled: %s.", process->missed_threads,
                             process->info.name, process->info.pid,
                             process->refusal == EMFILE   ? "each needs two descriptors for each CPU; raise ulimit -Hn"
                             : process->refusal == EACCES ? "sampling another user's process needs root"
                                                          : strerror(process->refusal));
    }
}

void sampler_follow(struct sampler *self, const struct sampling_plan *plan)
{
    /* A new period would not reach the events that threads have inherited. */
    if (plan->rate != self->rate || plan->catches_crashes != self->catches_crashes) {
        close_events(self, &self->machine);
        id_map_sweep(&self->processes, drop_unwanted, self);
        self->rate = plan->rate;
        self->catches_crashes = plan->catches_crashes;
        self->is_for_machine = plan->is_for_machine;
        choose_attributes(self);
        if (self->is_for_machine && self->cpu_count)
            open_machine(self);
    }
    for (size_t i = 0; self->cpu_count && i < plan->count; i++)
        follow_process(self, &plan->processes[i], plan->made_at);
    id_map_sweep(&self->processes, drop_unwanted, self);
    list_shortfalls(self);
}

struct sampler *sampler_create(void)
{
    struct sampler *self = calloc(1, sizeof *self);
    if (!self || !(self->unwinder = unwinder_create())) {
        free(self);
        return NULL;
    }
    self->teller.tell = add_record;
    self->clock_offset = clock_offset() + procfs_clock_shift(PROCFS_SELF, "monotonic");
    return self;
}

void sampler_free(struct sampler *self)
{
    if (!self)
        return;
    sampler_follow(self, &(struct sampling_plan){0});
    id_map_free(&self->processes, NULL);
    id_map_free(&self->events, NULL);
    id_map_free(&self->teller.told, NULL);
    buffer_free(&self->teller.payload);
    buffer_free(&self->records);
    buffer_free(&self->output.costs);
    buffer_free(&self->output.chunks);
    schema_release(self->crash_schema);
    unwinder_free(self->unwinder);
    free(self->machine.events);
    free(self->cpus);
    free(self);
}

/* Draining. */

/* A thread that started while events were being opened may have two sets, and only one counts. Before Linux 5.13 a
 * child process inherits too. */
static bool is_its_own(struct sampler *self, const struct perf_sample *sample, struct opened_event *event)
{
    if (event->pid != sample->pid)
        return false;
    uint64_t key = (uint64_t)sample->tid * KIND_COUNT + event->kind;
    const struct opened_event *first = id_map_get(&self->heirs, key);
    if (first)
        return first->tid == event->tid;
    if (self->heirs.count == MAX_SAMPLED_THREADS)
        id_map_free(&self->heirs, NULL);
    id_map_put(&self->heirs, key, event);
    return true;
}

static void take_sample(struct sampler *self, struct cursor record, const struct cpu *cpu)
{
    struct perf_sample sample;
    struct opened_event *opened = perf_sample_parse(record, &sample) ? id_map_get(&self->events, sample.id) : NULL;
    struct followed *process =
        opened && (self->is_for_machine || is_its_own(self, &sample, opened)) ? find_or_adopt(self, sample.pid) : NULL;
    if (!process)
        return;
    int64_t value = (int64_t)self->attributes[FOR_SAMPLES].sample_period;
    bool is_crash = opened->kind == FOR_CRASHES;
    if (is_crash) {
        struct event raw = {
            .schema = self->crash_schema, .payload = sample.raw.at, .payload_size = (uint32_t)cursor_left(&sample.raw)};
        event_integer(&raw, "sig", &value);
    }
    uint64_t frames[SAMPLES_MAX_FRAMES];
    struct event event = {.time = self->latest,
                          .payload = (const uint8_t *)&value,
                          .payload_size = is_crash ? sizeof(uint32_t) : sizeof(uint64_t),
                          .pid = sample.pid,
                          .tid = sample.tid,
                          .cpu = (uint32_t)cpu->number,
                          .frame_count = perf_sample_unwind(&sample, self->unwinder, &process->map, frames),
                          .frames = frames,
                          .process = process->name};
    code_map_describe(&process->map, &event, sample.kernel_count, &self->teller);
    add_record(&self->teller, is_crash ? SAMPLE_CRASH : SAMPLE_CPU, &event);
    self->output.samples += !is_crash;
    process->uncosted_samples += !is_crash;
    process->latest_tid = sample.tid;
    if (is_crash || self->records.size >= CHUNK_TARGET)
        sampler_end_chunk(self);
}

static void take_mapping(struct followed *process, struct cursor record)
{
    struct code_mapping mapping = {.start = cursor_u64(&record)};
    mapping.end = mapping.start + cursor_u64(&record);
    mapping.offset = cursor_u64(&record);
    cursor_u64(&record); /* The device. */
    mapping.inode = cursor_u64(&record);
    cursor_take(&record, 16); /* The inode's generation, and the protection and flags. */
    const char *path = cursor_text(&record);
    if (!record.failed)
        code_map_add(&process->map, mapping, path);
}

static void take_exit(struct sampler *self, const struct followed *process, uint32_t tid)
{
    /* The next thread to have this id may descend from another. */
    for (enum event_kind kind = 0; kind < KIND_COUNT; kind++)
        id_map_remove(&self->heirs, (uint64_t)tid * KIND_COUNT + kind);
    /* A process that a plan has listed goes when a plan says so. */
    if (self->is_for_machine && !process->info.start_stamp && tid == process->info.pid)
        free_process(self, id_map_remove(&self->processes, tid));
}

static void take_record(struct sampler *self, const struct cpu *cpu, struct perf_event_header header,
                        struct cursor record)
{
    if (header.type == PERF_RECORD_SAMPLE) {
        take_sample(self, record, cpu);
        return;
    }
    uint32_t pid = cursor_u32(&record);
    cursor_u32(&record); /* Its thread, or at an exit its parent. */
    bool is_exec = header.type == PERF_RECORD_COMM && header.misc & PERF_RECORD_MISC_COMM_EXEC;
    struct followed *process = is_exec ? find_or_adopt(self, pid) : id_map_get(&self->processes, pid);
    if (header.type == PERF_RECORD_LOST) {
        note_loss(self, cursor_u64(&record), cpu->drained_until, self->latest);
    } else if (process && header.type == PERF_RECORD_MMAP2) {
        take_mapping(process, record);
    } else if (process && header.type == PERF_RECORD_EXIT) {
        take_exit(self, process, cursor_u32(&record));
    } else if (process && is_exec) {
        code_map_clear(&process->map);
        if (self->latest > process->named_at)
            text_put(process->name, sizeof process->name, cursor_text(&record));
    }
}

bool sampler_has_records(const struct sampler *self)
{
    for (size_t i = 0; i < self->cpu_count; i++)
        if (perf_buffer_unread(&self->cpus[i].buffer))
            return true;
    return false;
}

static struct cpu *cpu_with_oldest(struct sampler *self, int64_t *time)
{
    struct cpu *found = NULL;
    for (struct cpu *cpu = self->cpus; cpu < self->cpus + self->cpu_count; cpu++) {
        uint64_t stamp;
        if (perf_buffer_peek_time(&cpu->buffer, &stamp) && (int64_t)stamp + self->clock_offset <= *time) {
            *time = (int64_t)stamp + self->clock_offset;
            found = cpu;
        }
    }
    return found;
}

/* A sampled thread is a fair pick of where the CPU time goes, so it tells how often the process is switched. */
static void estimate_cost(struct sampler *self, struct followed *process)
{
    struct thread_times times = self->is_for_machine ? (struct thread_times){0} : thread_times_of(process->latest_tid);
    double switches = times.running ? (double)times.slices / (double)times.running * (double)SECOND / self->rate : 0;
    struct sampling_cost cost = {process->info.pid,
                                 process->uncosted_samples * (SAMPLE_COST + (int64_t)(switches * SWITCH_COST))};
    buffer_append(&self->output.costs, &cost, sizeof cost);
    process->uncosted_samples = 0;
}

void sampler_drain(struct sampler *self)
{
    int64_t now = clock_now();
    bool was_full = false;
    for (const struct cpu *cpu = self->cpus; cpu < self->cpus + self->cpu_count; cpu++)
        was_full |= cpu->buffer.control->data_size - perf_buffer_unread(&cpu->buffer) < STACK_SIZE;
    struct cpu *cpu;
    for (int64_t time = now; (cpu = cpu_with_oldest(self, &time)); time = now) {
        self->latest = GREATER(self->latest, time);
        struct perf_event_header header;
        struct cursor record = perf_buffer_peek(&cpu->buffer, self->record, &header);
        take_record(self, cpu, header, record);
        perf_buffer_drop(&cpu->buffer, &header);
        cpu->drained_until = self->latest;
    }
    /* The kernel gives the count only with that CPU's next record, which may never come. Mappings may be lost too. */
    if (was_full)
        note_loss(self, 0, self->latest, now);
    if (!was_full && now - self->costed_at < SECOND)
        return;
    self->costed_at = now;
    size_t position = 0;
    for (struct followed *process; (process = id_map_next(&self->processes, &position, NULL));) {
        if (was_full)
            code_map_refresh(&process->map);
        if (process->uncosted_samples && self->rate)
            estimate_cost(self, process);
    }
}
