/* platform.h: the small differences between Linux and Windows that every part meets. */
#pragma once
#include "os/file.h"

enum platform { PLATFORM_LINUX, PLATFORM_WINDOWS };
extern const enum platform this_platform;

/* Call first in main. Makes the arguments UTF-8 and the standard streams byte-exact; a closed pipe becomes an error. */
bool platform_start(int *argc, char ***argv, struct error *err);
bool platform_is_privileged(void); /* Root, or an elevated administrator. */
/* Returns freed memory to the system, from every thread's heap. Call it after a burst of work. */
void platform_trim_heap(void);

/* Puts a failure in the Event Log when there is no standard error to hear it, as for a Windows service. */
void platform_report_unheard(const char *message);

bool path_is_separator(char character);
bool path_is_absolute(const char *path);
/* The spelling to hand to libuv: on Windows a long path needs a prefix. A thread's last two results stay valid. */
const char *path_for_system(const char *path);

/* The default for agent.dir, as a new string. */
char *platform_state_folder(struct error *err);
/* Creates the folder for its owner alone. One that exists is refused if others own it or can write to it;
 * on Linux, one that has content keeps its mode. */
bool folder_make_private(const char *path, struct error *err);
/* Makes the folder's entries survive a power loss. */
bool folder_sync(const char *path, struct error *err);
/* Reserves disk space, so that writes within `size` cannot find the disk full. */
bool file_allocate(struct file *file, uint64_t size, struct error *err);
/* Takes a lock that lasts until the file is closed or the process dies; others can still read the file.
 * CAUSE_EXISTS when another process holds it. */
bool file_lock(struct file *file, struct error *err);
/* Has the file removed if Ctrl-C or a request to end cuts the process short. One path at a time, which the caller keeps
 * until it passes NULL. */
void path_remove_if_interrupted(const char *path);
/* Flags that file_open adds when it writes, so that a planted link is not followed. */
extern const int platform_no_follow_flag;
