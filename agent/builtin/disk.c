/* disk.io: one request to a disk.
 *
 * On Linux it starts when it is queued or, if it skips the queue, sent to the device. Queued requests merge and then
 * complete under another sector, so a completion ends every request that begins within its range.
 * On Windows its start and its completion share the address of the request's packet. The start tells nothing else. */
#include "builtin/deriver.h"

#include "base/text.h"
#include "base/timestamp.h"
#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define SECTOR_SIZE 512
#define MINOR_BITS 20
#define COMPLETION_LOST_AFTER HOUR
#define SYSTEM_PID 4
#define FLUSH_SECTOR UINT64_MAX /* A flush has no place on the disk. */

struct extent_on_disk {
    uint64_t device, sector, sectors;
    const char *operation;
};

struct disk_request {
    struct open_span span;
    struct extent_on_disk extent;
};

/* The flags spell an optional F for "flush first", the operation, and then its modifiers. */
static const char *operation_of(const char *flags, uint64_t sectors)
{
    if (!sectors)
        return text_starts_with(flags, "FF") ? "flush" : NULL;
    switch (flags[flags[0] == 'F']) {
    case 'R':
        return "read";
    case 'W':
        return "write";
    case 'D':
        return "discard";
    default:
        return "other";
    }
}

/* False for what is no I/O, such as a command to the drive. */
static bool read_extent(struct deriver *deriver, const struct event *event, struct extent_on_disk *out)
{
    int64_t device, sector = 0, sectors;
    char flags[16];
    if (!event_integer(event, "dev", &device) || !event_integer(event, "nr_sector", &sectors) || !device ||
        (sectors && !event_integer(event, "sector", &sector)))
        return false;
    derive_read_text(deriver, event, "rwbs", flags, sizeof flags);
    *out = (struct extent_on_disk){(uint64_t)device, sectors ? (uint64_t)sector : FLUSH_SECTOR, (uint32_t)sectors,
                                   operation_of(flags, (uint32_t)sectors)};
    return out->operation != NULL;
}

static bool covers(const struct extent_on_disk *outer, const struct extent_on_disk *inner)
{
    return outer->device == inner->device && outer->operation == inner->operation &&
           (inner->sector == outer->sector || inner->sector - outer->sector < outer->sectors);
}

static struct event_builder *begin_request(struct deriver *deriver, const struct extent_on_disk *extent)
{
    char device[48];
    (void)snprintf(device, sizeof device, "%" PRIu64 ":%" PRIu64, extent->device >> MINOR_BITS,
                   extent->device & ((1u << MINOR_BITS) - 1));
    struct event_builder *builder = derive_begin(deriver);
    builder_text(builder, "op", extent->operation);
    builder_text(builder, "device", device);
    builder_int(builder, "offset", extent->sectors ? (int64_t)(extent->sector * SECTOR_SIZE) : 0);
    builder_int(builder, "bytes", (int64_t)(extent->sectors * SECTOR_SIZE));
    return builder;
}

static bool is_open(const struct deriver *deriver, const struct extent_on_disk *extent)
{
    for (const struct open_span *span = deriver->open.newest; span; span = span->older) {
        if (covers(extent, &((const struct disk_request *)span)->extent))
            return true;
    }
    return false;
}

/* The block layer's own workers send on what others queued. That was counted then, or was the agent's. */
static bool is_sent_for_another(struct deriver *deriver, const struct event *event)
{
    char name[32];
    derive_read_text(deriver, event, "comm", name, sizeof name);
    return text_starts_with(name, "kworker/") && text_ends_with(name, "H");
}

static void forget_lost_requests(struct deriver *deriver, int64_t now)
{
    while (deriver->open.oldest && time_add(deriver->open.oldest->started, COMPLETION_LOST_AFTER) < now)
        open_spans_end(&deriver->open, deriver->open.oldest);
}

static void start_request(struct deriver *deriver, const struct event *event)
{
    struct extent_on_disk extent;
    forget_lost_requests(deriver, event->time);
    if (!read_extent(deriver, event, &extent) || is_sent_for_another(deriver, event) || is_open(deriver, &extent))
        return;
    uint64_t place[] = {extent.sector, (uint8_t)extent.operation[0]};
    struct disk_request *request =
        open_spans_begin(&deriver->open, span_key(extent.device, place, sizeof place), event);
    if (!request)
        return;
    request->extent = extent;
    begin_request(deriver, &extent);
    derive_start(deriver, event, &request->span);
}

static void stop_requests(struct deriver *deriver, const struct event *event)
{
    struct extent_on_disk done;
    if (!deriver->open.oldest || !read_extent(deriver, event, &done))
        return;
    for (struct open_span *span = deriver->open.oldest, *next; span; span = next) {
        const struct disk_request *request = (const struct disk_request *)span;
        next = span->newer;
        if (covers(&done, &request->extent)) {
            begin_request(deriver, &request->extent);
            derive_copy(deriver, "error", event, "error");
            derive_stop(deriver, event, span);
        }
    }
}

static const char *windows_operation_of(const struct event *event)
{
    const char *name = event->schema->name;
    return glob_match("*/Read*", name) ? "read" : glob_match("*/Write*", name) ? "write" : "flush";
}

/* 0 when it is not told. In event lines a pointer is text. */
static uint64_t packet_of(struct deriver *deriver, const struct event *event)
{
    int64_t address;
    char text[24];
    if (event_integer(event, "Irp", &address))
        return (uint64_t)address;
    derive_read_text(deriver, event, "Irp", text, sizeof text);
    return strtoull(text, NULL, 16);
}

static void start_windows_request(struct deriver *deriver, const struct event *event)
{
    const char *operation = windows_operation_of(event);
    uint64_t packet = packet_of(deriver, event);
    forget_lost_requests(deriver, event->time);
    /* The system writes the agent's logs under its own pid, and only the completion names the file. */
    if (!packet || (event->pid == SYSTEM_PID && strcmp(operation, "write") == 0))
        return;
    struct open_span *span = open_spans_begin(&deriver->open, packet, event);
    if (!span)
        return;
    struct event_builder *builder = derive_begin(deriver);
    builder_text(builder, "op", operation);
    builder_text(builder, "device", "?");
    derive_start(deriver, event, span);
}

static void describe_completion(struct deriver *deriver, const struct event *event, const char *file)
{
    char device[24];
    (void)snprintf(device, sizeof device, "%.0f", derive_read_number(deriver, event, "DiskNumber", 0));
    struct event_builder *builder = derive_begin(deriver);
    builder_text(builder, "op", windows_operation_of(event));
    builder_text(builder, "device", device);
    derive_copy(deriver, "offset", event, "ByteOffset");
    derive_copy(deriver, "bytes", event, "TransferSize");
    if (file[0])
        builder_text(builder, "file", file);
}

/* For a request whose start was not seen or not told. Its completion gives the duration. */
static struct open_span *start_in_hindsight(struct deriver *deriver, const struct event *event, const char *file)
{
    double duration = derive_read_number(deriver, event, "ElapsedTimeMSec", -1) * (double)MILLISECOND;
    struct open_span *span = derive_missed_start(deriver, packet_of(deriver, event), event, duration);
    if (!span)
        return NULL;
    struct event start = *event;
    start.time = span->started;
    describe_completion(deriver, event, file);
    derive_start(deriver, &start, span);
    return span;
}

static void complete_windows_request(struct deriver *deriver, const struct event *event)
{
    char file[1024];
    derive_read_text(deriver, event, "FileName", file, sizeof file);
    struct open_span *span = open_spans_find(&deriver->open, packet_of(deriver, event));
    if (!span && (glob_match("*.etl", file) || !(span = start_in_hindsight(deriver, event, file))))
        return;
    describe_completion(deriver, event, file);
    derive_stop(deriver, event, span);
}

static bool add_disk_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    (void)spec;
    return needs_add_kernel(needs, "disk", true, err);
}

static const struct input disk_inputs[] = {
    {KERNEL_PROVIDER, "block:block_rq_insert", INTEREST_TARGETS, start_request},
    {KERNEL_PROVIDER, "block:block_rq_issue", INTEREST_TARGETS, start_request},
    {KERNEL_PROVIDER, "block:block_rq_complete", INTEREST_EVERYONE, stop_requests},
    /* Both ends name the thread that made the request, so a target's completion is the target's. */
    {KERNEL_PROVIDER, "DiskIO/ReadInit", INTEREST_TARGETS, start_windows_request},
    {KERNEL_PROVIDER, "DiskIO/WriteInit", INTEREST_TARGETS, start_windows_request},
    {KERNEL_PROVIDER, "DiskIO/FlushInit", INTEREST_TARGETS, start_windows_request},
    {KERNEL_PROVIDER, "DiskIO/Read", INTEREST_TARGETS, complete_windows_request},
    {KERNEL_PROVIDER, "DiskIO/Write", INTEREST_TARGETS, complete_windows_request},
    {KERNEL_PROVIDER, "DiskIO/FlushBuffers", INTEREST_TARGETS, complete_windows_request},
    {0},
};

const struct builtin disk_builtins[] = {
    {
        .kind = SOURCE_SPAN,
        .name = "disk.io",
        .info = {.is_per_process = true,
                 .sessions = SESSION_BIT(SESSION_KERNEL),
                 .noun = "disk requests",
                 .fields = FIELD_NAMES("op", "device", "offset", "bytes", "file", "error"),
                 .stop_fields = FIELD_NAMES("file", "error")},
        .windows_stop_fields = FIELD_NAMES("device", "offset", "bytes", "file", "error"),
        .inputs = disk_inputs,
        .entry_size = sizeof(struct disk_request),
        .add_needs = add_disk_needs,
    },
    {0},
};
