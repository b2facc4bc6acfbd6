/* rundown.h: short sessions of their own, for state that is too large or too uncertain to ask into a ring.
 * Each call blocks, writes one file, and turns what goes wrong into a warning. */
#pragma once
#include "session/etw/profile.h"

struct process_choice {
    bool is_everyone;
    size_t count;
    uint32_t pids[PROVIDER_MAX_HOSTS];
};

/* The kernel's processes, threads and images. It needs a free system logger. */
bool rundown_take_kernel(const struct etw_profile *profile, const char *path, struct string_list *warnings);
/* The names of the files that are open, which disk events give only by a key. */
bool rundown_take_files(const struct etw_profile *profile, const char *path, struct string_list *warnings);
/* .NET's modules and methods, which name the frames of call stacks. *asked gets the processes that were asked.
 * False, with no file, when there are none. */
bool rundown_take_methods(const struct etw_profile *profile, const struct process_choice *choice, const char *path,
                          struct provider_hosts *asked, struct string_list *warnings);
