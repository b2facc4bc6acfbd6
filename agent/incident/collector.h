/* collector.h: one kind of a snapshot's content. A live incident and a recovery take each through the same steps.
 * To add a kind, write a file in collectors/ and list it in incident.c. */
#pragma once
#include "incident/draft.h"
#include "script/budget.h"
#include "script/script_set.h"
#include "session/loss_reports.h"
#include "session/session_set.h"

/* The agent's parts that collectors draw on. Off the loop, use only the settings and the plan. */
struct collector_host {
    uv_loop_t *loop;
    const struct settings *settings;
    const struct session_host *session_host;
    struct session_set *sessions;
    struct script_set *scripts;
    struct loss_reports *losses;
    struct budget *budget;
};

/* One collector's share of one incident. */
struct part {
    const struct collector_host *host;
    struct draft *draft;
    /* An array that `begin` appends to. It is journalled with the firings, so a recovery has it too. */
    json_t *notes;
    void *state;          /* The collector's own. */
    struct error failure; /* Why some or all of the part is missing; the rest is saved. draft->error saves nothing. */
    void (*done)(struct part *part);
};

/* Any step may be NULL. Those on the loop do no I/O, and one that ends with part->done may call it at once. */
struct collector {
    const char *name;
    enum sensitivity sensitivity;
    const char *const *file_globs; /* NULL-ended. */
    bool holds_process;            /* Which answers no one meanwhile, so the others finish after this one. */

    /* On the loop: an upper bound on the bytes that it would write now. */
    uint64_t (*estimate)(const struct collector_host *host, const struct rule_options *options);
    /* On the loop, for each firing that joins. In a recovery, only for the one that stands for the crash. */
    void (*begin)(struct part *part, const struct firing *firing);
    /* On the loop: whether what happens from now on would be missing, so that a new firing needs a new incident. */
    bool (*is_full)(const struct part *part);
    /* On the loop, when `after` is over and draft->folder exists. It calls part->done within a bounded time. */
    void (*finish)(struct part *part);
    /* On a thread: writes the files. In a recovery, draft->crash is set and `finish` has not run. */
    void (*write)(struct part *part);
    /* On the loop, last of all, whichever steps have run. It frees `state` and calls part->done. */
    void (*release)(struct part *part);
};

extern const struct collector sessions_collector, settings_collector, attachments_collector, stacks_collector,
    output_collector, pauses_collector, heap_collector, dump_collector;

/* On the loop: about how large the largest dump for these options would be now. It is no part of `estimate`, since a
 * snapshot is saved without a dump that does not fit. */
uint64_t dump_forecast(const struct collector_host *host, const struct rule_options *options);

/* Writes FOLDER/SUBFOLDER/NAMEENDING under a safe name that is free, for a name that may hold anything. */
bool part_write_file(const struct part *part, const char *subfolder, const char *name, const char *ending,
                     const void *data, size_t size, struct error *err);
/* Makes the subfolder, and returns such a path for the caller to write and free. */
char *part_new_path(const struct part *part, const char *subfolder, const char *name, const char *ending,
                    struct error *err);
/* In `write`: gives the snapshot these sentences as warnings, and the part the first as its failure. */
void part_report(struct part *part, const struct string_list *warnings);

/* Visits the firing's process, or the named targets where it has none. False, with the reason, when there is none. */
typedef void part_visitor(struct part *part, const struct firing *firing, const struct process_info *process);
bool part_each_process(struct part *part, const struct firing *firing, part_visitor *visit, struct error *err);
