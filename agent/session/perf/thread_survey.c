/* A blocked thread's stack stands still, and /proc tells where it begins. A running thread is sampled once. */
#include "session/thread_survey.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "format/jsonl/line.h"
#include "os/clock.h"
#include "session/perf/blocked_call.h"
#include "session/perf/perf_event.h"
#include "session/perf/thread_times.h"
#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <uv.h>

#define MAX_THREADS 8192
#define BLOCKED_STACK_SIZE (64 * KILOBYTE)
#define RUNNING_STACK_SIZE (24 * KILOBYTE)
#define RUNNING_BUFFER_SIZE (32 * KILOBYTE)
#define MAX_RUNNING 128
#define SAMPLE_AFTER (100 * MICROSECOND)
#define LONGEST_WAIT (100 * MILLISECOND) /* For a thread to be given a CPU. A quota is renewed this often. */

struct thread {
    uint32_t tid, inner_tid;
    char name[COMM_CAPACITY];
    char state;
    struct perf_buffer sample; /* While it is awaited. */
};

struct thread_survey {
    struct code_teller teller;
    struct code_files files;
    struct id_map maps; /* By pid. */
    struct unwinder *unwinder;
    struct schema *schemas[SAMPLE_TYPE_COUNT];
    struct event_builder builder;
    struct buffer scratch, text;

    /* One round of one process. */
    const struct process_info *process;
    uint32_t round;
    struct thread_survey_output *output;
    struct code_map *map;
    bool is_map_fresh;
    struct thread *threads;
    size_t count, capacity, left_out;
    struct buffer sockets;
    struct error refusal;

    uint64_t frames[SAMPLES_MAX_FRAMES];
    uint8_t bytes[GREATER(BLOCKED_STACK_SIZE, PERF_MAX_RECORD)];
};

static void add_line(struct thread_survey *self, const struct event *event)
{
    jsonl_append_event(&self->output->lines, event, &self->scratch);
    buffer_append_u8(&self->output->lines, '\n');
    self->output->events++;
    self->output->last = event->time;
}

static void add_code(struct code_teller *teller, enum sample_type type, const struct event *untyped)
{
    struct thread_survey *self = CONTAINER_OF(teller, struct thread_survey, teller);
    struct event event = *untyped;
    event.schema = self->schemas[type];
    add_line(self, &event);
}

static void list_thread(void *context, uint32_t tid)
{
    struct thread_survey *self = context;
    char status[4096];
    if (self->count == MAX_THREADS || !ARRAY_RESERVE(self->threads, self->capacity, self->count + 1)) {
        self->left_out++;
        return;
    }
    const char *state = procfs_read_head(tid, "status", status, sizeof status) ? strstr(status, "\nState:\t") : NULL;
    if (!state || strchr("ZX", state[strlen("\nState:\t")]))
        return;
    struct thread *thread = &self->threads[self->count++];
    *thread = (struct thread){.tid = tid, .inner_tid = tid, .state = state[strlen("\nState:\t")]};
    const char *name = status + strlen("Name:\t");
    memcpy(thread->name, name, LESSER(strcspn(name, "\n"), sizeof thread->name - 1));
    char *ids = strstr(status, "\nNSpid:");
    for (ids = ids ? ids + strlen("\nNSpid:") : NULL; ids && *ids == '\t';)
        thread->inner_tid = (uint32_t)strtoul(ids, &ids, 10);
}

static void add_text_if_any(struct thread_survey *self, const char *field)
{
    if (self->text.size)
        builder_text(&self->builder, field, buffer_text(&self->text));
    buffer_clear(&self->text);
}

static void describe_call(struct thread_survey *self, const struct thread *thread, const struct blocked_call *call)
{
    blocked_call_append_name(call, &self->text);
    add_text_if_any(self, "syscall");
    blocked_call_append_file(call, thread->tid, &self->sockets, &self->text);
    add_text_if_any(self, "file");
    uint32_t owner = blocked_call_lock_owner(call, thread->tid);
    for (size_t i = 0; owner && i < self->count; i++) {
        if (self->threads[i].inner_tid == owner) {
            builder_int(&self->builder, "owner", self->threads[i].tid);
            break;
        }
    }
}

static const char *state_name(char state)
{
    return state == 'R' ? "running" : state == 'D' ? "disk" : state == 'T' || state == 't' ? "stopped" : "sleeping";
}

/* `call` may be NULL. The frames are in the survey. */
static void add_thread(struct thread_survey *self, const struct thread *thread, const struct blocked_call *call,
                       size_t frame_count)
{
    if (self->output->lines.size > THREAD_SURVEY_MAX_BYTES) {
        self->left_out++;
        return;
    }
    struct event_builder *builder = &self->builder;
    struct thread_times times = thread_times_of(thread->tid);
    builder_begin(builder, STACKS_PROVIDER, STACKS_THREAD);
    builder_int(builder, "round", self->round);
    builder_text(builder, "name", thread->name);
    builder_text(builder, "state", state_name(thread->state));
    builder_int(builder, "cpu", times.running);
    builder_int(builder, "queued", times.queued);
    if (call)
        describe_call(self, thread, call);
    char place[128];
    if (thread->state != 'R' && procfs_read_head(thread->tid, "wchan", place, sizeof place) && place[0] != '0')
        builder_text(builder, "wchan", place);
    struct event *event = builder_finish(builder, clock_now(), NULL);
    if (!event) {
        self->left_out++;
        return;
    }
    event->pid = self->process->pid;
    event->tid = thread->tid;
    event->process = self->process->name;
    event->frames = self->frames;
    event->frame_count = (uint16_t)frame_count;
    code_map_describe(self->map, event, 0, &self->teller);
    add_line(self, event);
}

/* False when it runs, or ran while its stack was being copied. */
static bool add_if_blocked(struct thread_survey *self, struct thread *thread)
{
    struct blocked_call call, afterwards;
    int failure = blocked_call_read(thread->tid, &call);
    if (failure == EACCES || failure == EPERM) {
        error_set(&self->refusal, CAUSE_DENIED,
                  "reading them needs root, or the same user and kernel.yama.ptrace_scope = 0");
        if (thread->state == 'R')
            return false;
        add_thread(self, thread, NULL, 0);
    }
    if (failure)
        return failure != EAGAIN;
    struct thread_state state = {.registers = {.ip = call.ip, .sp = call.sp}, .stack = self->bytes};
    state.stack_size = read_process_memory(thread->tid, call.sp, self->bytes, BLOCKED_STACK_SIZE);
    if (blocked_call_read(thread->tid, &afterwards) != 0 || afterwards.sp != call.sp || afterwards.ip != call.ip)
        return false;
    if (thread->state == 'R')
        thread->state = 'S';
    add_thread(self, thread, &call, unwind(self->unwinder, self->map, &state, self->frames, SAMPLES_MAX_FRAMES));
    return true;
}

static bool ask_for_sample(struct thread_survey *self, struct thread *thread)
{
    struct perf_event_attr attributes = perf_sampling_attributes(SAMPLE_AFTER, RUNNING_STACK_SIZE);
    attributes.exclude_callchain_kernel = true;
    if (perf_fit_attributes(&attributes, &self->refusal) &&
        perf_buffer_open(&thread->sample, perf_open(&attributes, thread->tid, -1), RUNNING_BUFFER_SIZE,
                         RUNNING_BUFFER_SIZE) &&
        ioctl(thread->sample.descriptor, PERF_EVENT_IOC_REFRESH, 1) == 0)
        return true;
    perf_buffer_close(&thread->sample);
    return false;
}

/* A running thread may be in code that was compiled since the round began. */
static void refresh_map(struct thread_survey *self)
{
    if (!self->is_map_fresh)
        code_map_refresh(self->map);
    self->is_map_fresh = true;
}

static bool add_if_sampled(struct thread_survey *self, struct thread *thread)
{
    while (perf_buffer_unread(&thread->sample)) {
        struct perf_event_header header;
        struct perf_sample sample;
        struct cursor record = perf_buffer_peek(&thread->sample, self->bytes, &header);
        if (header.type == PERF_RECORD_SAMPLE && perf_sample_parse(record, &sample)) {
            thread->state = 'R';
            refresh_map(self);
            add_thread(self, thread, NULL, perf_sample_unwind(&sample, self->unwinder, self->map, self->frames));
            return true;
        }
        perf_buffer_drop(&thread->sample, &header);
    }
    return false;
}

static void add_threads(struct thread_survey *self)
{
    size_t awaited = 0;
    for (struct thread *thread = self->threads; thread < self->threads + self->count; thread++) {
        if (add_if_blocked(self, thread))
            continue;
        thread->state = 'R';
        if (awaited < MAX_RUNNING && ask_for_sample(self, thread))
            awaited++;
        else
            add_thread(self, thread, NULL, 0);
    }
    for (int64_t end = clock_now() + LONGEST_WAIT; awaited > 0;) {
        uv_sleep(1);
        self->is_map_fresh = false;
        bool is_late = clock_now() > end;
        for (struct thread *thread = self->threads; thread < self->threads + self->count; thread++) {
            if (!thread->sample.control)
                continue;
            bool is_added = add_if_sampled(self, thread) || add_if_blocked(self, thread);
            if (!is_added && is_late)
                add_thread(self, thread, NULL, 0);
            if (is_added || is_late) {
                perf_buffer_close(&thread->sample);
                awaited--;
            }
        }
    }
}

static struct code_map *map_of(struct thread_survey *self, uint32_t pid)
{
    struct code_map *map = id_map_get(&self->maps, pid);
    if (!map) {
        if (!(map = malloc(sizeof *map)) || !id_map_put(&self->maps, pid, map)) {
            free(map);
            return NULL;
        }
        code_map_open(map, &self->files, pid);
    }
    code_map_refresh(map);
    return map;
}

static void warn(struct thread_survey *self, const char *what, const char *why)
{
    char *sentence = text_format("%s of %s (%u) %s.", what, self->process->name, self->process->pid, why);
    if (sentence)
        string_list_add_once(&self->output->warnings, sentence);
    free(sentence);
}

void thread_survey_take(struct thread_survey *self, const struct process_info *process, uint32_t round,
                        struct thread_survey_output *output)
{
    struct process_info now;
    if (!process_describe(process->pid, &now) || now.start_stamp != process->start_stamp)
        return;
    self->process = now.name_is_a_guess ? process : &now;
    self->round = round;
    self->output = output;
    self->count = self->left_out = 0;
    self->refusal.cause = CAUSE_NONE;
    buffer_clear(&self->sockets);
    if (!(self->map = map_of(self, process->pid))) {
        output->lines.failed = true;
        return;
    }
    procfs_each_thread(process->pid, list_thread, self);
    add_threads(self);
    if (self->refusal.cause) {
        error_wrap(&self->refusal, "are missing");
        warn(self, "Native stacks", self->refusal.message);
    }
    if (self->left_out)
        warn(self, "Some threads", "are left out, since their stacks would take too much room");
    self->process = NULL;
}

struct thread_survey *thread_survey_create(void)
{
    struct thread_survey *self = calloc(1, sizeof *self);
    if (!self || !(self->unwinder = unwinder_create()) ||
        !(self->schemas[SAMPLE_MODULE] = sample_schema_create(SAMPLE_MODULE)) ||
        !(self->schemas[SAMPLE_SYMBOL] = sample_schema_create(SAMPLE_SYMBOL))) {
        thread_survey_free(self);
        return NULL;
    }
    self->teller.tell = add_code;
    return self;
}

static void free_map(void *map)
{
    code_map_close(map);
    free(map);
}

void thread_survey_free(struct thread_survey *self)
{
    if (!self)
        return;
    id_map_free(&self->maps, free_map);
    id_map_free(&self->teller.told, NULL);
    for (size_t i = 0; i < SAMPLE_TYPE_COUNT; i++)
        schema_release(self->schemas[i]);
    unwinder_free(self->unwinder);
    builder_free(&self->builder);
    buffer_free(&self->teller.payload);
    buffer_free(&self->scratch);
    buffer_free(&self->text);
    buffer_free(&self->sockets);
    free(self->threads);
    free(self);
}
