/* job_share.h: how much of the machine's CPU time a process's jobs allow it. Windows gives no way from a process to its
 * jobs, so those that can be reached are asked instead: the agent's own, and all with a machine-wide name. */
#pragma once
#include "os/windows/win32.h"

/* From 0 to 1. The handle needs PROCESS_QUERY_LIMITED_INFORMATION. Any thread may call it; it blocks. */
double job_share(HANDLE process);
