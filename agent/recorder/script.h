/* script.h: the agent's end of one script: its worker process, what it subscribed to, and its queue.
 * It serves run, check and replay alike. Use from the loop's thread; no call blocks, and the worker is not trusted. */
#pragma once
#include "config/settings.h"
#include "event/coverage.h"
#include "snapshot/firing.h"
#include <uv.h>

enum script_origin { SCRIPT_FILE, SCRIPT_RECIPE, SCRIPT_INLINE };

struct script_source {
    enum script_origin origin;
    char *label; /* For messages: the path as given, the recipe's name, or "-e". */
    char *stem;  /* Names its rules; unique among the scripts of one agent. */
    char *text;  /* UTF-8. */
};

struct script;

struct script_host {
    uv_loop_t *loop;
    const struct settings *settings;
    const struct string_list *params; /* NAME=VALUE, from --set. */
    bool is_replay;                   /* Nothing is dropped and the wall clock plays no part. */
    void *context;

    /* Once: NULL when the script has loaded, else why not (CAUSE_USAGE, with file and line). */
    void (*loaded)(void *context, struct script *script, const struct error *failure);
    /* Returns NULL when a snapshot will be saved, else a word for `why`, such as "cooldown". */
    const char *(*fired)(void *context, struct script *script, const struct firing *firing);
    void (*noted)(void *context, struct script *script, const char *text);
    /* The script fell behind or was restarting. The loss has LOSS_TAP. Its event needs the field `script`, which
     * keeps it from making other scripts' firings uncertain. */
    void (*dropped)(void *context, struct script *script, const struct loss *loss);
    /* As in tracer.h, over all sessions. With sessions = 0 both times are now. */
    struct progress (*progress)(void *context, unsigned sessions);
    void (*barrier)(void *context, unsigned sessions, int64_t time);
    /* For a replay, whose router knows no processes: whether an event is a target's. May be NULL. */
    bool (*is_target)(void *context, const struct event *event);
};

/* The most that one script can take: its Lua heap, and its queue in the agent and in the worker. */
uint64_t script_worst_memory(const struct settings *settings);

/* Starts the worker, and copies the source. The host outlives the script. */
bool script_start(const struct script_host *host, const struct script_source *source, struct script **out,
                  struct error *err);
/* Ends the worker; no callback follows. Accepts NULL. The loop must run on to free it. */
void script_close(struct script *script);
const struct script_source *script_source_of(const struct script *script);

/* The rest are for a loaded script. */

bool script_add_needs(const struct script *script, struct needs *needs, struct error *err);
/* Whether it declared a param of this name. */
bool script_has_param(const struct script *script, const char *name);
/* Whether it may tail or attach this file, whose links are resolved: by triggers.allow_read, or as a typed path. */
bool script_may_read(const struct script *script, const char *path);
/* For `check`: {"script", "params": [...], "rules": [{"name", "english", "active", ...}], "advice": [...]}. Lent. */
const json_t *script_description(const struct script *script);
/* A rule's options, for `fire`; NULL when it has no rule of that name. */
const struct rule_options *script_rule_options(const struct script *script, const char *rule);

/* Event time starts here: timers and `from_start` count from it. Call once, before any offer. */
void script_begin(struct script *script, int64_t time);
/* The same for a script that replaces another, which runs the events up to `time` however late they come. */
void script_take_over(struct script *script, int64_t time);

/* What a script wants of one event type, with its match tables compiled. NULL when it wants nothing.
 * Free a binding before its schema and its script. */
struct script_binding;
struct script_binding *script_bind(struct script *script, struct schema *schema);
void script_unbind(struct script_binding *binding); /* Accepts NULL. */
/* The hot path: tests the match tables and queues the event, with no allocation or system call for it. */
void script_offer(struct script_binding *binding, const struct event *event, bool is_target);
/* Progress may have moved: sends what is due. The script also wakes itself for its deadlines. */
void script_poll(struct script *script);
/* Whether the worker has run all that it was told to, or has ended. A replay waits for this between batches. */
bool script_is_idle(const struct script *script);
/* Tells of a flightrec/loss event ahead of its time. Live, a loss is known before the deadlines that it hides pass. */
void script_foresee_loss(struct script *script, const struct event *event);
/* Tells that the session lost events at a time that nobody knows. */
void script_foresee_untimed_loss(struct script *script, enum session_kind session);
/* Calls done once all up to `time` has been run and its firings delivered, or after triggers.max_wait and
 * triggers.timeout at most. Nothing later than `time` is run afterwards. */
void script_finish(struct script *script, int64_t time, void (*done)(void *context), void *context);

/* Appends an object for each rule (name, seen, fired, suppressed, dropped) and a sentence for each fault. */
void script_status(struct script *script, json_t *rules, struct string_list *problems);
/* Whether a handler has raised an error, or a worker has stopped. */
bool script_has_faults(const struct script *script);
/* The worker's pid, or 0 between restarts. */
uint32_t script_worker_pid(const struct script *script);
/* Asks the worker for each rule's counts and nearest miss. `catalog` is router_catalog's, so that a provider never
 * seen and a field that never existed can be named. done is always called, within a bounded time, and owns `rules`. */
void script_explain(struct script *script, const json_t *catalog, void (*done)(void *context, json_t *rules),
                    void *context);
