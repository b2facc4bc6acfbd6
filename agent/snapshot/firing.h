/* firing.h: a rule's request for a snapshot. */
#pragma once
#include "base/string_list.h"
#include "base/units.h"
#include "os/container.h"
#include "os/process.h"
#include <jansson.h>

/* With the settings' defaults already applied. */
struct rule_options {
    int64_t before; /* 0 for all. */
    int64_t after, cooldown;
    struct rate max;
    uint32_t worst;   /* n for :worst(n): no cooldown or max, and only the n highest scores are kept. Else 0. */
    unsigned collect; /* COLLECT_BIT of each kind. */
    bool is_local;    /* fleet = false: other hosts are not asked to save too. */
    struct string_list attach; /* File globs. */
    struct string_list hooks;
};

/* On failure too, the caller frees *out. */
bool rule_options_copy(const struct rule_options *options, struct rule_options *out);
void rule_options_free(struct rule_options *options);

/* The process that a firing is about, on this host. Zeroed, there is none. */
struct subject {
    uint32_t pid;
    uint64_t start_stamp; /* As in struct process_info; 0 when the process is no longer known. */
    char name[PROCESS_NAME_CAPACITY];
};

struct firing {
    int64_t time;
    int64_t earliest; /* Its oldest evidence: the snapshot should reach back this far. */
    char *rule, *reason;
    struct subject subject;
    struct container container; /* The subject's, or else the targets'. */
    uint32_t topic;             /* Tells what was slow from what else the rule sees, as a hash of its route. Else 0. */
    bool uncertain;
    bool is_remote;   /* Another host's request. */
    double score;     /* With options.worst. */
    json_t *evidence; /* An array of events in their JSON form, or NULL. */
    struct rule_options options;
};

/* A deep copy. On failure too, the caller frees *out. */
bool firing_copy(const struct firing *firing, struct firing *out);
void firing_free(struct firing *firing); /* Its content. */
