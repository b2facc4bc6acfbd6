/* process_path.h: opening a path as another process would, so that a link in a container cannot lead out to the host.
 */
#pragma once
#include <stdint.h>

/* Returns an O_PATH descriptor, or -1 with errno. A link at the path's end is not followed. It blocks. */
int process_path_open(uint32_t pid, const char *path);
