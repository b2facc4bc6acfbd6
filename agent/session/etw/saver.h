/* saver.h: takes each snapshot through the steps of saving.h. Each session has a queue that does nothing but pin it,
 * so a firing waits neither for an earlier snapshot nor for the other session. Use from the loop's thread. */
#pragma once
#include "os/task.h"
#include "session/etw/saving.h"

struct saver;

struct saver_listener {
    void *context;
    void (*saved)(void *context); /* When a capture has been released. */
};

/* `queue` is the controller's. */
bool saver_open(uv_loop_t *loop, struct controller *controller, struct task_queue *queue,
                struct saver_listener listener, struct saver **out, struct error *err);
/* A session type's `pin`, `flush`, `write` and `release`. */
void saver_pin(struct saver *saver, struct capture *capture);
void saver_flush(struct capture *capture, const struct process_choice *targets, const struct process_choice *surveyed);
void saver_write(struct capture *capture);
void saver_release(struct capture *capture);
/* Whether another capture than this is under way. */
bool saver_has_others(const struct saver *saver, const struct capture *capture);
/* Once every capture is done. Accepts NULL. */
void saver_close(struct saver *saver);
