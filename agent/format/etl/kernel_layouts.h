/* kernel_layouts.h: the classic events of the kernel and of the tool that merges traces, spelt as TraceEvent does. */
#pragma once
#include "format/etl/record.h"

#define ETL_KERNEL_PROVIDER "kernel"
#define ETL_OPCODE_LOST_EVENT 32
#define ETL_POINTER_WIDE 0 /* The size of an integer that is as wide as the writer's pointers. */

/* What a record tells about others. */
enum etl_lesson {
    LESSON_NONE,
    LESSON_PROCESS,     /* ProcessID has a name. */
    LESSON_THREAD,      /* ThreadID belongs to ProcessID. */
    LESSON_FILE_KEY,    /* FileKey has a FileName. */
    LESSON_FILE_OBJECT, /* FileObject has a FileName. */
    LESSON_REGISTRY,    /* KeyHandle has a KeyName. */
    LESSON_SAMPLING,    /* CPU samples come at NewInterval. */
    LESSON_EVENT_INFO,  /* The payload describes another type of event. */
};

/* Where a record falls in the life of the id that it tells about. */
enum etl_moment { MOMENT_DURING, MOMENT_START, MOMENT_END };

struct etl_kernel_layout {
    uint8_t opcode, version; /* It serves later versions too, until a later row does. */
    const char *name;
    const struct field *fields;
    uint32_t field_count;
    enum etl_lesson lesson;
    enum etl_moment moment;
};

struct etl_kernel_class {
    struct guid guid;
    const char *provider, *name;
    const struct etl_kernel_layout *layouts; /* Ended by a row with no name. */
    bool is_kernel_activity;                 /* Only a kernel session writes it. */
};

/* The GUID that live consumers get for a file's group byte. An unknown group gives one that holds only that byte. */
struct guid etl_kernel_class(uint8_t group, uint8_t opcode);
/* The class of the records that stand for what was lost. */
struct guid etl_loss_class(void);
/* NULL when the GUID is not one of these classes. */
const struct etl_kernel_class *etl_find_kernel_class(const struct guid *guid);
const struct etl_kernel_layout *etl_find_kernel_layout(const struct etl_kernel_class *class, uint8_t opcode,
                                                       uint8_t version);

/* Whether the record is a file's own bookkeeping, which every session writes. */
bool etl_is_header_class(const struct etl_record *record);
bool etl_is_stack_class(const struct etl_record *record);
