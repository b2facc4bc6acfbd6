#include "analysis/alignment.h"
#include "analysis/exchanges.h"
#include "analysis/observer.h"
#include "base/array.h"
#include "base/json.h"
#include "base/timestamp.h"
#include "base/units.h"
#include <math.h>
#include <stdlib.h>

#define VOTERS 200                /* Calls, in each direction. */
#define MOST_VOTES 400000         /* For one pair of hosts. */
#define MOST_COMPARISONS 20000000 /* Of one host's calls with all the others' requests. */
#define MOST_CALLS 5000           /* That are listed, of all hosts. */
#define TRACE_WEIGHT 10.0         /* Weights are logarithms of odds. */
#define CLEAR_LEAD 30.0 /* Of the best offset over the next. Unrelated traffic reaches half of it by chance. */
#define FAIR_RATIO 3.0  /* The same, where there are too few calls for that. */
#define LONGEST_TRIP (200 * MILLISECOND) /* There and back, for a pair that only its times vouch for. */
#define LATE_END (100 * MILLISECOND)     /* A server can finish a request after its client has the answer. */
#define USUAL_CLOCK_ERROR (50 * MILLISECOND)
#define SHORTEST_LOG (10 * SECOND)
#define FEWEST_FOR_AN_ADDRESS 3

struct host_clock {
    int64_t offset, error;
    bool is_known;
    size_t calls;
};

/* A range of offsets that one pair allows. */
struct vote {
    int64_t low, high;
    double weight;
};

struct edge {
    int64_t at;
    double change;
};

struct aligner {
    struct hosts *hosts;
    struct exchanges *logs;
    struct host_clock *clocks;
    struct vote *votes;
    size_t vote_count, vote_capacity, comparisons;
    bool has_failed;
};

static bool is_answered(const struct exchange *call, const struct exchange *request)
{
    return call->has_answer && request->has_answer;
}

/* Of the callee's clock over the caller's. */
static struct vote range_of(const struct exchange *call, const struct exchange *request)
{
    int64_t high = time_between(call->start, request->start);
    int64_t low = time_between(call->end, is_answered(call, request) ? request->end : request->start);
    return (struct vote){LESSER(low, high), high, 0};
}

static int64_t width_of(struct vote vote)
{
    return GREATER(time_between(vote.low, vote.high), 100 * MICROSECOND);
}

static int64_t length_of(const struct exchange *exchange)
{
    return time_between(exchange->start, exchange->end);
}

static bool is_traced(const struct exchange *call, const struct exchange *request)
{
    return call->trace && call->trace == request->trace;
}

static bool has_like_length(const struct exchange *call, const struct exchange *request)
{
    int64_t rest = time_between(length_of(request), length_of(call));
    if (!is_answered(call, request))
        return rest <= GREATER(LONGEST_TRIP, length_of(call) / 4 * 3);
    return rest >= -LATE_END && rest <= GREATER(LONGEST_TRIP, length_of(call) / 4);
}

/* An address that is a host's name rules the others out. */
static bool may_reach(const struct exchange *call, size_t host)
{
    return call->named_host == NO_HOST || call->named_host == host;
}

static void add_votes_of(struct aligner *aligner, const struct exchange *call, const struct exchanges *callee, int sign)
{
    size_t count, traced = 0, alike = 0;
    const struct exchange *requests = exchanges_find(callee, call->path, INT64_MIN, INT64_MAX, &count);
    aligner->comparisons += count;
    for (size_t i = 0; i < count; i++) {
        traced += is_traced(call, &requests[i]);
        alike += has_like_length(call, &requests[i]);
    }
    double room = (double)GREATER(callee->duration, SHORTEST_LOG) / (double)(traced ? traced : alike + !alike);
    for (size_t i = 0; i < count && aligner->vote_count < MOST_VOTES; i++) {
        if (!(traced ? is_traced : has_like_length)(call, &requests[i]))
            continue;
        struct vote vote = range_of(call, &requests[i]);
        double weight = fmax(0, log(room / (double)width_of(vote))) + (traced ? TRACE_WEIGHT : 0);
        if (weight <= 0 || vote.low == INT64_MIN)
            continue;
        if (!ARRAY_RESERVE(aligner->votes, aligner->vote_capacity, aligner->vote_count + 1)) {
            aligner->has_failed = true;
            return;
        }
        aligner->votes[aligner->vote_count++] =
            sign > 0 ? (struct vote){vote.low, vote.high, weight} : (struct vote){-vote.high, -vote.low, weight};
    }
}

static void add_votes(struct aligner *aligner, size_t caller, size_t callee, int sign)
{
    const struct exchanges *log = &aligner->logs[caller];
    size_t voters = 0, most = MOST_COMPARISONS / hosts_count(aligner->hosts);
    aligner->comparisons = 0;
    for (size_t i = 0; i < log->call_count && voters < VOTERS && aligner->comparisons < most; i++) {
        size_t before = aligner->vote_count;
        if (may_reach(&log->calls[i], callee))
            add_votes_of(aligner, &log->calls[i], &aligner->logs[callee], sign);
        voters += aligner->vote_count > before;
    }
}

static int compare_edges(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    return a->at != b->at ? (a->at > b->at) - (a->at < b->at) : (a->change < b->change) - (a->change > b->change);
}

/* The range that most weight allows (Marzullo's algorithm). */
static struct vote find_peak(struct aligner *aligner, const struct vote *votes, size_t count)
{
    struct vote peak = {0};
    struct edge *edges = calloc(2 * count + 1, sizeof *edges);
    aligner->has_failed |= !edges;
    if (!edges)
        return peak;
    for (size_t i = 0; i < count; i++) {
        edges[2 * i] = (struct edge){votes[i].low, votes[i].weight};
        edges[2 * i + 1] = (struct edge){votes[i].high, -votes[i].weight};
    }
    qsort(edges, 2 * count, sizeof *edges, compare_edges);
    double weight = 0;
    for (size_t i = 0; i + 1 < 2 * count; i++)
        if ((weight += edges[i].change) > peak.weight)
            peak = (struct vote){edges[i].at, edges[i + 1].at, weight};
    free(edges);
    return peak;
}

static int compare_widths(const void *left, const void *right)
{
    int64_t a = width_of(*(const struct vote *)left), b = width_of(*(const struct vote *)right);
    return (a > b) - (a < b);
}

/* Moves the votes that allow some of the range to the front, and returns how many they are. */
static size_t gather(struct vote *votes, size_t count, int64_t low, int64_t high)
{
    size_t gathered = 0;
    for (size_t i = 0; i < count; i++) {
        struct vote vote = votes[i];
        if (vote.low <= high && vote.high >= low) {
            votes[i] = votes[gathered];
            votes[gathered++] = vote;
        }
    }
    return gathered;
}

/* Of the second's clock over the first's. Steady traffic fits at many offsets, and then tells nothing. */
static struct host_clock compare_clocks(struct aligner *aligner, size_t first, size_t second, bool must_be_clear)
{
    aligner->vote_count = 0;
    add_votes(aligner, first, second, 1);
    add_votes(aligner, second, first, -1);
    struct vote *votes = aligner->votes, peak = find_peak(aligner, votes, aligner->vote_count);
    if (peak.weight <= 0)
        return (struct host_clock){0};
    size_t agreeing = gather(votes, aligner->vote_count, peak.low, peak.high);
    qsort(votes, agreeing, sizeof *votes, compare_widths);
    /* A server that ends late can push the peak off the truth, but not by more than a trip there and back. */
    int64_t error = GREATER(width_of(peak), width_of(votes[(agreeing - 1) / 2]));
    size_t near = gather(votes, aligner->vote_count, time_add(peak.low, -error), time_add(peak.high, error));
    double next = find_peak(aligner, votes + near, aligner->vote_count - near).weight;
    if (peak.weight - next < fmax(CLEAR_LEAD, peak.weight / 4) && (must_be_clear || peak.weight < FAIR_RATIO * next))
        return (struct host_clock){0};
    bool may_agree = peak.low <= 0 && peak.high >= 0;
    return (struct host_clock){may_agree ? 0 : peak.low / 2 + peak.high / 2, error, .is_known = true};
}

/* Outwards from the hosts that are known, so one that the first never calls is reached through one that it does. */
static void find_clocks(struct aligner *aligner, bool must_be_clear)
{
    size_t count = hosts_count(aligner->hosts), known[MOST_HOSTS], known_count = 0;
    for (size_t host = 0; host < count; host++)
        if (aligner->clocks[host].is_known)
            known[known_count++] = host;
    for (size_t next = 0; next < known_count; next++) {
        const struct host_clock *from = &aligner->clocks[known[next]];
        for (size_t host = 1; host < count; host++) {
            if (aligner->clocks[host].is_known)
                continue;
            struct host_clock found = compare_clocks(aligner, known[next], host, must_be_clear);
            if (!found.is_known)
                continue;
            aligner->clocks[host] = (struct host_clock){time_add(from->offset, found.offset),
                                                        time_add(from->error, found.error), .is_known = true};
            known[known_count++] = host;
        }
    }
}

struct match {
    const struct exchange *call, *request;
    size_t callee, rivals; /* Other requests that fit as well. */
    int64_t distance;
    bool is_traced;
};

static void offer_requests(const struct aligner *aligner, size_t caller, size_t callee, struct match *match)
{
    const struct host_clock *ours = &aligner->clocks[caller], *theirs = &aligner->clocks[callee];
    int64_t offset = time_between(ours->offset, theirs->offset), error = time_add(ours->error, theirs->error);
    size_t count;
    if (!ours->is_known || !theirs->is_known)
        error = USUAL_CLOCK_ERROR;
    const struct exchange *call = match->call;
    const struct exchange *requests =
        exchanges_find(&aligner->logs[callee], call->path, time_add(time_add(call->start, offset), -error),
                       time_add(time_add(call->end, offset), error), &count);
    for (size_t i = 0; i < count; i++) {
        const struct exchange *request = &requests[i];
        struct vote range = range_of(call, request);
        bool fits = offset >= time_add(range.low, -time_add(error, LATE_END));
        bool traced = is_traced(call, request);
        if (!traced && (!fits || match->is_traced))
            continue;
        /* A long call and a short request may be one, if the time went on the way. But a like length fits better. */
        int64_t distance =
            time_add(llabs(time_between(offset, range.high)), has_like_length(call, request) ? 0 : length_of(call));
        bool is_better = !match->request || traced > match->is_traced;
        bool is_close = !is_better && distance / 2 <= time_add(match->distance, error) &&
                        match->distance / 2 <= time_add(distance, error);
        if (is_better || distance < match->distance)
            *match = (struct match){call, request, callee, is_close ? match->rivals : 0, distance, traced};
        match->rivals += is_close;
    }
}

static json_t *describe_end(size_t host, const struct exchange *end)
{
    return json_pack("{sI sI sI sI}", "host", (json_int_t)host, "pid", (json_int_t)end->pid, "tid",
                     (json_int_t)end->tid, "time", (json_int_t)end->start);
}

/* Without trace context, a match is sure when its address is known to lead to that host, and nothing else fits. */
static json_t *describe_match(const struct aligner *aligner, size_t caller, const struct match *matches, size_t count,
                              const struct match *match)
{
    size_t fellows = 0;
    for (const struct match *other = matches; other < matches + count && fellows < FEWEST_FOR_AN_ADDRESS; other++)
        fellows += other->callee == match->callee && other->call->address == match->call->address;
    bool is_placed = aligner->clocks[caller].is_known && aligner->clocks[match->callee].is_known;
    bool is_its_address = fellows == FEWEST_FOR_AN_ADDRESS || match->call->named_host == match->callee;
    bool is_sure = match->is_traced || (is_placed && is_its_address && has_like_length(match->call, match->request));
    const char *confidence = is_sure && !match->rivals ? "high" : match->is_traced || is_placed ? "medium" : "low";
    return json_pack("{ss ss s[oo]}", "by", match->is_traced ? "trace" : "time", "confidence", confidence, "ends",
                     describe_end(caller, match->call), describe_end(match->callee, match->request));
}

static void match_calls(struct aligner *aligner, size_t caller, json_t *list)
{
    const struct exchanges *log = &aligner->logs[caller];
    size_t hosts = hosts_count(aligner->hosts), count = 0;
    struct match *matches = calloc(log->call_count + 1, sizeof *matches);
    aligner->has_failed |= !matches;
    for (size_t i = 0; matches && i < log->call_count && count < MOST_CALLS / hosts; i++) {
        matches[count] = (struct match){.call = &log->calls[i]};
        for (size_t callee = 0; callee < hosts; callee++)
            if (callee != caller && may_reach(&log->calls[i], callee))
                offer_requests(aligner, caller, callee, &matches[count]);
        count += matches[count].request != NULL;
    }
    for (size_t i = 0; i < count; i++) {
        aligner->clocks[caller].calls++;
        aligner->clocks[matches[i].callee].calls++;
        aligner->has_failed |=
            json_array_append_new(list, describe_match(aligner, caller, matches, count, &matches[i]));
    }
    free(matches);
}

static json_t *align(struct aligner *aligner)
{
    json_t *clocks = json_array(), *calls = json_array();
    size_t count = hosts_count(aligner->hosts);
    aligner->clocks[0].is_known = true;
    find_clocks(aligner, true);
    find_clocks(aligner, false);
    for (size_t i = 0; i < count; i++)
        match_calls(aligner, i, calls);
    for (const struct host_clock *clock = aligner->clocks; clock < aligner->clocks + count; clock++)
        aligner->has_failed |=
            json_array_append_new(clocks, json_pack("{sI so sI}", "offset", (json_int_t)clock->offset, "error",
                                                    clock->is_known ? json_integer(clock->error) : json_null(), "calls",
                                                    (json_int_t)clock->calls));
    return json_pack("{so so}", "clocks", clocks, "calls", calls);
}

bool alignment_find(struct hosts *hosts, struct error *err)
{
    size_t count = hosts_count(hosts);
    struct aligner aligner = {hosts, calloc(count, sizeof *aligner.logs),
                              .clocks = calloc(count, sizeof *aligner.clocks)};
    bool ok = (aligner.logs && aligner.clocks) || error_no_memory(err);
    for (size_t i = 0; ok && i < count; i++)
        ok = exchanges_read(hosts, i, &aligner.logs[i], err);
    json_t *alignment = ok ? align(&aligner) : NULL;
    if (ok && (ok = (alignment && !aligner.has_failed) || error_no_memory(err)))
        hosts_align(hosts, alignment);
    json_decref(alignment);
    for (size_t i = 0; aligner.logs && i < count; i++)
        exchanges_free(&aligner.logs[i]);
    free(aligner.logs);
    free(aligner.clocks);
    free(aligner.votes);
    return ok;
}
