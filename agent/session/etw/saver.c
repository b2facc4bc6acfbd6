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
    bool is_due; /* saver_save has been called. */
    struct task pinning, collecting, releasing;
    uv_work_t writing;
};

struct saver {
    uv_loop_t *loop;
    struct controller *controller;
    struct task_thread *thread, *pinners[SESSION_KIND_COUNT];
    struct saver_listener listener;
    struct slot slots[SESSION_MAX_CAPTURES];
};

static void run_quick_pin(struct task *task)
{
    struct quick_pin *pin = CONTAINER_OF(task, struct quick_pin, task);
    saving_pin_quickly(&pin->slot->saving, pin->slot->saver->controller, pin->kind);
}

static void collect_when_ready(struct slot *slot)
{
    if (slot->is_due && !slot->quick_pins_out)
        task_thread_post(slot->saver->thread, &slot->collecting);
}

static void finish_quick_pin(struct task *task)
{
    struct slot *slot = CONTAINER_OF(task, struct quick_pin, task)->slot;
    if (--slot->quick_pins_out == 0)
        task_thread_post(slot->saver->thread, &slot->pinning);
    collect_when_ready(slot);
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

static void run_write(uv_work_t *work)
{
    saving_write(&CONTAINER_OF(work, struct slot, writing)->saving);
}

static void finish_write(uv_work_t *work, int status)
{
    (void)status;
    struct slot *slot = CONTAINER_OF(work, struct slot, writing);
    task_thread_post(slot->saver->thread, &slot->releasing);
}

/* Reading the logs back takes seconds, in which the controller's thread must go on watching the sessions. */
static void finish_collect(struct task *task)
{
    struct slot *slot = CONTAINER_OF(task, struct slot, collecting);
    uv_queue_work(slot->saver->loop, &slot->writing, run_write, finish_write);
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
    while (slot->saver)
        slot++;
    *slot = (struct slot){
        .saver = saver,
        .saving.capture = capture,
        .quick_pins_out = SESSION_KIND_COUNT,
        .pinning = {run_pin, NULL, NULL},
        .collecting = {run_collect, finish_collect, NULL},
        .releasing = {run_release, finish_release, NULL},
    };
    capture->state = slot;
    saving_begin(&slot->saving, saver->controller);
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        slot->quick_pins[kind] = (struct quick_pin){{run_quick_pin, finish_quick_pin, NULL}, slot, kind};
        task_thread_post(saver->pinners[kind], &slot->quick_pins[kind].task);
    }
}

void saver_save(struct capture *capture, const struct rundown_choice *methods_of)
{
    struct slot *slot = capture->state;
    slot->saving.methods_of = *methods_of;
    slot->is_due = true;
    collect_when_ready(slot);
}

bool saver_open(uv_loop_t *loop, struct controller *controller, struct task_thread *thread,
                struct saver_listener listener, struct saver **out, struct error *err)
{
    struct saver *saver = *out = calloc(1, sizeof *saver);
    if (!saver)
        return error_no_memory(err);
    saver->loop = loop;
    saver->controller = controller;
    saver->thread = thread;
    saver->listener = listener;
    return task_thread_open(loop, &saver->pinners[SESSION_KERNEL], err) &&
           task_thread_open(loop, &saver->pinners[SESSION_USER], err);
}

void saver_close(struct saver *saver)
{
    for (enum session_kind kind = 0; saver && kind < SESSION_KIND_COUNT; kind++)
        task_thread_close(saver->pinners[kind]);
    free(saver);
}
