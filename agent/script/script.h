/* script.h: the agent's end of one script: its worker process, what it subscribed to, and its queue.
 * It serves run, check and replay alike. Use from the loop's thread; no call blocks, and the worker is not trusted. */
#pragma once
#include "script/declaration.h"
#include "script/event_queue.h"

struct script;

/* Told once: `failure` is NULL when the script has loaded, else why not (CAUSE_USAGE, with file and line). */
struct load_listener {
    void (*loaded)(void *context, struct script *script, const struct error *failure);
    void *context;
};

/* The most that one script can take: its Lua heap, and its queue in the agent and in the worker. */
uint64_t script_worst_memory(const struct settings *settings);

/* Starts the worker, and copies the source. The host outlives the script. */
bool script_start(const struct script_host *host, const struct script_source *source, struct load_listener listener,
                  struct script **out, struct error *err);
/* Takes bytes as from its worker, for a test that plays that part. */
void script_receive(struct script *script, const void *bytes, size_t size);
/* Ends the worker; no callback follows. Accepts NULL. The loop must run on to free it. */
void script_close(struct script *script);
const struct script_source *script_source_of(const struct script *script);

/* The rest are for a loaded script. */

struct declaration *script_declaration(struct script *script);
struct event_queue *script_queue(struct script *script);

/* Event time starts here: timers and `from_start` count from it. Call once, before any offer. */
void script_begin(struct script *script, int64_t time);
/* The same for a script that replaces another. That one runs the events up to `time` however late they come, as with
 * script_finish, and then hands its open spans over. The new script runs nothing, and stays open, until done. */
void script_take_over(struct script *script, struct script *former, int64_t time, void (*done)(void *context),
                      void *context);

/* Progress may have moved: sends what is due. The script also wakes itself for its deadlines. */
void script_poll(struct script *script);
/* Whether the worker has run all that it was told to, or has ended. A replay waits for this between batches. */
bool script_is_idle(const struct script *script);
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
