/* exchanges.h: one host's HTTP calls and requests, as far as they can be matched with another's. It keeps the long, the
 * failed and those near the firing. Texts are kept as hashes. */
#pragma once
#include "snapshot/hosts.h"

#define NO_HOST SIZE_MAX

struct exchange {
    int64_t start, end, score;
    uint32_t pid, tid;
    uint64_t path, trace; /* The trace is 0 when there is none. A call has that of the request that made it. */
    uint64_t address;     /* A call's host and port, */
    size_t named_host;    /* and the one among the hosts that has that name, or NO_HOST. */
    bool has_answer;
};

struct exchanges {
    struct exchange *calls, *requests; /* The calls that matter most come first. */
    size_t call_count, request_count;
    int64_t duration; /* That the requests cover. */
};

/* On failure too, the caller frees it. */
bool exchanges_read(const struct hosts *hosts, size_t index, struct exchanges *out, struct error *err);
/* The requests for a path that start within a time. */
const struct exchange *exchanges_find(const struct exchanges *exchanges, uint64_t path, int64_t from, int64_t to,
                                      size_t *count);
void exchanges_free(struct exchanges *exchanges);
