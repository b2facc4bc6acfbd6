/* pack.h: one zip of an input, with its report and the agent's log. The zip is itself an input. */
#pragma once
#include "snapshot/input.h"

#define PACK_REPORT "report.html"
#define PACK_AGENT_LOG "agent.log"

struct pack_entry {
    const char *name;
    struct byte_source *source;

    /* Private. */
    uint64_t position;
    struct pack *pack;
    struct memory_source memory;
    struct buffer content;
};

struct pack {
    struct pack_entry *entries;
    size_t count;
    struct error failure;
};

/* Lists all but the report. The agent's log is that of the folder in which the snapshot lies, or else agent_dir's if
 * that has a snapshot with the same id; with no agent_dir none is looked for. On failure too, the caller frees the
 * pack. */
bool pack_gather(struct pack *pack, struct input *input, const char *agent_dir, struct error *err);
bool pack_add_report(struct pack *pack, struct input *input, struct error *err);
/* `tell` is given how much is done, from 0 to 1. */
bool pack_write(struct pack *pack, const char *path, void (*tell)(void *context, double done), void *context,
                struct error *err);
void pack_free(struct pack *pack);
