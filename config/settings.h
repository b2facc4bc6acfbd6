/* settings.h: the agent's settings: defaults, then an INI file, then single overrides.
 * Every failure is CAUSE_USAGE and names the file, the line and what to do. Paths are absolute once loaded. */
#pragma once
#include "base/buffer.h"
#include "base/embedded.h"
#include "base/string_list.h"
#include "base/units.h"
#include "event/needs.h"
#include <jansson.h>

enum choice { CHOICE_NO, CHOICE_YES, CHOICE_AUTO };
enum ring_mode { RING_MODE_CIRCULAR, RING_MODE_MEMORY };
enum kernel_scope { SCOPE_AUTO, SCOPE_MACHINE, SCOPE_TARGET }; /* Auto: target where one is given. */

/* What is taken of a process at a firing. */
enum collect_kind {
    COLLECT_STACKS,
    COLLECT_HEAP,
    COLLECT_DUMP_MINI,
    COLLECT_DUMP_HEAP,
    COLLECT_DUMP_FULL,
    COLLECT_KIND_COUNT
};
#define COLLECT_BIT(kind) (1U << (kind))
extern const char *const collect_words[]; /* By kind; then "none" and NULL. */

struct hook_settings {
    char *name;
    /* It has one of these three. */
    struct string_list command; /* Split into arguments. */
    char *url, *upload;
    char *endpoint, *credentials, *ca; /* Or NULL. */
    int64_t timeout, grace;
};

struct settings {
    struct {
        char *dir, *ring_dir;
        enum ring_mode mode;
        struct string_list targets;
        uint32_t max_processes;
        int64_t until; /* TIME_NEVER when unset. */
        int64_t sync;  /* How often the rings are synced: what a power loss can take. */
    } agent;
    struct {
        enum choice enabled;
        enum kernel_scope scope;
        struct string_list events;
        uint64_t size, memory, buffer_size; /* A memory of 0 means sized for the machine. */
        bool stacks;
    } kernel;
    struct {
        uint64_t size, memory, buffer_size;
        enum choice paged, stacks;
        bool per_cpu, manifest_cache, suspend;
        struct string_list providers, probes; /* providers holds only those added to the default. */
    } user;
    struct {
        struct string_list record; /* Of record_words. */
        uint32_t sample_rate;
        double budget; /* Percent. */
    } causes;
    struct {
        int64_t before; /* 0 for `all`. */
        int64_t after, cooldown;
        int64_t timeout; /* For each step that waits on a traced process. */
        struct rate max;
        uint64_t max_total, min_free;
        struct string_list hooks;
        struct string_list collect; /* Of collect_words; settings_collect gives the set. */
    } snapshots;
    struct {
        struct string_list scripts, allow_read;
        uint64_t memory;
        int64_t timeout, max_wait;
    } triggers;
    struct {
        char *url, *group, *credentials, *ca; /* Or NULL. */
        char *name;
        struct rate max;
    } fleet;
    struct hook_settings *hooks;
    size_t hook_count;
};

struct settings_input {
    const char *file;                    /* Or NULL. */
    const struct string_list *overrides; /* SECTION.KEY=VALUE, over the file's. May be NULL. */
};

/* On failure too, the caller calls settings_free. */
bool settings_load(const struct settings_input *input, struct settings *out, struct error *err);
void settings_free(struct settings *settings);

const struct hook_settings *settings_find_hook(const struct settings *settings, const char *name);
/* Fails, with a suggestion, unless the hook exists. */
bool settings_check_hook(const struct settings *settings, const char *name, struct error *err);
/* Adds the providers and kernel events of the settings, and decides user_stacks and `causes`.
 * Call it after the rules' needs, and before causes_add_needs. */
bool settings_add_needs(const struct settings *settings, struct needs *needs, struct error *err);
/* COLLECT_BIT of each kind in snapshots.collect. */
unsigned settings_collect(const struct settings *settings);
/* Adds the kinds in a text such as "stacks, dump:mini" to a set. CAUSE_USAGE names the choices. */
bool collect_parse(const char *text, unsigned *set, struct error *err);
/* Appends the settings in force as an INI file that loads to the same values, but for a webhook's path. */
void settings_append_ini(const struct settings *settings, struct buffer *out);
/* {SECTION: {KEY: VALUE}}, each value as text, or a list for a key that repeats. NULL when out of memory. */
json_t *settings_to_json(const struct settings *settings);
/* flightrec.ini: every key with its default, commented out and explained. */
const struct embedded_file *settings_example(void);
