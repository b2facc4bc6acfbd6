#include "session/perf/perf_event.h"
#include "base/array.h"
#include "os/linux/machine.h"
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MAX_KERNEL_FRAMES 128

struct perf_event_attr perf_sampling_attributes(uint64_t period, uint32_t stack_size)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(struct perf_event_attr),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW |
                       PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = MACHINE_PERF_REGISTERS,
        .sample_stack_user = stack_size,
        .disabled = true,
        .exclude_hv = true,
        .sample_id_all = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
    };
}

int perf_open(struct perf_event_attr *attributes, uint32_t tid, int cpu)
{
    return (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static bool explain_failure(int number, struct error *err)
{
    error_from_errno(err, number, "perf_event_open");
    if (number != EACCES && number != EPERM)
        return false;
    /* The kernel itself would first find fault with these flags. */
    bool is_filtered = syscall(SYS_perf_event_open, NULL, 0, -1, -1, ~0UL) < 0 && errno != EINVAL;
    return error_advise(err, is_filtered ? "a seccomp profile refuses the call, so use one that allows it"
                                         : "it needs CAP_PERFMON or CAP_SYS_ADMIN, or kernel.perf_event_paranoid at 2 "
                                           "or less");
}

bool perf_fit_attributes(struct perf_event_attr *attributes, struct error *err)
{
    int descriptor;
    while ((descriptor = perf_open(attributes, 0, -1)) < 0) {
        if (errno == EINVAL && attributes->inherit_thread) { /* Before Linux 5.13. */
            attributes->inherit_thread = false;
        } else if (errno == EACCES && !attributes->exclude_kernel) {
            attributes->exclude_kernel = attributes->exclude_callchain_kernel = true;
        } else {
            return explain_failure(errno, err);
        }
    }
    close(descriptor);
    return true;
}

bool perf_buffer_open(struct perf_buffer *buffer, int descriptor, size_t size, size_t least)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size = GREATER(size, page); descriptor >= 0 && size >= GREATER(least, page); size /= 2) {
        void *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
        if (memory != MAP_FAILED) {
            *buffer = (struct perf_buffer){memory, descriptor};
            return true;
        }
    }
    int number = errno;
    if (descriptor >= 0)
        close(descriptor);
    errno = number;
    return false;
}

void perf_buffer_close(struct perf_buffer *buffer)
{
    if (!buffer->control)
        return;
    munmap(buffer->control, buffer->control->data_offset + buffer->control->data_size);
    close(buffer->descriptor);
    buffer->control = NULL;
}

size_t perf_buffer_unread(const struct perf_buffer *buffer)
{
    return __atomic_load_n(&buffer->control->data_head, __ATOMIC_ACQUIRE) - buffer->control->data_tail;
}

static void copy_unread(const struct perf_buffer *buffer, size_t skip, void *out, size_t size)
{
    const struct perf_event_mmap_page *control = buffer->control;
    const uint8_t *data = (const uint8_t *)control + control->data_offset;
    size_t at = (control->data_tail + skip) % control->data_size, part = LESSER(size, control->data_size - at);
    memcpy(out, data + at, part);
    memcpy((uint8_t *)out + part, data, size - part);
}

/* A sample begins with its ids and its time. Any other record ends with its time and its event's id. */
bool perf_buffer_peek_time(const struct perf_buffer *buffer, uint64_t *time)
{
    struct perf_event_header header;
    if (perf_buffer_unread(buffer) == 0)
        return false;
    copy_unread(buffer, 0, &header, sizeof header);
    copy_unread(buffer, header.type == PERF_RECORD_SAMPLE ? sizeof header + 8 : header.size - 16U, time, sizeof *time);
    return true;
}

struct cursor perf_buffer_peek(const struct perf_buffer *buffer, uint8_t *spare, struct perf_event_header *header)
{
    const struct perf_event_mmap_page *control = buffer->control;
    copy_unread(buffer, 0, header, sizeof *header);
    size_t at = (control->data_tail + sizeof *header) % control->data_size, size = header->size - sizeof *header;
    if (at + size <= control->data_size)
        return cursor_over((const uint8_t *)control + control->data_offset + at, size);
    copy_unread(buffer, sizeof *header, spare, size);
    return cursor_over(spare, size);
}

void perf_buffer_drop(struct perf_buffer *buffer, const struct perf_event_header *header)
{
    __atomic_store_n(&buffer->control->data_tail, buffer->control->data_tail + header->size, __ATOMIC_RELEASE);
}

/* Each of its two parts begins with a mark. */
static void parse_chain(struct cursor *record, struct perf_sample *out)
{
    size_t *count = NULL;
    for (uint64_t left = cursor_u64(record); left > 0 && !record->failed; left--) {
        uint64_t entry = cursor_u64(record);
        if (entry == (uint64_t)PERF_CONTEXT_KERNEL) {
            out->kernel_chain = record->at;
            count = &out->kernel_count;
        } else if (entry == (uint64_t)PERF_CONTEXT_USER) {
            out->user.chain = record->at;
            count = &out->user.chain_count;
        } else if (entry >= (uint64_t)PERF_CONTEXT_MAX) {
            count = NULL;
        } else if (count) {
            ++*count;
        }
    }
    out->kernel_count = LESSER(out->kernel_count, MAX_KERNEL_FRAMES);
}

bool perf_sample_parse(struct cursor record, struct perf_sample *out)
{
    *out = (struct perf_sample){.pid = cursor_u32(&record)};
    out->tid = cursor_u32(&record);
    out->time = cursor_u64(&record);
    out->id = cursor_u64(&record);
    parse_chain(&record, out);
    uint32_t raw_size = cursor_u32(&record);
    const uint8_t *raw = cursor_take(&record, raw_size);
    out->raw = cursor_over(raw, raw ? raw_size : 0);
    uint64_t abi = cursor_u64(&record);
    struct registers registers = {.knows_fp = true};
    if (abi != PERF_SAMPLE_REGS_ABI_NONE) {
        registers.fp = cursor_u64(&record);
        registers.link = MACHINE_DWARF_LINK < 0 ? 0 : cursor_u64(&record);
        registers.sp = cursor_u64(&record);
        registers.ip = cursor_u64(&record);
    }
    uint64_t room = cursor_u64(&record);
    out->user.registers = registers;
    out->user.stack = cursor_take(&record, room);
    uint64_t copied = room ? cursor_u64(&record) : 0;
    /* Without a copy, the stack of a 32-bit program is the kernel's chain. */
    out->user.stack_size = abi == PERF_SAMPLE_REGS_ABI_64 ? LESSER(copied, room) : 0;
    return !record.failed;
}

uint16_t perf_sample_unwind(const struct perf_sample *sample, struct unwinder *unwinder, struct code_map *map,
                            uint64_t *frames)
{
    size_t count = sample->kernel_count;
    if (count)
        memcpy(frames, sample->kernel_chain, count * sizeof *frames);
    if (sample->user.registers.sp)
        count += unwind(unwinder, map, &sample->user, frames + count, SAMPLES_MAX_FRAMES - count);
    return (uint16_t)count;
}
