#include "session/eventpipe/ledger.h"
#include "base/array.h"
#include "base/log.h"
#include "os/errand.h"
#include "os/file.h"
#include <stdlib.h>

struct draft {
    struct errand errand;
    char *path;
    struct buffer text;
    struct error error;
};

struct ledger {
    uv_loop_t *loop;
    const struct session_plan *plan;
    struct leftovers list;
    bool has_changed, is_writing, is_closed;

    uv_work_t work;
    struct draft *draft;
    struct error error;
};

static void write_draft(struct errand *errand)
{
    struct draft *draft = (struct draft *)errand;
    leftovers_write(draft->path, &draft->text, &draft->error);
}

static void free_draft(struct errand *errand)
{
    struct draft *draft = (struct draft *)errand;
    buffer_free(&draft->text);
    free(draft->path);
    free(draft);
}

/* As an errand, since the process cannot exit while a thread of the pool is stuck. */
static void write_off_loop(uv_work_t *work)
{
    struct ledger *ledger = CONTAINER_OF(work, struct ledger, work);
    struct draft *draft = ledger->draft;
    if (!draft) {
        error_no_memory(&ledger->error);
    } else if (errand_run(&draft->errand, ledger->plan->settings->snapshots.timeout, &ledger->error)) {
        ledger->error = draft->error;
        free_draft(&draft->errand);
    }
}

static void advance(struct ledger *ledger);

static void on_written(uv_work_t *work, int status)
{
    (void)status;
    struct ledger *ledger = CONTAINER_OF(work, struct ledger, work);
    if (ledger->error.cause)
        log_warning("listing the attached processes: %s; if the agent is killed, its sessions may stay in them",
                    ledger->error.message);
    ledger->is_writing = false;
    advance(ledger);
}

static void advance(struct ledger *ledger)
{
    if (ledger->is_writing)
        return;
    if (ledger->has_changed) {
        ledger->has_changed = false;
        ledger->is_writing = true;
        if ((ledger->draft = malloc(sizeof *ledger->draft))) {
            *ledger->draft = (struct draft){.errand = {.work = write_draft, .free = free_draft},
                                            .path = leftovers_path(ledger->plan)};
            leftovers_encode(&ledger->list, &ledger->draft->text);
        }
        uv_queue_work(ledger->loop, &ledger->work, write_off_loop, on_written);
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
