#include "analysis/exchanges.h"
#include "analysis/field_text.h"
#include "analysis/survey.h"
#include "base/array.h"
#include "base/text.h"
#include "base/timestamp.h"
#include <ctype.h>
#include <stdlib.h>

#define MOST_CALLS 3000
#define MOST_REQUESTS 10000
#define MOST_OPEN 100000
#define TRACE_ID_AT 3 /* In "00-TRACE-SPAN-FLAGS". */
#define TRACE_ID_SIZE 32

struct collection {
    const struct hosts *hosts;
    const struct walker *walker;
    struct id_map open; /* Of struct exchange, by the span's id. */
    struct ranking calls, requests;
    struct text_scratch scratch;
};

/* A client has the path with its escapes, and a server without. */
static uint64_t key_of_path(const char *path, bool is_escaped)
{
    uint64_t key = 0;
    for (const char *at = path; *at; at++) {
        char byte = *at;
        if (is_escaped && byte == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            byte = (char)strtoul((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        key = key * 0x100000001B3U + (unsigned char)byte;
    }
    return key;
}

/* "api-2" is also api-2.shop.internal, whichever side has the longer. */
static bool is_same_name(const char *address, const char *name)
{
    size_t size = strcspn(name, ".#");
    bool is_number = strspn(address, "0123456789") == strcspn(address, ".");
    return !is_number && glob_match_parts(name, size, address, strcspn(address, "."));
}

static size_t find_named_host(const struct hosts *hosts, const char *address)
{
    size_t found = NO_HOST;
    for (size_t i = 0; i < hosts_count(hosts); i++) {
        if (!is_same_name(address, hosts_at(hosts, i)->name))
            continue;
        if (found != NO_HOST)
            return NO_HOST;
        found = i;
    }
    return found;
}

static void describe(struct collection *collection, struct exchange *exchange, const struct event *event, bool is_call)
{
    exchange->path = key_of_path(field_text(event, "path", &collection->scratch), is_call);
    int64_t number = 0;
    exchange->has_answer = event_integer(event, "status", &number) && (number > 0 || !is_call);
    if (is_call) {
        event_integer(event, "port", &number);
        const char *host = field_text(event, "host", &collection->scratch);
        exchange->address = key_with_text((uint64_t)number, host);
        exchange->named_host = find_named_host(collection->hosts, host);
        return;
    }
    const char *id = field_text(event, "id", &collection->scratch);
    if (strlen(id) > TRACE_ID_AT + TRACE_ID_SIZE && id[TRACE_ID_AT + TRACE_ID_SIZE] == '-')
        exchange->trace = key_with_bytes(0, id + TRACE_ID_AT, TRACE_ID_SIZE);
}

static void take_derived(void *context, const char *source, const struct derived *derived,
                         const struct derivation *from)
{
    struct collection *collection = context;
    bool is_call = strcmp(source, "http.client") == 0;
    if (!is_call && strcmp(source, "http.request") != 0)
        return;
    struct exchange *exchange = id_map_get(&collection->open, from->span);
    if (!exchange && (collection->open.count == MOST_OPEN || !(exchange = calloc(1, sizeof *exchange)) ||
                      !id_map_put(&collection->open, from->span, exchange))) {
        free(exchange);
        return;
    }
    const struct exchange *maker = is_call ? id_map_get(&collection->open, from->request) : NULL;
    if (maker)
        exchange->trace = maker->trace;
    describe(collection, exchange, derived->event, is_call);
}

static void take_span(void *context, const struct span *span)
{
    struct collection *collection = context;
    struct exchange *exchange = id_map_remove(&collection->open, span->id);
    if (!exchange)
        return;
    exchange->start = span->start;
    exchange->end = span->end;
    exchange->pid = span->pid;
    exchange->tid = span->tid;
    exchange->score = survey_span_score(collection->walker, span);
    ranking_offer(span->request == span->id ? &collection->requests : &collection->calls, exchange->score, exchange);
    free(exchange);
}

static int compare_scores(const void *left, const void *right)
{
    const struct exchange *a = left, *b = right;
    return (a->score < b->score) - (a->score > b->score);
}

static int compare_paths(const void *left, const void *right)
{
    const struct exchange *a = left, *b = right;
    return a->path != b->path ? (a->path > b->path) - (a->path < b->path)
                              : (a->start > b->start) - (a->start < b->start);
}

static struct exchange *take_sorted(struct ranking *ranking, int (*compare)(const void *, const void *), size_t *count)
{
    struct exchange *items = ranking_sort(ranking, compare);
    *count = ranking->count;
    ranking->items = NULL;
    ranking_free(ranking);
    return items;
}

bool exchanges_read(const struct hosts *hosts, size_t index, struct exchanges *out, struct error *err)
{
    struct walker *walker = walker_create(hosts_at(hosts, index)->input);
    struct collection collection = {hosts, walker, .calls = RANKING_OF(struct exchange, MOST_CALLS),
                                    .requests = RANKING_OF(struct exchange, MOST_REQUESTS)};
    const struct observer observer = {.context = &collection, .derived = take_derived, .span = take_span};
    bool is_read = walker ? walker_walk(walker, &observer, err) : error_no_memory(err);
    out->calls = take_sorted(&collection.calls, compare_scores, &out->call_count);
    out->requests = take_sorted(&collection.requests, compare_paths, &out->request_count);
    int64_t first = INT64_MAX, last = INT64_MIN;
    for (size_t i = 0; i < out->request_count; i++) {
        first = LESSER(first, out->requests[i].start);
        last = GREATER(last, out->requests[i].start);
    }
    out->duration = out->request_count ? time_between(first, last) : 0;
    id_map_free(&collection.open, free);
    text_scratch_free(&collection.scratch);
    walker_free(walker);
    return is_read;
}

static size_t count_before(const struct exchanges *exchanges, uint64_t path, int64_t time)
{
    size_t first = 0;
    for (size_t end = exchanges->request_count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (compare_paths(&exchanges->requests[middle], &(struct exchange){.path = path, .start = time}) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

const struct exchange *exchanges_find(const struct exchanges *exchanges, uint64_t path, int64_t from, int64_t to,
                                      size_t *count)
{
    size_t first = count_before(exchanges, path, from), end = count_before(exchanges, path, time_add(to, 1));
    *count = end > first ? end - first : 0;
    return *count ? &exchanges->requests[first] : NULL;
}

void exchanges_free(struct exchanges *exchanges)
{
    free(exchanges->calls);
    free(exchanges->requests);
}
