/* observer.h: what a walk through an input finds in its events, on either platform. All is lent for one call. */
#pragma once
#include "builtin/builtin.h"
#include "event/coverage.h"

#define MAX_EVENT_TYPES 2000
#define MAX_SPAN_KINDS 64
#define NAME_CAPACITY 128
#define LABEL_CAPACITY 200

enum type_role {
    ROLE_NONE,
    ROLE_BOOKKEEPING, /* Rundown, manifests and headers: what a tracer writes about itself. */
    ROLE_START,
    ROLE_STOP,
    ROLE_SWITCH,
    ROLE_THREAD_NAME,
    ROLE_CPU_SAMPLE,
    ROLE_SAMPLE_PERIOD,
    ROLE_NATIVE_STACK, /* A thread as the kernel has it, at a firing. */
    ROLE_MANAGED_STACK,
    ROLE_CRASH,
    ROLE_GC_TRIGGER,
    ROLE_THROW,    /* Each await that an exception passes throws it again. */
    ROLE_HEAP,     /* What survived a collection at a firing. */
    ROLE_ACTIVITY, /* A thread takes up other work. */
    ROLE_METRIC,
    ROLE_COUNTER,
    ROLE_INSTRUMENT, /* A value of a .NET Meter's instrument. */
    ROLE_LOSS,
    ROLE_REMARK,
};

/* Events with one name. The last type stands for all that there was no room for. */
struct event_type {
    size_t index;
    char name[NAME_CAPACITY]; /* "PROVIDER/EVENT" */
    enum session_kind session;
    enum type_role role;
    unsigned derivers; /* A bit for each built-in source that takes it. */
    struct span_kind *span_kind;
    uint64_t count, count_before_focus; /* From the first walk. */
};

struct traced_process {
    uint32_t pid;
    char name[NAME_CAPACITY]; /* "" when unknown. */
    bool is_named_by_user;    /* The user session knows a .NET program's name; the kernel may know only its host's. */
    uint64_t count, activity; /* From the first walk: events, and those that are not bookkeeping. */
    unsigned interest;        /* How much it has to do with the incident. */
};

struct span_kind {
    size_t index;
    char name[NAME_CAPACITY]; /* A built-in span's name, or "PROVIDER/Stem". */
    bool is_paired;           /* Known to have stops, so a start without one is unfinished. */
};

enum span_ending { SPAN_STOPPED, SPAN_OPEN, SPAN_PROCESS_EXITED };

struct span {
    const struct span_kind *kind;
    int64_t start, end; /* An open span ends with the input. */
    enum span_ending ending;
    uint32_t pid, tid;
    uint64_t id;      /* The same in every walk. */
    uint64_t request; /* The id of the http.request that it is, or belongs to; else 0. */
    bool has_failed, is_stream;
    uint8_t name_size; /* The start of the label that spans of the same work share. */
    char label[LABEL_CAPACITY];
};

enum moment_kind { MOMENT_EXCEPTION, MOMENT_EXIT, MOMENT_FAILURE, MOMENT_REMARK, MOMENT_KIND_COUNT };

/* A failure is an exit whose cause is neither ok nor unknown. */
struct moment {
    enum moment_kind kind;
    int64_t time;
    uint32_t pid, tid;
    uint64_t request;
    char title[NAME_CAPACITY]; /* The exception's type, the exit's cause, or "mark", "note" or "line". */
    char text[2 * LABEL_CAPACITY];
};

struct reading {
    const char *name;
    uint32_t pid;
    int64_t time;
    double value;
};

/* A thread's turn on a CPU. */
struct slice {
    uint32_t cpu, pid, tid;
    int64_t start, end;
};

/* A thread's wait for a CPU after it lost one, or for a disk. Short ones are left out. */
struct stall {
    uint32_t pid, tid;
    int64_t start, end;
    uint64_t request;
    bool is_for_disk;
    uint32_t successor; /* The thread that got the CPU, and its name where the event has it. */
    char successor_name[16];
};

/* A time in which a thread worked for a request. It may run past the request's end. */
struct turn {
    uint32_t pid, tid;
    int64_t start, end;
    uint64_t request;
};

/* A running thread, but never an idle CPU. symbols_stack gives the event's frames. */
struct sample {
    const struct event *event;
    int64_t period; /* The CPU time that it stands for. */
    uint64_t request;
};

struct derivation {
    const struct event *origin; /* The event that the input gave. */
    uint64_t span, request;     /* The ids of the span that starts or stops, and of its request; else 0. */
};

/* Each may be NULL. Spans and slices come in the order of their ends. */
struct observer {
    void *context;
    void (*event)(void *context, const struct event *event, const struct event_type *type);
    void (*span)(void *context, const struct span *span);
    void (*moment)(void *context, const struct moment *moment, const struct event *origin);
    void (*reading)(void *context, const struct reading *reading);
    /* A built-in source's event, or its span's start or stop, before the moment or span that comes of it. */
    void (*derived)(void *context, const char *source, const struct derived *derived, const struct derivation *from);
    void (*sample)(void *context, const struct sample *sample);
    void (*turn)(void *context, const struct turn *turn);
    void (*stall)(void *context, const struct stall *stall);
    void (*slice)(void *context, const struct slice *slice);
    void (*thread_name)(void *context, uint32_t tid, const char *name);
    void (*loss)(void *context, const struct loss *loss);
    const bool *has_failed; /* Ends the walk early once it is true. */
};

/* later - earlier, clamped instead of overflowing. */
static inline int64_t time_between(int64_t earlier, int64_t later)
{
    if (earlier < 0)
        return later > INT64_MAX + earlier ? INT64_MAX : later - earlier;
    return later <= INT64_MIN + earlier ? -INT64_MAX : later - earlier;
}

static inline int64_t span_duration(const struct span *span)
{
    return time_between(span->start, span->end);
}
