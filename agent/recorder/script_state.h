/* script_state.h: what the script_*.c files share. Nothing else includes it, but for their tests. */
#pragma once
#include "builtin/builtin.h"
#include "event/match.h"
#include "lua/allowance.h"
#include "lua/wire.h"
#include "recorder/script.h"

#define SCRIPT_MAX_LOSSES 256
#define SCRIPT_MAX_EXTRA_RULES 64 /* Names that handlers give their snapshots. */
#define SCRIPT_FAULT_CAPACITY 1024
/* Beside the session bits: the agent's own events, which only a script's queue or the disk can lose. */
#define OWN_EVENTS_BIT SESSION_BIT(SESSION_KIND_COUNT)

struct script_subscription {
    struct source_spec spec;
    struct source_info info;
    struct match *match;
    uint64_t seen, rejected, dropped;
    uint64_t in_flight; /* Queued, and not yet run. */
    char miss[160];     /* What a recently rejected event had instead. */
};

struct script_rule {
    char *name;
    bool is_named; /* By the script. */
    uint32_t line;
    struct rule_options options;
    const json_t *subscriptions; /* Checked ids; NULL for an extra rule. */
    const struct script_subscription *seen_by;
    unsigned streams; /* Session bits and OWN_EVENTS_BIT: whose losses make its firings uncertain. */

    struct allowance firings;
    uint64_t seen, fired, suppressed, evicted, errors, errors_logged;
    json_t *suppressed_by;
    bool is_suppressed; /* Its latest firing was; only the first of such a run is logged. */
    char *last_error;
};

struct script_loss {
    unsigned streams;
    int64_t from, to;
};

struct script_question {
    struct script_question *next;
    int64_t asked_at;
    void (*done)(void *context, json_t *rules);
    void *context;
};

/* All that starts afresh with each worker. */
struct script_run {
    struct script_link *link; /* NULL between workers. */
    bool is_loaded;
    int64_t started_at;
    uint64_t bytes_sent, events_sent;
    int64_t earliest_untold; /* Of the events queued since the last progress. */
    struct wire_progress progress;
    struct wire_state state;
    int64_t silence;         /* For how long an answer has been owed. */
    size_t unwanted_answers; /* To questions that were given up on. */
};

struct script {
    const struct script_host *host;
    struct script_source source;
    uv_timer_t timer;
    bool is_closed, has_begun;
    int64_t taken_over_at; /* Events up to this time were another script's. */

    /* What the first worker declared. */
    json_t *declaration, *description;
    struct script_subscription *subscriptions;
    struct script_rule *rules;
    size_t subscription_count, declared_rule_count, rule_count;
    unsigned sessions;
    struct string_list allowed_globs, typed_globs;

    struct script_run run;
    uint32_t generation; /* Counts workers. */
    uint32_t last_binding_id;
    struct buffer outgoing, incoming, scratch;
    size_t queue_limit;

    int64_t polled_at, likely;
    struct {
        int64_t time, since, asked_at;
    } barrier; /* The proof that is being waited for. */
    struct {
        int64_t time, give_up_at;
        void (*done)(void *context);
        void *context;
    } finish;
    struct script_question *questions;

    struct loss drops[SESSION_KIND_COUNT]; /* Not yet reported. */
    int64_t drops_reported_at;
    struct script_loss losses[SCRIPT_MAX_LOSSES];
    size_t loss_count;

    int64_t restart_at, back_off;
    uint64_t failures, events_dropped, notes_left_out;
    struct allowance notes;
    char last_failure[SCRIPT_FAULT_CAPACITY];
};

/* script.c */
struct script *script_create(const struct script_host *host, const struct script_source *source);
/* Ends the worker. Before the first load that is the script's failure; afterwards a restart follows. */
void script_fail(struct script *script, uint32_t line, const char *format, ...) PRINTF_LIKE(3, 4);
void script_restart(struct script *script);
/* Ends a worker that has not finished in time, so that it fires no more, and reports the events that it had yet to run.
 */
void script_give_up(struct script *script);
/* "LABEL:LINE: TEXT", or without the line when it is 0. */
void script_locate(const struct script *script, uint32_t line, const char *text, char out[SCRIPT_FAULT_CAPACITY]);

/* script_link.c: the worker's process and pipe. */
bool script_link_open(struct script *script, struct error *err);
void script_link_close(struct script *script);
/* Starts writing `outgoing`, unless a write is under way; then it follows by itself. */
void script_link_flush(struct script *script);
/* Ends a message that wire_begin started in `outgoing`, and counts its bytes. */
void script_end_message(struct script *script, size_t start);

/* script_declaration.c */
/* Checks what a worker declares, and takes the document. *line says where a failure lies. */
bool script_declare(struct script *script, json_t *declaration, uint32_t *line, struct error *err);
/* Changes what `given` names, and checks hooks and paths. */
bool script_apply_options(struct script *script, const json_t *given, struct rule_options *options, struct error *err);
bool script_options_copy(const struct rule_options *options, struct rule_options *out);
void script_options_free(struct rule_options *options);
bool script_is_rule_name(const char *name);
struct script_rule *script_find_rule(const struct script *script, const char *name);
void script_free_declaration(struct script *script);

/* script_description.c */
bool script_describe(struct script *script, struct error *err);
void script_warn_of_doubts(const struct script *script); /* Logs the advice that may explain a silent rule. */

/* script_paths.c: fails unless the script may name this glob in a tail or an attach. */
bool script_permit_glob(struct script *script, const char *glob, struct error *err);

/* script_messages.c: acts on the whole messages in `incoming`. */
void script_receive(struct script *script);

/* script_pacing.c */
/* As script_poll, but leaves the next progress to the timer, so that it and the answers do not chase each other. */
void script_tend(struct script *script);
void script_wake_soon(struct script *script);

/* script_losses.c */
void script_add_loss(struct script *script, struct script_loss loss);
void script_count_drop(struct script *script, enum session_kind session, uint64_t count, int64_t from, int64_t to);
void script_report_drops(struct script *script);
bool script_has_drops(const struct script *script);
bool script_lost_between(const struct script *script, unsigned streams, int64_t from, int64_t to);

/* script_report.c: answers the oldest question with what the worker said, or without it when that is NULL. */
void script_answer_question(struct script *script, const json_t *from_worker);
