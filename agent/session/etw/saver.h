/* saver.h: takes each snapshot through the steps of saving.h. Each session has a thread that does nothing but pin it,
 * so a firing waits neither for an earlier snapshot nor for the other session. Use from the loop's thread. */
#pragma once
#include "session/etw/saving.h"
#include "session/etw/task_thread.h"

struct saver;

struct saver_listener {
    void *context;
    void (*saved)(void *context); /* Just before each capture's own `done`. */
};

/* `thread` is the controller's. On failure too, *out is to be closed. */
bool saver_open(uv_loop_t *loop, struct controller *controller, struct task_thread *thread,
                struct saver_listener listener, struct saver **out, struct error *err);
/* These two are a session type's `pin` and `save`. */
void saver_pin(struct saver *saver, struct capture *capture);
void saver_save(struct capture *capture, const struct rundown_choice *methods_of);
/* Once every capture is done. Accepts NULL. */
void saver_close(struct saver *saver);
