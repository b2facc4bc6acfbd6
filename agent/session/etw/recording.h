/* recording.h: one of the two sessions that ETW writes into a ring, and the files that it leaves behind.
 * Every call blocks; use from one thread at a time. Another may call file_switch_now on `file_switch` meanwhile. */
#pragma once
#include "session/etw/file_switch.h"
#include "session/etw/history.h"

#define FILL_MARKS 128

/* How many buffers had been written by some time. Windows does not say how far back a ring reaches. */
struct fill_mark {
    int64_t time;
    uint64_t buffers;
};

struct recording {
    struct logger_spec spec;
    struct file_switch file_switch;
    struct etw_history history;
    struct buffer *losses; /* Each loss is appended as a struct loss. */

    bool is_running;
    struct logger_state state; /* As of `seen_at`. */
    int64_t seen_at;
    ULONG shown_flags;   /* Those of the spec that a query shows while they are on. It need not show all. */
    struct segment live; /* The file being written, or the next one. */
    uint64_t live_buffers;
    struct fill_mark marks[FILL_MARKS]; /* A ring; the newest is at (mark_count - 1) % FILL_MARKS. */
    size_t mark_count;
    uint64_t events_lost, buffers_lost, buffers_written; /* In all. */
    struct traffic sample;                               /* Of the live file, as of `sampled_at`. */
    int64_t sampled_at;
};

void recording_init(struct recording *recording, enum session_kind kind, const struct logger_spec *spec,
                    const char *folder, struct buffer *losses);
/* Takes over a dead agent's files, and its session if that still runs; or its files alone. */
bool recording_adopt(struct recording *recording, struct error *err);
bool recording_adopt_files(struct recording *recording, struct error *err);
/* For a new recording: numbers its files after any that could not be removed. */
bool recording_pass_over_files(struct recording *recording, struct error *err);
bool recording_start(struct recording *recording, uint64_t min_free, struct error *err);
/* Asks Windows how the session is, takes in the file_switch's work, and returns is_running. */
bool recording_check(struct recording *recording);
/* Changes which kernel events are recorded. If that fails, each check reports a loss and tries again. */
void recording_set_flags(struct recording *recording, ULONG flags);
/* Moves all that has been recorded into the history, and goes on recording. */
bool recording_cut(struct recording *recording, struct error *err);
/* The last file joins the history. */
bool recording_stop(struct recording *recording, struct error *err);
void recording_free(struct recording *recording);

/* About how much the live ring holds. */
uint64_t recording_live_bytes(const struct recording *recording);
/* An estimate, from counts of buffers. `events` stays 0, since ETW does not count them. */
struct coverage recording_coverage(const struct recording *recording);
