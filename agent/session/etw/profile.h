/* profile.h: a plan in ETW's terms: the sessions, their buffers and their providers. It refers to nothing outside
 * itself, so it can be handed to another thread. Making one starts nothing. */
#pragma once
#include "session/etw/logger.h"
#include "session/etw/provider_command.h"
#include "session/etw/provider_guid.h"
#include "session/tracer.h"

#define PROFILE_MAX_PROVIDERS 128
#define PROVIDER_MAX_ARGUMENTS 8192

/* The first two are the recordings, and match enum session_kind. The rundowns run only during a snapshot. */
enum logger_role { ROLE_KERNEL, ROLE_USER, ROLE_TAP, ROLE_KERNEL_RUNDOWN, ROLE_METHOD_RUNDOWN, ROLE_HEAP, ROLE_COUNT };

enum provider_stacks { STACKS_NONE, STACKS_OF_CAUSES, STACKS_ALL };

struct etw_provider {
    char name[128];
    struct provider_identity identity;
    uint64_t keywords, tapped_keywords; /* 0 is all of them. */
    uint8_t level;
    bool is_tapped;
    bool is_scoped; /* It is an application's, so only the targets' events are of interest. */
    enum provider_stacks stacks;
    uint16_t arguments_size;
    char arguments[PROVIDER_MAX_ARGUMENTS]; /* Keys and values, each NUL-ended, as EventSource reads them. */
};

struct etw_profile {
    struct logger_spec loggers[ROLE_COUNT];
    enum choice kernel;
    bool taps_kernel;     /* A rule reads kernel events. */
    ULONG stack_flags;    /* Those of the kernel's flags whose events have stacks. */
    bool has_stacks;      /* Any events have. */
    uint32_t sample_rate; /* A second; 0 leaves the machine's as it is. */
    bool records_heap, caches_manifests;
    bool is_scoped;                                          /* Other processes than the targets are not wanted. */
    wchar_t executables[FILTER_MAX_BYTES / sizeof(wchar_t)]; /* "a.exe;b.exe", where the targets can only be those. */
    uint64_t min_free;
    int64_t timeout;
    size_t provider_count;
    struct etw_provider providers[PROFILE_MAX_PROVIDERS];
};

/* The caller frees the result. A plan that can never work fails with CAUSE_USAGE. */
struct etw_profile *profile_make(const struct session_plan *plan, const struct provider_directory *directory,
                                 struct error *err);
const struct etw_provider *profile_find_provider(const struct etw_profile *profile, const struct guid *guid);
/* Adds sentences on what ETW does not do as the settings might suggest. */
void profile_add_notes(const struct etw_profile *profile, const struct session_plan *plan, struct string_list *notes);

struct logger_name {
    char text[64];
};
struct logger_name profile_logger_name(const struct session_plan *plan, enum logger_role role);
/* A recording's capacity in bytes. */
uint64_t logger_ring_bytes(const struct logger_spec *spec);
uint32_t processor_count(void);
