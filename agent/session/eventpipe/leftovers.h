/* leftovers.h: sessions that a killed agent leaves in live applications.
 *
 * The runtime notices a dead client only when it next writes to it, so a session with silent providers stays for
 * ever, and a process takes only 64. The agent lists the processes that it attaches to. Ending a session of its own
 * in each makes the runtime write to all others, and drop those that nobody reads. That needs no session ids, which
 * are addresses and may be another tool's by then. */
#pragma once
#include "session/tracer.h"

#define LEFTOVERS_MAX 4096

struct leftover {
    uint32_t pid;
    uint64_t start_stamp;
};

/* A zeroed list is empty. */
struct leftovers {
    struct leftover *items;
    size_t count, capacity;
};

/* Reads the folder's list, leaving out processes that have ended. */
bool leftovers_load(const struct session_plan *plan, struct leftovers *out, struct error *err);
/* Saving, in steps: the file's path as a new string or NULL, its text, and the write, which alone blocks.
 * An empty list has no text, and no file. */
char *leftovers_path(const struct session_plan *plan);
void leftovers_encode(const struct leftovers *list, struct buffer *out);
bool leftovers_write(const char *path, const struct buffer *text, struct error *err);
bool leftovers_has(const struct leftovers *list, const struct process_info *process);
/* True if that changed the list. */
bool leftovers_add(struct leftovers *list, const struct process_info *process);
bool leftovers_remove(struct leftovers *list, const struct process_info *process);
void leftovers_free(struct leftovers *list);

/* Loads the list, frees the sessions, and saves what remains: processes that did not answer within snapshots.timeout.
 * It blocks. `removed`, which may be NULL, gets a line for each of the others. */
bool leftovers_clean_up(const struct session_plan *plan, struct leftovers *remaining, struct string_list *removed,
                        struct error *err);
