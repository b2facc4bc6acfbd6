/* events.h: the events of CPU sampling and of threads' stacks, and the records that cpu.samples holds the first in.
 * The file is its magic, whose last byte is the version, and then records in time order: u32 size of the rest; u8
 * type; u8 size of the process's name; u16 size of the payload; i64 time; u32 pid, tid and CPU; the name; the
 * payload; frames to its end, each as its difference from the one before in zigzag LEB128. All is little-endian. */
#pragma once
#include "base/buffer.h"
#include "base/cursor.h"
#include "event/event.h"

#define SAMPLES_PROVIDER "perf"
#define SAMPLES_FILE "cpu.samples"
#define SAMPLES_MAGIC "FLRCSMP1"
#define SAMPLES_MAGIC_SIZE 8
#define SAMPLES_MAX_FRAMES 512
#define SAMPLES_MAX_NAME 1024 /* Of a module or a function. */
#define SAMPLES_MAX_RECORD 16384

#define STACKS_PROVIDER "stacks"
#define STACKS_THREAD "thread" /* round, name, state, cpu; where known syscall, file, wchan, owner */
#define STACKS_FILE "stacks.jsonl"

/* Stored: never renumber. */
enum sample_type {
    SAMPLE_CPU,    /* "sample": u64 period */
    SAMPLE_CRASH,  /* "crash": u32 signal */
    SAMPLE_MODULE, /* "module": u64 start, size and base, u8 system, and the NUL-ended name and build_id */
    SAMPLE_SYMBOL, /* "symbol": u64 start and size, and the NUL-ended name. The kernel's have no pid */
    SAMPLE_TYPE_COUNT
};

/* The caller releases it. NULL when out of memory. */
struct schema *sample_schema_create(enum sample_type type);

/* Of the event, it takes neither the schema nor the session. */
void sample_record_append(struct buffer *out, enum sample_type type, const struct event *event);

struct sample_record {
    uint8_t type;       /* It may be one of a later release. */
    struct event event; /* Without a schema. Its payload lies in the bytes that were read. */
    char process[UINT8_MAX + 1];
    uint64_t frames[SAMPLES_MAX_FRAMES];
};

/* Reads the record at the cursor. False when it is damaged or cut. */
bool sample_record_take(struct cursor *records, struct sample_record *out);
