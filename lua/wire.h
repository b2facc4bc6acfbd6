/* wire.h: the messages between the agent and a worker. Both ends are the same build, so there is no version.
 * A message is its body's size (u32), its type (u8) and the body. "Text" is NUL-ended UTF-8. */
#pragma once
#include "base/buffer.h"
#include "base/cursor.h"
#include "event/coverage.h"

#define WIRE_HEADER_SIZE 5
#define WIRE_MAX_BODY ((size_t)8 << 20)
#define WIRE_MAX_RULES 1000
#define WIRE_MAX_SUBSCRIPTIONS 2048
#define WIRE_MAX_TEXT 2000 /* A reason, a note or a fault. */
#define WIRE_MAX_SAMPLE_RATE 1000
#define WIRE_NO_RULE UINT16_MAX

enum wire_type {
    /* To the worker. */
    WIRE_LOAD = 1,  /* struct wire_limits, the script's text, then a text for each NAME=VALUE */
    WIRE_BEGIN,     /* i64 time */
    WIRE_SCHEMA,    /* u32 id, then as wire_append_schema */
    WIRE_FORGET,    /* u32 id */
    WIRE_EVENT,     /* u32 schema id, u16 count, a u16 for each subscription, then as wire_append_event */
    WIRE_PROGRESS,  /* struct wire_progress; answered by WIRE_STATE */
    WIRE_EXPLAIN,   /* JSON; answered by WIRE_EXPLAINED */
    WIRE_HAND_OVER, /* Empty; answered by WIRE_HANDED */
    WIRE_INHERIT,   /* The body of a WIRE_HANDED from the script's worker before a reload */
    WIRE_ANALYSE,   /* As analysers/host.h says; answered by WIRE_EXPLAINED. Such a worker gets nothing else. */
    /* To the agent. */
    WIRE_LOADED = 64, /* JSON: subscriptions, rules and params */
    WIRE_FAULT,       /* struct wire_fault, then text */
    WIRE_STATE,       /* struct wire_state, then any number of struct wire_count */
    WIRE_FIRING,      /* struct wire_firing, then three texts: reason, options (JSON) and evidence (JSON) */
    WIRE_NOTE,        /* text */
    WIRE_EXPLAINED,   /* JSON */
    WIRE_RECORD,      /* u16 rule, whose :record() has been reached */
    WIRE_HANDED,      /* A piece of the open spans, as in handover.h; the last is empty */
};

struct wire_limits {
    uint64_t lua_memory, process_memory;
    int64_t timeout;
    uint64_t is_replay;
};

struct wire_progress {
    uint64_t serial;
    int64_t likely, proven; /* As in coverage.h, with `apart`. */
    int64_t forced;         /* Deadlines up to here pass without proof, as uncertain. */
    struct process_proofs apart;
    uint64_t sent_at; /* By uv_hrtime, which is the same in both processes. */
};

struct wire_state {
    uint64_t serial;     /* Of the last progress that has been acted on in full. */
    uint64_t bytes_done; /* All that the worker has received and no longer holds. */
    uint64_t events_done;
    int64_t deadline;           /* No later than the next one, or TIME_NEVER. */
    int64_t first_held;         /* The time of the next event, or TIME_NEVER. */
    int64_t shed_from, shed_to; /* The times of the events that this message counts as COUNTER_SHED. */
    uint32_t is_blocked;        /* The deadline is due, and waits for proof. */
    uint32_t deadline_pid;      /* If so, the one process whose events could avert it; or EVENT_NO_ID. */
};

enum wire_counter {
    /* For each rule. */
    COUNTER_SEEN,
    COUNTER_THROTTLED,
    COUNTER_EVICTED,
    COUNTER_ERRORS,
    COUNTER_SHED,
    /* For each subscription. */
    COUNTER_DELIVERED,
    /* For the script. */
    COUNTER_NOTES_LEFT_OUT,
    COUNTER_KIND_COUNT
};

struct wire_count {
    uint32_t counter, index;
    uint64_t increase;
};

struct wire_fault {
    uint32_t line; /* 0 when unknown. */
    uint16_t rule;
    uint16_t is_fatal; /* The worker ends after it. */
};

struct wire_firing {
    int64_t time, earliest;
    double score;
    uint16_t rule, is_uncertain;
    uint32_t topic;
};

struct wire_message {
    uint8_t type;
    struct cursor body;
};

/* A body is whatever is appended between these two. */
size_t wire_begin(struct buffer *out, enum wire_type type);
void wire_end(struct buffer *out, size_t start);
void wire_append_text(struct buffer *out, const char *text);

enum wire_result { WIRE_MESSAGE, WIRE_INCOMPLETE, WIRE_OVERSIZED };
/* Advances `stream` only past a whole message. */
enum wire_result wire_next(struct cursor *stream, struct wire_message *out);
/* Copies out one of the structs above. False when the body is too short. */
bool wire_read(struct cursor *body, void *out, size_t size);

void wire_append_schema(struct buffer *out, const struct schema *schema);
struct schema *wire_read_schema(struct cursor *body, struct error *err);

/* An event's header and raw payload, without its stack. It begins with the time, as an i64. */
void wire_append_event(struct buffer *out, const struct event *event);
/* `packed` is trusted, and `out` points into it. */
void wire_view_event(const uint8_t *packed, struct schema *schema, struct event *out);
const uint8_t *wire_event_payload(const uint8_t *packed, uint32_t *size);
