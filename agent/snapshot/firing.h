/* firing.h: a rule's request for a snapshot. */
#pragma once
#include "base/string_list.h"
#include "base/units.h"
#include <jansson.h>

/* With the settings' defaults already applied. */
struct rule_options {
    int64_t before; /* 0 for all. */
    int64_t after, cooldown;
    struct rate max;
    uint32_t worst; /* n for :worst(n): no cooldown or max, and only the n highest scores are kept. Else 0. */
    struct string_list attach; /* File globs. */
    struct string_list hooks;
};

struct firing {
    int64_t time;
    int64_t earliest; /* Its oldest evidence: the snapshot should reach back this far. */
    char *rule, *reason;
    bool uncertain;
    double score;     /* With options.worst. */
    json_t *evidence; /* An array of events in their JSON form, or NULL. */
    struct rule_options options;
};

/* A deep copy. On failure too, the caller frees *out. */
bool firing_copy(const struct firing *firing, struct firing *out);
void firing_free(struct firing *firing); /* Its content. */
