/* log_files.h: from a ring's chunks to one user-NAME-PID.nettrace for each .NET process. */
#pragma once
#include "session/feed.h"

bool log_files_write(struct ring_view *view, struct feed_output *output, struct error *err);
