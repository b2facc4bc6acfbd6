/* samples_log.h: cpu.samples, from a ring's chunks. */
#pragma once
#include "session/feed.h"

#define SAMPLES_BOOT_KEY "perf.boot" /* Kept: the boot that the kernel's addresses belong to. */

bool samples_log_write(struct ring_view *view, struct feed_output *output, struct error *err);
