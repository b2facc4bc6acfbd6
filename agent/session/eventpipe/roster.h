/* roster.h: the targets, as candidates for attaching: looked at again and again, ever more rarely, until a diagnostics
 * socket appears. A zeroed roster with `host`, `ledger` and `store.ring` set is ready. */
#pragma once
#include "session/eventpipe/attachment.h"
#include "session/eventpipe/ledger.h"
#include "session/eventpipe/shared_folder.h"

/* By then a runtime has made its socket. */
#define ROSTER_STARTUP_TIME (2 * SECOND)

struct roster;

struct candidate {
    struct roster *roster;
    struct traced_process process;
    struct attachment *attachment;     /* Or NULL. */
    struct endpoint_search *search;    /* Or NULL. */
    struct facts_search *facts_search; /* Or NULL. */
    struct candidate *next_attached;
    int64_t added_at, next_look;
    int64_t stacks_wanted_at; /* By a firing that came just before it could be attached; or 0. */
    char *obstacle;           /* Why a process that is .NET, or may be, is not attached; or NULL. */
    bool may_not_be_dotnet;
    bool has_recorded;    /* In this attachment. */
    bool waits_for_place; /* agent.max_processes are attached. */
    bool waits_to_start;  /* The keeper holds its runtime back. */
    bool was_searched;    /* For a runtime without a socket. */
    bool is_gone;         /* It is off the roster, but its stream is still draining. */
};

struct roster {
    struct session_host *host;
    struct metadata_store store;
    struct id_map candidates; /* By pid. */
    struct candidate *attached;
    size_t attached_count, search_count;
    struct ledger *ledger;
    struct shared_folder *shared_folder; /* Or NULL. */
    int64_t next_look;
    bool has_newcomers;
    uint64_t lost_by_the_gone;
    /* Called from the loop when the candidate's attachment has work. */
    void (*changed)(void *candidate);
};

void roster_add(struct roster *roster, const struct process_info *process);
void roster_remove(struct roster *roster, uint32_t pid);
/* The keeper holds this process's runtime back: attaches at once if it can, and then lets it go. */
void roster_claim(struct roster *roster, uint32_t pid);
/* Attaches to those whose time has come. Returns when to call it again. */
int64_t roster_look(struct roster *roster);
void roster_stop_looking(struct roster *roster); /* Gives up the searches that are under way. */
/* Advances its attachment, and detaches if that is over, which may free the candidate. Returns when to call it again.
 */
int64_t roster_advance(struct candidate *candidate);
/* Closes what is still attached. */
void roster_free(struct roster *roster);
