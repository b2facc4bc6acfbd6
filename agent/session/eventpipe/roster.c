#include "session/eventpipe/roster.h"
#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "session/eventpipe/keeper.h"
#include "session/eventpipe/peek.h"
#include "session/eventpipe/shortfalls.h"
#include <inttypes.h>
#include <stdlib.h>

/* A process is looked at again after half its time on the roster, within these bounds. */
#define SHORTEST_PAUSE (25 * MILLISECOND)
#define LONGEST_PAUSE (30 * SECOND)
#define PAUSE_AFTER_SESSION SECOND
#define PAUSE_AFTER_TROUBLE (30 * SECOND)
#define MOST_SEARCHES 4 /* At once, since each takes a thread. */

static void look_again_at(struct candidate *candidate, int64_t time)
{
    candidate->next_look = time;
    candidate->roster->next_look = LESSER(candidate->roster->next_look, time);
}

static void set_obstacle(struct candidate *candidate, const char *obstacle)
{
    free(candidate->obstacle);
    candidate->obstacle = text_copy(obstacle);
    candidate->may_not_be_dotnet = false;
}

static void let_start(struct candidate *candidate)
{
    if (candidate->waits_to_start)
        command_resume_runtime(candidate->roster->host->command, candidate->process.info.pid);
    candidate->waits_to_start = false;
}

static void cancel_search(struct candidate *candidate)
{
    candidate->roster->search_count -= candidate->search != NULL;
    endpoint_search_cancel(candidate->search);
    candidate->search = NULL;
    facts_search_cancel(candidate->facts_search);
    candidate->facts_search = NULL;
}

static void on_facts_found(void *context, struct runtime_facts facts)
{
    struct candidate *candidate = context;
    candidate->facts_search = NULL;
    candidate->process.facts = facts;
}

static void read_facts(struct candidate *candidate)
{
    facts_search_cancel(candidate->facts_search);
    candidate->facts_search =
        facts_search_start(candidate->roster->host->loop, &candidate->process.info, on_facts_found, candidate);
}

void roster_stop_looking(struct roster *roster)
{
    shared_folder_close(roster->shared_folder);
    roster->shared_folder = NULL;
    size_t position = 0;
    for (struct candidate *candidate; (candidate = id_map_next(&roster->candidates, &position, NULL));)
        cancel_search(candidate);
}

static void free_candidate(void *value)
{
    struct candidate *candidate = value;
    cancel_search(candidate);
    candidate->roster->lost_by_the_gone += candidate->process.lost;
    process_log_close(candidate->process.log);
    thread_ids_free(&candidate->process.threads);
    free(candidate->obstacle);
    free(candidate);
}

void roster_add(struct roster *roster, const struct process_info *process)
{
    struct candidate *candidate = id_map_get(&roster->candidates, process->pid);
    if (!candidate) {
        if (!(candidate = malloc(sizeof *candidate)) || !id_map_put(&roster->candidates, process->pid, candidate)) {
            free(candidate);
            log_warning("there is no memory to follow %s (pid %" PRIu32 ")", process->name, process->pid);
            return;
        }
        *candidate = (struct candidate){
            .roster = roster, .process = {.host = roster->host, .endpoint.place = -1, .threads.pid = process->pid}};
    }
    /* An attached process keeps its name, so that rules and the log agree on it. */
    if (!candidate->attachment)
        candidate->process.info = *process;
    candidate->added_at = clock_now();
    candidate->was_searched = false;
    candidate->process.facts.is_native_aot &= candidate->attachment != NULL;
    roster->has_newcomers = true;
    look_again_at(candidate, 0);
}

void roster_remove(struct roster *roster, uint32_t pid)
{
    struct candidate *candidate = id_map_remove(&roster->candidates, pid);
    if (!candidate)
        return;
    candidate->is_gone = true;
    ledger_remove(roster->ledger, &candidate->process.info);
    if (candidate->attachment)
        attachment_ask_drain(candidate->attachment);
    else
        free_candidate(candidate);
}

void roster_claim(struct roster *roster, uint32_t pid)
{
    targets_examine(roster->host->targets, pid);
    struct candidate *candidate = id_map_get(&roster->candidates, pid);
    if (!candidate) {
        command_resume_runtime(roster->host->command, pid);
        return;
    }
    candidate->waits_to_start = true;
    look_again_at(candidate, 0);
}

static void explain_no_socket(struct candidate *candidate, const struct error *err, int64_t now)
{
    char version[32];
    if (err->cause != CAUSE_MISSING) {
        set_obstacle(candidate, err->message);
        candidate->may_not_be_dotnet = err->cause != CAUSE_TIMEOUT;
    } else if (candidate->waits_to_start) {
        set_obstacle(candidate, err->message);
    } else if (!candidate->was_searched && now - candidate->added_at > ROSTER_STARTUP_TIME) {
        candidate->was_searched = true;
        bool is_dotnet = peek_hosts_runtime(candidate->process.info.pid, version, sizeof version);
        set_obstacle(candidate, is_dotnet ? err->message : NULL);
        if (!is_dotnet && candidate->roster->host->plan.has_targets)
            read_facts(candidate);
    }
}

/* It may have called exec since the last scan, as COMMAND has, and the name that it is attached under stays. */
static void refresh_name(struct process_info *info)
{
    struct process_info now;
    if (process_describe(info->pid, &now) && now.start_stamp == info->start_stamp && !now.name_is_a_guess)
        *info = now;
}

static bool attach(struct candidate *candidate, struct error *err)
{
    struct roster *roster = candidate->roster;
    struct traced_process *process = &candidate->process;
    candidate->waits_for_place = roster->attached_count >= roster->host->plan.settings->agent.max_processes;
    if (candidate->waits_for_place)
        return error_set(err, CAUSE_FAILED, "the limit of %zu is reached; raise agent.max_processes or use --target",
                         roster->attached_count);
    if (!process->log && !(process->log = process_log_open(&roster->store)))
        return error_no_memory(err);
    refresh_name(&process->info);
    ledger_add(roster->ledger, &process->info);
    if (!(candidate->attachment = attachment_open(process, roster->changed, candidate, err)))
        return false;
    if (clock_now() - candidate->stacks_wanted_at < ROSTER_STARTUP_TIME)
        attachment_ask_thread_stacks(candidate->attachment);
    candidate->next_attached = roster->attached;
    roster->attached = candidate;
    roster->attached_count++;
    targets_note_runtime(roster->host->targets, process->info.pid, RUNTIME_WATCHED);
    read_facts(candidate);
    return true;
}

static void on_searched(void *context, const struct endpoint *endpoint, const struct error *failure)
{
    struct candidate *candidate = context;
    struct roster *roster = candidate->roster;
    struct error err;
    candidate->search = NULL;
    roster->search_count--;
    if (!endpoint) {
        /* A runtime that came to wait during the search gets another. */
        if (candidate->next_look)
            explain_no_socket(candidate, failure, clock_now());
    } else {
        candidate->process.endpoint = *endpoint;
        if (!attach(candidate, &err)) {
            set_obstacle(candidate, err.message);
            endpoint_close(&candidate->process.endpoint);
        }
    }
    /* A timeout may pass, and the keeper has a limit of its own. */
    if (!candidate->attachment && candidate->next_look && failure->cause != CAUSE_TIMEOUT)
        let_start(candidate);
    if (candidate->attachment && !candidate->next_look)
        candidate->next_look = clock_now();
    if (!candidate->attachment)
        look_again_at(candidate, candidate->next_look);
    roster->changed(candidate);
}

static void look(struct candidate *candidate, int64_t now)
{
    struct roster *roster = candidate->roster;
    int64_t pause = GREATER(SHORTEST_PAUSE, LESSER((now - candidate->added_at) / 2, LONGEST_PAUSE));
    /* Rounded, so that many candidates share one wake-up. */
    int64_t grain = pause > SECOND ? SECOND : SHORTEST_PAUSE;
    candidate->next_look = (now + pause) / grain * grain;
    if (pid_is_unseen(candidate->process.info.pid) || peek_has_threads(candidate->process.info.pid)) {
        candidate->search = endpoint_search_start(roster->host->loop, &candidate->process.info, on_searched, candidate);
        roster->search_count += candidate->search != NULL;
    } else {
        set_obstacle(candidate, NULL);
    }
    if (!candidate->search)
        let_start(candidate);
}

int64_t roster_look(struct roster *roster)
{
    int64_t now = clock_now();
    metadata_store_forget_evicted(&roster->store);
    if (now < roster->next_look)
        return roster->next_look;
    roster->next_look = now + LONGEST_PAUSE;
    roster->has_newcomers = false;
    size_t position = 0;
    for (struct candidate *candidate; (candidate = id_map_next(&roster->candidates, &position, NULL));) {
        if (candidate->attachment || candidate->search)
            continue;
        if (candidate->next_look <= now && roster->search_count == MOST_SEARCHES)
            roster->has_newcomers = true;
        else if (candidate->next_look <= now)
            look(candidate, now);
        if (!candidate->search)
            roster->next_look = LESSER(roster->next_look, GREATER(candidate->next_look, now + MILLISECOND));
    }
    return roster->next_look;
}

static void offer_place(struct roster *roster)
{
    size_t position = 0;
    for (struct candidate *candidate; (candidate = id_map_next(&roster->candidates, &position, NULL));)
        if (candidate->waits_for_place)
            look_again_at(candidate, 0);
}

static void detach(struct candidate *candidate)
{
    struct roster *roster = candidate->roster;
    struct candidate **place = &roster->attached;
    while (*place != candidate)
        place = &(*place)->next_attached;
    *place = candidate->next_attached;
    roster->attached_count--;
    if (attachment_close(candidate->attachment))
        ledger_remove(roster->ledger, &candidate->process.info);
    candidate->attachment = NULL;
    endpoint_close(&candidate->process.endpoint);
    if (candidate->is_gone)
        free_candidate(candidate);
}

/* For the snapshots that are taken once it has gone. */
static void keep_shortfalls(const struct candidate *candidate)
{
    struct string_list sentences = {0};
    shortfalls_list(&candidate->process, &sentences, &sentences);
    for (size_t i = 0; i < sentences.count; i++)
        process_log_warn(candidate->process.log, "%s", sentences.items[i]);
    string_list_free(&sentences);
}

int64_t roster_advance(struct candidate *candidate)
{
    struct roster *roster = candidate->roster;
    int64_t next = attachment_advance(candidate->attachment);
    struct attachment_state state = attachment_state(candidate->attachment);
    if (!state.is_over) {
        /* After an exec, the runtime that waits is not the one whose stream is still draining. */
        if (state.is_recording && !candidate->has_recorded)
            let_start(candidate);
        candidate->has_recorded = state.is_recording;
        return next;
    }
    set_obstacle(candidate, state.trouble);
    keep_shortfalls(candidate);
    if (!candidate->has_recorded)
        let_start(candidate);
    candidate->has_recorded = false;
    bool is_due = candidate->waits_to_start || candidate->next_look == 0;
    look_again_at(candidate, is_due ? 0 : clock_now() + (state.trouble ? PAUSE_AFTER_TROUBLE : PAUSE_AFTER_SESSION));
    detach(candidate);
    offer_place(roster);
    return roster->next_look;
}

void roster_free(struct roster *roster)
{
    while (roster->attached)
        detach(roster->attached);
    size_t position = 0;
    for (struct candidate *candidate; (candidate = id_map_next(&roster->candidates, &position, NULL));)
        let_start(candidate);
    id_map_free(&roster->candidates, free_candidate);
    ledger_close(roster->ledger);
}
