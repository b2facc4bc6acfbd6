/* system_calls.h: <sys/syscall.h>, with the calls that are newer than the oldest headers that flightrec compiles
 * against. These have one number on every processor. A kernel without them answers ENOSYS. */
#pragma once
#include <sys/syscall.h>

#ifndef SYS_fsopen
#define SYS_fsopen 430
#define SYS_fsconfig 431
#define SYS_fsmount 432
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
