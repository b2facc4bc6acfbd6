/* container_log.h: what a container wrote, from its log file: Docker's json-file, or the CRI format of Kubernetes and
 * Podman. */
#pragma once
#include "base/buffer.h"

/* Appends standard error, and with `both_streams` standard output too. Lines of another form are passed over. */
void container_log_decode(const char *log, size_t size, bool both_streams, struct buffer *text);
