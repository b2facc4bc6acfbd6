/* channel.h: the private endpoint on which an agent takes commands: a Unix socket in its folder, or a named pipe. */
#pragma once
#include "base/error.h"
#include <uv.h>

/* Binds `server`, which is initialised, for the folder's owner alone; the caller then listens.
 * The caller holds the folder's lock, so a leftover endpoint is replaced. */
bool channel_bind(uv_pipe_t *server, const char *folder, struct error *err);
extern const char channel_file_name[]; /* What it leaves in the folder. */
/* Connects, blocking, and opens the initialised `client` on it. CAUSE_NO_AGENT when nothing listens. */
bool channel_connect(uv_pipe_t *client, const char *folder, struct error *err);
