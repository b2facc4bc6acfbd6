#include "session/etw/saver.h"

#include "base/array.h"
#include <stdlib.h>

struct slot;

struct quick_pin {
    struct task task;
    struct slot *slot;
    enum session_kind kind;
};

/* One snapshot on its way. */
struct slot {
    struct saver *saver; /* NULL while it is free. */
    struct saving saving;
    struct quick_pin quick_pins[SESSION_KIND_COUNT];
    unsigned quick_pins_out;
    struct task *after_pinning; /* What has been asked for meanwhile. */
    struct task pinning, collecting, releasing;
};

struct saver {
    uv_loop_t *loop;
    struct controller *controller;
    struct task_queue *queue, pinners[SESSION_KIND_COUNT];
    struct saver_listener listener;
    struct slot slots[SESSION_MAX_CAPTURES];
};

static void run_quick_pin(struct task *task)
{
    struct quick_pin *pin = CONTAINER_OF(task, struct quick_pin, task);
    saving_pin_quickly(&pin->slot->saving, pin->slot->saver->controller, pin->kind);
}

static void follow_pinning(struct slot *slot, struct task *task)
{
    slot->after_pinning = task;
    if (task && !slot->quick_pins_out)
        task_enqueue(slot->saver->loop, slot->saver->queue, task);
}

static void finish_quick_pin(struct task *task)
{
    struct slot *slot = CONTAINER_OF(task, struct quick_pin, task)->slot;
    if (--slot->quick_pins_out == 0)
        task_enqueue(slot->saver->loop, slot->saver->queue, &slot->pinning);
    follow_pinning(slot, slot->after_pinning);
}

static void run_pin(struct task *task)
{
    struct slot *slot = CONTAINER_OF(task, struct slot, pinning);
    saving_pin(&slot->saving, slot->saver->controller);
}

static void run_collect(struct task *task)
{
    struct slot *slot = CONTAINER_OF(task, struct slot, collecting);
    saving_collect(&slot->saving, slot->saver->controller);
}

static void finish_collect(struct task *task)
{
    struct capture *capture = CONTAINER_OF(task, struct slot, collecting)->saving.capture;
    capture->done(capture);
}

static void run_release(struct task *task)
{
    struct slot *slot = CONTAINER_OF(task, struct slot, releasing);
    saving_release(&slot->saving, slot->saver->controller);
}

static void finish_release(struct task *task)
{
    struct slot *slot = CONTAINER_OF(task, struct slot, releasing);
    struct saver_listener listener = slot->saver->listener;
    listener.saved(listener.context);
    slot->saver = NULL;
    slot->saving.capture->done(slot->saving.capture);
}

void saver_pin(struct saver *saver, struct capture *capture)
{
    struct slot *slot = saver->slots;
    while (slot < saver->slots + SESSION_MAX_CAPTURES && slot->saver)
        slot++;
    if (slot == saver->slots + SESSION_MAX_CAPTURES) {
        error_set(&capture->error, CAUSE_FAILED, "%d snapshots are under way already", SESSION_MAX_CAPTURES);
        return;
    }
    *slot = (struct slot){
        .saver = saver,
        .saving.capture = capture,
        .quick_pins_out = SESSION_KIND_COUNT,
        .pinning = {.work = run_pin, .done = NULL},
        .collecting = {.work = run_collect, .done = finish_collect},
        .releasing = {.work = run_release, .done = finish_release},
    };
    capture->state = slot;
    saving_begin(&slot->saving, saver->controller);
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        slot->quick_pins[kind] = (struct quick_pin){{.work = run_quick_pin, .done = finish_quick_pin}, slot, kind};
        task_enqueue(saver->loop, &saver->pinners[kind], &slot->quick_pins[kind].task);
    }
}

bool saver_has_others(const struct saver *saver, const struct capture *capture)
{
    for (const struct slot *slot = saver->slots; slot < saver->slots + SESSION_MAX_CAPTURES; slot++)
        if (slot->saver && slot != capture->state)
            return true;
    return false;
}

void saver_flush(struct capture *capture, const struct process_choice *targets, const struct process_choice *surveyed)
{
    struct slot *slot = capture->state;
    slot->saving.targets = *targets;
    slot->saving.surveyed = *surveyed;
    follow_pinning(slot, &slot->collecting);
}

void saver_write(struct capture *capture)
{
    saving_write(&((struct slot *)capture->state)->saving);
}

void saver_release(struct capture *capture)
{
    struct slot *slot = capture->state;
    follow_pinning(slot, &slot->releasing);
}

bool saver_open(uv_loop_t *loop, struct controller *controller, struct task_queue *queue,
                struct saver_listener listener, struct saver **out, struct error *err)
{
    struct saver *saver = *out = calloc(1, sizeof *saver);
    if (!saver)
        return error_no_memory(err);
    saver->loop = loop;
    saver->controller = controller;
    saver->queue = queue;
    saver->listener = listener;
    return true;
}

void saver_close(struct saver *saver)
{
    free(saver);
}
