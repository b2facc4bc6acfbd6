/* declaration.h: what a worker says that its script declares: sources, rules and options. None of it is trusted, so it
 * is checked here, once. No call does I/O. */
#pragma once
#include "builtin/builtin.h"
#include "event/match.h"
#include "script/host.h"
#include "source/read_policy.h"

#define DECLARATION_MAX_EXTRA_RULES 64 /* Names that handlers give their snapshots. */
/* Beside the session bits: the agent's own events, which only a script's queue or the disk can lose. */
#define OWN_EVENTS_BIT SESSION_BIT(SESSION_KIND_COUNT)

struct subscription {
    struct source_spec spec;
    struct source_info info;
    struct match *match;
};

struct rule {
    char *name;
    bool is_named; /* By the script. */
    uint32_t line;
    struct rule_options options;
    struct needs extra; /* What its :record() asks for, and for how long; 0 without one. */
    int64_t extra_duration;
    const json_t *subscriptions; /* Checked ids; NULL for an extra rule. */
    const struct subscription *seen_by;
    unsigned streams; /* Session bits and OWN_EVENTS_BIT: whose losses make its firings uncertain. */
};

/* The caller sets the first two, and zeroes the rest. */
struct declaration {
    const struct script_host *host;
    const struct script_source *source;

    json_t *document;
    bool is_complete;
    struct subscription *subscriptions;
    struct rule *rules; /* The declared ones, then the extra ones. */
    size_t subscription_count, declared_rule_count, rule_count;
    unsigned sessions;
    struct read_policy policy; /* The loader fills in `allowed`. */
    json_t *untyped_globs;     /* {"glob", "line", "was_relative"} of each that the loader must find allowed. */
};

/* Takes the document. *line says where a failure lies. */
bool declaration_read(struct declaration *declaration, json_t *document, uint32_t *line, struct error *err);
void declaration_free(struct declaration *declaration);
/* Sets CAUSE_USAGE for a path that the script may not read, and returns false. */
bool declaration_refuse_glob(const char *absolute, bool was_relative, struct error *err);

bool declaration_add_needs(const struct declaration *declaration, struct needs *needs, struct error *err);
/* What its rules may ask for later, with :record(). */
bool declaration_add_extras(const struct declaration *declaration, struct needs *needs, struct error *err);
/* Changes what `given` names, and checks hooks and paths. */
bool declaration_apply_options(struct declaration *declaration, const json_t *given, struct rule_options *options,
                               struct error *err);
struct rule *declaration_find_rule(const struct declaration *declaration, const char *name);
/* The rule of that name, which is added if it is new. Where it cannot be, `origin` itself. */
struct rule *declaration_name_rule(struct declaration *declaration, struct rule *origin, const char *name,
                                   const struct rule_options *options);
bool rule_name_is_valid(const char *name);
