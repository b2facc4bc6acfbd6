/* provider_guid.h: which provider a name means, and what Windows knows about it. */
#pragma once
#include "base/guid.h"
#include "session/etw/api.h"

#define PROVIDER_MAX_HOSTS 256
#define PROVIDER_MAX_SESSIONS 8 /* ETW's limit. */

extern const struct guid clr_provider_guid, clr_rundown_provider_guid;

static inline GUID guid_to_windows(const struct guid *guid)
{
    GUID converted;
    memcpy(&converted, guid, sizeof converted);
    return converted;
}

static inline struct guid guid_from_windows(const GUID *guid)
{
    struct guid converted;
    memcpy(&converted, guid, sizeof converted);
    return converted;
}

/* The GUID that EventSource and TraceLogging derive from a name. */
bool provider_guid_from_name(const char *name, struct guid *out, struct error *err);

/* The providers that are registered with Windows. A zeroed directory is an empty one. */
struct provider_directory {
    struct buffer listing;
};

/* Blocks. It stays empty where Windows gives no list. */
void provider_directory_load(struct provider_directory *directory);
void provider_directory_free(struct provider_directory *directory);

struct provider_identity {
    struct guid guid;
    bool is_registered; /* Windows has its schema, so it sends no manifest. */
    bool is_classic;    /* It writes to one session only: the last that enabled it. */
    bool is_user_mode;  /* Known never to write from a driver. */
};

/* Takes a GUID's text, a registered name or any other name, which is hashed. It does not wait for anything. */
bool provider_identify(const struct provider_directory *directory, const char *name, struct provider_identity *out,
                       struct error *err);

/* A session that has a provider enabled. */
struct provider_session {
    uint16_t number;
    uint64_t match_all;
};

static inline uint16_t session_number(TRACEHANDLE session)
{
    return (uint16_t)session;
}

struct provider_hosts {
    bool is_known; /* False where Windows does not say. */
    bool has_classic;
    size_t count;
    uint32_t pids[PROVIDER_MAX_HOSTS];
    size_t session_count;
    struct provider_session sessions[PROVIDER_MAX_SESSIONS];
};

/* The processes in which a provider is running now, and the sessions that have it. */
void provider_find_hosts(const struct guid *provider, struct provider_hosts *out);
bool provider_hosts_have_session(const struct provider_hosts *hosts, uint16_t number);
bool provider_hosts_have(const struct provider_hosts *hosts, uint32_t pid);
