/* No thread is suspended, since an agent that was killed just then would leave it so. A thread that waits has the same
 * registers before and after its stack is walked. Of one that runs only the place is kept; CPU samples have the rest.
 */
#include "session/thread_survey.h"

#include "base/array.h"
#include "base/text.h"
#include "format/jsonl/line.h"
#include "format/pe/image.h"
#include "format/samples/events.h"
#include "os/clock.h"
#include "os/windows/win32.h"
#include "session/windows/managed_stacks.h"

#include <stdlib.h>
#include <tlhelp32.h>

#define FILETIME_TICK 100

typedef HRESULT WINAPI get_thread_name(HANDLE thread, wchar_t **name);

struct thread_survey {
    struct byte_source memory;
    HANDLE handle;
    const struct process_info *process;
    struct thread_survey_output *output;
    uint32_t round;
    size_t left_out;
    get_thread_name *name_of; /* Or NULL. */
    struct event_builder builder;
    struct buffer scratch;
    uint64_t frames[SAMPLES_MAX_FRAMES];
};

static bool read_memory(struct byte_source *memory, uint64_t address, void *data, size_t size, struct error *err)
{
    HANDLE process = CONTAINER_OF(memory, struct thread_survey, memory)->handle;
    return ReadProcessMemory(process, (const void *)(uintptr_t)address, data, size, NULL) ||
           error_set(err, CAUSE_FAILED, "the memory cannot be read");
}

static void add_line(void *context, const struct event *given)
{
    struct thread_survey *self = context;
    if (!given || self->output->lines.size > THREAD_SURVEY_MAX_BYTES) {
        self->left_out++;
        return;
    }
    struct event event = *given;
    event.time = self->output->last = clock_now();
    event.pid = self->process->pid;
    event.process = self->process->name;
    jsonl_append_event(&self->output->lines, &event, &self->scratch);
    buffer_append_u8(&self->output->lines, '\n');
    self->output->events++;
}

static bool read_registers(HANDLE thread, struct pe_registers *out)
{
    CONTEXT context = {.ContextFlags = CONTEXT_CONTROL};
    context.ContextFlags |= CONTEXT_INTEGER;
    if (!GetThreadContext(thread, &context))
        return false;
    out->ip = context.Rip;
    memcpy(out->general, (const uint8_t *)&context + offsetof(CONTEXT, Rax), sizeof out->general);
    return true;
}

/* It ends at code that lies in no image, as what .NET has compiled does. */
static size_t walk(struct thread_survey *self, struct pe_registers registers)
{
    size_t count = 0;
    for (bool goes_on = true; goes_on && registers.ip && count < COUNT_OF(self->frames);) {
        MEMORY_BASIC_INFORMATION region;
        uint64_t stack = registers.general[PE_STACK_POINTER];
        self->frames[count++] = registers.ip;
        goes_on = VirtualQueryEx(self->handle, (const void *)(uintptr_t)registers.ip, &region, sizeof region) &&
                  region.Type == MEM_IMAGE && pe_unwind(&self->memory, (uintptr_t)region.AllocationBase, &registers) &&
                  registers.general[PE_STACK_POINTER] > stack;
    }
    return count;
}

static int64_t cpu_time_of(HANDLE thread)
{
    FILETIME times[4];
    if (!GetThreadTimes(thread, &times[0], &times[1], &times[2], &times[3]))
        return 0;
    return (int64_t)(load_u64(&times[2]) + load_u64(&times[3])) * FILETIME_TICK;
}

static void add_name(struct thread_survey *self, HANDLE thread)
{
    wchar_t *wide = NULL;
    char *name = self->name_of && SUCCEEDED(self->name_of(thread, &wide)) ? text_from_wide(wide) : NULL;
    builder_text(&self->builder, "name", name ? name : "");
    free(name);
    LocalFree(wide);
}

static void add_thread(struct thread_survey *self, DWORD tid, bool can_be_walked)
{
    HANDLE thread = OpenThread(THREAD_GET_CONTEXT | THREAD_QUERY_LIMITED_INFORMATION, FALSE, tid);
    struct pe_registers before, after;
    if (!thread || !read_registers(thread, &before)) {
        handle_close(thread);
        return;
    }
    size_t count = can_be_walked ? walk(self, before) : 0;
    bool waits = read_registers(thread, &after) && memcmp(&before, &after, sizeof before) == 0;
    builder_begin(&self->builder, STACKS_PROVIDER, STACKS_THREAD);
    builder_int(&self->builder, "round", self->round);
    add_name(self, thread);
    builder_text(&self->builder, "state", waits ? "sleeping" : "running");
    builder_int(&self->builder, "cpu", cpu_time_of(thread));
    struct event *event = builder_finish(&self->builder, 0, NULL);
    if (event) {
        event->tid = tid;
        event->frames = self->frames;
        event->frame_count = (uint16_t)(waits ? count : LESSER(count, 1));
    }
    add_line(self, event);
    CloseHandle(thread);
}

static void warn(struct thread_survey *self, const char *what, const char *why)
{
    char *sentence = text_format("%s of %s (%u) are missing: %s.", what, self->process->name, self->process->pid, why);
    if (sentence)
        string_list_add_once(&self->output->warnings, sentence);
    free(sentence);
}

static void add_native_half(struct thread_survey *self)
{
    BOOL is_32_bit = FALSE;
    if (IsWow64Process(self->handle, &is_32_bit) && is_32_bit)
        warn(self, "Native stacks", "it is a 32-bit process; take snapshots.collect = dump:mini for them");
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 entry = {.dwSize = sizeof entry};
    for (BOOL more = Thread32First(snapshot, &entry); more; more = Thread32Next(snapshot, &entry))
        if (entry.th32OwnerProcessID == self->process->pid)
            add_thread(self, entry.th32ThreadID, !is_32_bit);
    handle_close(snapshot);
}

static void add_managed_half(struct thread_survey *self)
{
    uint32_t pid = self->process->pid;
    struct error err;
    if (process_has_module(pid, L"coreclr.dll")) {
        if (!managed_stacks_take(pid, add_line, self, &err))
            warn(self, "Managed stacks", err.message);
    } else if (process_has_module(pid, L"clr.dll")) {
        warn(self, "Managed stacks", ".NET Framework does not give them; take snapshots.collect = dump:heap for them");
    }
}

void thread_survey_take(struct thread_survey *self, const struct process_info *process, uint32_t round,
                        struct thread_survey_output *output)
{
    struct error err;
    self->process = process;
    self->round = round;
    self->output = output;
    self->left_out = 0;
    if (!(self->handle = process_open(process, PROCESS_QUERY_INFORMATION | PROCESS_VM_READ, &err))) {
        if (err.cause != CAUSE_MISSING)
            warn(self, "The stacks", err.message);
        return;
    }
    add_native_half(self);
    add_managed_half(self);
    if (self->left_out)
        warn(self, "Some threads", "their stacks would take too much room");
    CloseHandle(self->handle);
}

struct thread_survey *thread_survey_create(void)
{
    struct thread_survey *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->memory = (struct byte_source){.name = "memory", .size = UINT64_MAX, .read_at = read_memory};
    self->name_of = (get_thread_name *)win32_find_function(L"kernelbase.dll", "GetThreadDescription");
    return self;
}

void thread_survey_free(struct thread_survey *self)
{
    if (!self)
        return;
    builder_free(&self->builder);
    buffer_free(&self->scratch);
    free(self);
}
