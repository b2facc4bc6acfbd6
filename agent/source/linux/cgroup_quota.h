/* cgroup_quota.h: the CPU quota that a process's control groups set, in versions 1 and 2. */
#pragma once

/* From the texts of /proc/PID/cgroup and /proc/self/mountinfo: the least quota of its group and those above it, in
 * CPUs. INFINITY when there is none. */
double cgroup_quota(const char *membership, const char *mounts);
