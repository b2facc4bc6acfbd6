/* alignment.h: how the clocks of several hosts differ, and which call on one is which request on another.
 *
 * A request lies within its call, so each pair that might be one allows only a narrow range of offsets. The offset is
 * the one that most pairs allow, with a pair counting for more the less likely it is to fit by chance. */
#pragma once
#include "snapshot/hosts.h"

/* Reads each host's input once, and gives the hosts their alignment. */
bool alignment_find(struct hosts *hosts, struct error *err);
