/* history.h: the files that a recording has finished with. A switch of file starts ETW's ring again from empty, so
 * these are what lets a snapshot soon after another still reach back. Every call may block. */
#pragma once
#include "base/string_list.h"
#include "event/coverage.h"

/* One file of a recording. */
struct segment {
    char *path;
    uint32_t number;    /* Counts up with no holes, so a hole shows that files between were removed. */
    bool is_rundown;    /* Manifests and rundown were asked for while it was being written. */
    int64_t down_since; /* The session was not running from then until this file began; else 0. */
    uint64_t events_lost, buffers_lost;

    /* Set by etw_history_seal. */
    bool is_examined;
    bool is_sealed; /* It will never change again, so snapshots may share it. */
    bool is_readable, is_wrapped;
    uint64_t bytes, events;
    int64_t first, last; /* As in struct coverage. */
};

struct etw_history {
    const char *folder;
    enum session_kind kind;
    uint64_t size;            /* How much is worth keeping. */
    bool is_in_memory;        /* Its files are flushes of a buffering session. */
    bool is_inherited;        /* From a dead agent, whose clock and counts are not known. */
    uint32_t numbers_before;  /* Those up to this were taken when the recording began. */
    struct segment *segments; /* Oldest first. */
    size_t count, capacity;
};

/* Where ETW is to write the file with this number. A new string, or NULL. */
char *etw_history_open_path(const char *folder, enum session_kind kind, uint32_t number);
/* Takes the segment's path, even on failure. */
bool etw_history_add(struct etw_history *history, struct segment segment, struct error *err);
/* Adds the files that are in the folder. */
bool etw_history_load(struct etw_history *history, struct error *err);
/* Finishes and summarises the files that were added since the last call. What goes wrong becomes a warning. */
void etw_history_seal(struct etw_history *history, int64_t deadline, struct string_list *warnings);

/* The index of the oldest segment that belongs to the history as it was when `newest` was the newest number.
 * `newer_bytes` is what has been recorded since. */
size_t etw_history_start(const struct etw_history *history, uint32_t newest, uint64_t newer_bytes);
/* Removes the files before `start`, but for the last rundown: after a power loss nothing else names old processes. */
void etw_history_prune(struct etw_history *history, size_t start);
bool etw_history_remove_oldest(struct etw_history *history, struct error *err); /* There must be one. */
void etw_history_free(struct etw_history *history);
