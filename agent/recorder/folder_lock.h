/* folder_lock.h: one agent for each folder. */
#pragma once
#include "config/settings.h"
#include "os/file.h"

/* Makes the agent's folder and ring folder private, and locks the first until `lock` is closed.
 * Fails with CAUSE_EXISTS, naming the agent that holds it. */
bool folder_lock(const struct settings *settings, struct file *lock, struct error *err);
