/* deriver.h: how a built-in source is defined, and what its handlers share. Private to this folder. */
#pragma once
#include "builtin/builtin.h"
#include "builtin/open_spans.h"
#include "event/builder.h"
#include "event/provider_arguments.h"

#define FIELD_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define KERNEL_PROVIDER "kernel"
#define HOSTING_PROVIDER "Microsoft.AspNetCore.Hosting"
#define HTTP_CLIENT_PROVIDER "System.Net.Http"
#define NPGSQL_PROVIDER "Npgsql.Sql"
#define RUNTIME_COLLECTIONS CLR_PROVIDER ":0x1:4"
#define RUNTIME_ALLOCATIONS CLR_PROVIDER ":0x1:5"
#define RUNTIME_LOCKS CLR_PROVIDER ":0x4000:4"
#define RUNTIME_EXCEPTIONS CLR_PROVIDER ":0x8000:4"
#define RUNTIME_POOL CLR_PROVIDER ":0x10000:4"
#define RUNTIME_WAITS CLR_PROVIDER ":0x40000000000:5"
#define PATH_CAPACITY 512
#define INPUT_CACHE_SIZE 16

/* A raw event that a source reads. */
struct input {
    const char *provider; /* NULL for the one in the source's name, as in counter/PROVIDER/NAME. */
    const char *event;    /* A name, or "#" and an id. NULL ends a list. */
    enum source_interest interest;
    void (*handle)(struct deriver *deriver, const struct event *event); /* NULL where nothing is derived. */
};

struct builtin {
    enum source_kind kind;
    const char *name; /* One that ends in a slash is followed by an argument. */
    struct source_info info;
    bool is_windows_only;
    const char *const *windows_stop_fields; /* In place of the info's there, unless it is NULL. */
    const struct input *inputs;
    size_t entry_size, known_size; /* Of what it keeps in `open` and `known`. */
    /* Each may be NULL. */
    bool (*check)(const struct source_spec *spec, struct error *err);
    bool (*add_needs)(const struct source_spec *spec, struct needs *needs, struct error *err);
};

/* Each list ends with a NULL name. */
extern const struct builtin request_builtins[], http_client_builtins[], query_builtins[], log_builtins[],
    exception_builtins[], dotnet_builtins[], disk_builtins[], process_builtins[], metric_builtins[], counter_builtins[],
    message_builtins[];

struct deriver {
    const struct builtin *builtin;
    char *name; /* As the script wrote it. */
    int64_t every;
    struct open_spans open;
    struct open_spans aliases; /* Other keys to the entries of either. */
    struct open_spans known;   /* What outlasts a span. */
    struct event_builder builder;
    struct buffer scratch;
    derived_sink *sink;
    void *context;
    struct {
        uint64_t serial;
        const struct input *input;
    } inputs[INPUT_CACHE_SIZE];
};

const struct builtin *builtin_find(const struct source_spec *spec); /* NULL for a raw source. */
const struct input *builtin_input(const struct builtin *builtin, const char *name, const struct schema *schema);

/* A handler begins an event, adds fields to the builder that it gets, and ends with one of the next three. */
struct event_builder *derive_begin(struct deriver *deriver);
void derive_event(struct deriver *deriver, const struct event *cause);
void derive_start(struct deriver *deriver, const struct event *cause, struct open_span *span);
/* Also forgets the span. */
void derive_stop(struct deriver *deriver, const struct event *cause, struct open_span *span);

void derive_alias(struct deriver *deriver, uint64_t alias, const struct open_span *span, const struct event *event);
/* The entry of `spans` that the alias leads to, or NULL. */
void *derive_follow_alias(const struct deriver *deriver, uint64_t alias, const struct open_spans *spans);
/* Forgets the alias, and returns the key that it led to, or 0. */
uint64_t derive_take_alias(struct deriver *deriver, uint64_t alias);
/* The open span of the event's activity, or of its nearest ancestor that has one. Else NULL. */
void *derive_find_activity(const struct deriver *deriver, const struct event *event);
/* An entry for a stop whose start was not seen, from the duration that the stop itself gives. */
void *derive_missed_start(struct deriver *deriver, uint64_t key, const struct event *stop, double nanoseconds);
/* Adds a raw event's field under another name, if it is there. */
void derive_copy(struct deriver *deriver, const char *name, const struct event *event, const char *raw_name);
/* A field of a raw event; "" or `fallback` when it is missing. Text is cut to fit. */
void derive_read_text(struct deriver *deriver, const struct event *event, const char *name, char *out, size_t capacity);
double derive_read_number(struct deriver *deriver, const struct event *event, const char *name, double fallback);
void value_put_text(const struct value *value, char *out, size_t capacity);

/* What a source and a cause both turn on. */
bool requests_record(struct needs *needs, bool tapped, struct error *err);
bool http_calls_record(struct needs *needs, bool tapped, struct error *err);
bool queries_record(struct needs *needs, bool tapped, struct error *err);
bool logs_record(struct needs *needs, struct error *err);                                   /* Warnings and worse. */
bool runtime_record(struct needs *needs, const char *spec, bool tapped, struct error *err); /* With stacks. */
struct provider_need *provider_need_named(const struct needs *needs, const char *name);     /* Or NULL. */

/* metrics.c: what every kind of metric shares. */
extern const char *const sample_fields[];
int64_t sample_period(int64_t every); /* The default for 0. */
bool sample_check_period(const struct source_spec *spec, int64_t shortest, struct error *err);
void sample_emit(struct deriver *deriver, const struct event *event, double value, double seconds);

/* raw_source.c: on("PROVIDER/EVENT"). */
bool raw_source_describe(const char *name, struct source_info *out, struct error *err);
bool raw_source_add_needs(const char *name, struct needs *needs, struct error *err);
enum source_interest raw_source_takes(const char *name, const struct schema *schema);
