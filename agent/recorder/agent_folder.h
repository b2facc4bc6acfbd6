/* agent_folder.h: one agent for each folder, and a watch on the files that it cannot work without. */
#pragma once
#include "config/settings.h"
#include "os/file.h"
#include <uv.h>

/* Makes the agent's folder and ring folder private, and locks the first until `lock` is closed.
 * Fails with CAUSE_EXISTS, naming the agent that holds it, and with CAUSE_TIMEOUT when the disk does not answer. */
bool agent_folder_lock(const struct settings *settings, struct file *lock, struct error *err);
/* Removes the control channel's endpoint, unless the disk does not answer, and then closes the lock. */
void agent_folder_unlock(const struct settings *settings, struct file *lock);

struct folder_watch;

/* Looks every few seconds, off the loop, whether the lock, the endpoint and `paths` are still the same files.
 * `gone` is called at most once. NULL when out of memory. */
struct folder_watch *folder_watch_start(uv_loop_t *loop, const struct settings *settings,
                                        const struct string_list *paths, void (*gone)(void *context, const char *path),
                                        void *context);
void folder_watch_close(struct folder_watch *watch); /* Accepts NULL. The loop must run on to free it. */
