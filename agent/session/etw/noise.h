/* noise.h: what fills a ring. The tap sees only what rules read, so a few of the ring's own buffers are looked at. */
#pragma once
#include "event/coverage.h"
#include "session/etw/profile.h"

/* Fills in `out` for a sample of a file that ETW is writing, in which `written` buffers have been written so far.
 * It stays zero when Windows does not share the file. Blocks. */
void noise_sample(const char *path, uint64_t written, const struct etw_profile *profile, struct traffic *out);
