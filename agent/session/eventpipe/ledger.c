#include "session/eventpipe/ledger.h"
#include "base/array.h"
#include "base/log.h"
#include "os/file.h"
#include "os/task.h"
#include <stdlib.h>

struct ledger {
    uv_loop_t *loop;
    const struct session_plan *plan;
    struct leftovers list;
    bool has_changed, is_writing, is_closed;
};

struct draft {
    struct task task;
    struct ledger *ledger;
    char *path;
    struct buffer text;
    struct error error;
};

static void write_draft(struct task *task)
{
    struct draft *draft = (struct draft *)task;
    leftovers_write(draft->path, &draft->text, &draft->error);
}

static void free_draft(struct task *task)
{
    struct draft *draft = (struct draft *)task;
    buffer_free(&draft->text);
    free(draft->path);
    free(draft);
}

static void advance(struct ledger *ledger);

static void conclude(struct ledger *ledger, const char *failure)
{
    if (failure)
        log_warning("listing the attached processes: %s; if the agent is killed, its sessions may stay in them",
                    failure);
    ledger->is_writing = false;
    advance(ledger);
}

static void on_written(struct task *task)
{
    struct draft *draft = (struct draft *)task;
    conclude(draft->ledger, draft->error.cause ? draft->error.message : NULL);
    free_draft(task);
}

static void on_timed_out(struct task *task)
{
    conclude(((struct draft *)task)->ledger, "the disk does not answer");
}

static void advance(struct ledger *ledger)
{
    if (ledger->is_writing)
        return;
    struct draft *draft = ledger->has_changed ? malloc(sizeof *draft) : NULL;
    if (draft) {
        ledger->has_changed = false;
        ledger->is_writing = true;
        *draft = (struct draft){
            {write_draft, on_written, ledger->plan->settings->snapshots.timeout, on_timed_out, free_draft,
             .subject = 1},
            ledger,
            .path = leftovers_path(ledger->plan),
        };
        leftovers_encode(&ledger->list, &draft->text);
        task_start(ledger->loop, &draft->task);
    } else if (ledger->is_closed) {
        leftovers_free(&ledger->list);
        free(ledger);
    }
}

struct ledger *ledger_open(uv_loop_t *loop, const struct session_plan *plan, struct leftovers list)
{
    struct ledger *ledger = malloc(sizeof *ledger);
    if (ledger)
        *ledger = (struct ledger){.loop = loop, .plan = plan, .list = list};
    else
        leftovers_free(&list);
    return ledger;
}

void ledger_add(struct ledger *ledger, const struct process_info *process)
{
    ledger->has_changed |= leftovers_add(&ledger->list, process);
    advance(ledger);
}

void ledger_remove(struct ledger *ledger, const struct process_info *process)
{
    ledger->has_changed |= leftovers_remove(&ledger->list, process);
    advance(ledger);
}

void ledger_close(struct ledger *ledger)
{
    ledger->is_closed = true;
    advance(ledger);
}
