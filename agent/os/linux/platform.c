#include "os/platform.h"
#include "base/array.h"
#include "base/text.h"
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

const enum platform this_platform = PLATFORM_LINUX;
const int platform_no_follow_flag = O_NOFOLLOW;

static void do_nothing(int number)
{
    (void)number;
}

/* Unlike SIG_IGN, a handler is not inherited by a program that this one starts. */
static bool disregard(int number)
{
    struct sigaction given, quiet = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
    return sigaction(number, NULL, &given) == 0 &&
           (given.sa_handler == SIG_IGN || sigaction(number, &quiet, NULL) == 0);
}

bool platform_start(int *argc, char ***argv, struct error *err)
{
    (void)argc;
    (void)argv;
    /* With a standard stream closed, the next file opened would take its place and receive messages. */
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) < 0)
            return error_from_errno(err, errno, "opening /dev/null for a closed standard stream");
    if (!disregard(SIGPIPE) || !disregard(SIGXFSZ))
        return error_from_errno(err, errno, "turning signals for failed writes into errors");
    return true;
}

/* By itself glibc gives back only the end of an arena, which one small block can hold in place. */
void platform_trim_heap(void)
{
    (void)malloc_trim(0); /* The result says only whether there was any. */
}

bool platform_is_privileged(void)
{
    return geteuid() == 0;
}

void platform_report_unheard(const char *message)
{
    (void)message; /* systemd keeps a service's standard error. */
}

bool path_is_separator(char character)
{
    return character == '/';
}

const char *path_for_system(const char *path)
{
    return path;
}

bool path_is_absolute(const char *path)
{
    return path[0] == '/';
}

char *platform_state_folder(struct error *err)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    char *folder;
    if (platform_is_privileged())
        folder = text_copy("/var/lib/flightrec");
    else if (state && path_is_absolute(state))
        folder = path_join(state, "flightrec");
    else if (home && path_is_absolute(home))
        folder = path_join(home, ".local/state/flightrec");
    else
        folder = text_format("/var/tmp/flightrec-%u", (unsigned)geteuid());
    if (!folder)
        error_no_memory(err);
    return folder;
}

/* One with content may be /run or an application's data, which closing would break. What we put there is private. */
static bool is_empty(const char *folder)
{
    struct string_list names = {0};
    bool has_nothing = folder_list(folder, &names, NULL) && !names.count;
    string_list_free(&names);
    return has_nothing;
}

bool folder_make_private(const char *path, struct error *err)
{
    struct stat info;
    if (!folder_create(path, err))
        return error_advise(err, "choose a folder that you can write to");
    if (lstat(path, &info) != 0)
        return error_from_errno(err, errno, "looking at %s", path);
    if (S_ISLNK(info.st_mode) && info.st_uid != geteuid() && info.st_uid != 0)
        return error_set(err, CAUSE_DENIED, "%s is a link that another user owns; choose another folder", path);
    if (stat(path, &info) != 0)
        return error_from_errno(err, errno, "looking at %s", path);
    if (info.st_uid != geteuid())
        return error_set(err, CAUSE_DENIED,
                         "%s belongs to another user (uid %u); run as that user or choose another folder", path,
                         (unsigned)info.st_uid);
    if (info.st_mode & (S_IWGRP | S_IWOTH))
        return error_set(err, CAUSE_DENIED,
                         "others can write to %s; choose a new folder within it, or make it private with `chmod 700`",
                         path);
    if ((info.st_mode & (S_IRWXG | S_IRWXO)) && is_empty(path) && chmod(path, S_IRWXU) != 0)
        return error_from_errno(err, errno, "making %s private", path);
    return true;
}

bool folder_sync(const char *path, struct error *err)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* EINVAL: the file system has nothing to sync for a folder. */
    bool ok =
        (folder >= 0 && (fsync(folder) == 0 || errno == EINVAL)) || error_from_errno(err, errno, "syncing %s", path);
    if (folder >= 0)
        close(folder);
    return ok;
}

bool file_allocate(struct file *file, uint64_t size, struct error *err)
{
    int failure;
    while ((failure = posix_fallocate(file->descriptor, 0, (off_t)size)) == EINTR)
        continue;
    return !failure || error_from_errno(err, failure, "reserving disk space for %s", file->path);
}

bool file_lock(struct file *file, struct error *err)
{
    /* Unlike flock, this kind is not inherited, so a forked child cannot keep a dead agent's lock. */
    struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (fcntl(file->descriptor, F_SETLK, &whole) == 0)
        return true;
    if (errno == EAGAIN || errno == EACCES)
        return error_set(err, CAUSE_EXISTS, "another process has locked %s", file->path);
    return error_from_errno(err, errno, "locking %s", file->path);
}

static _Atomic(const char *) unfinished_path;

static void remove_and_end(int number)
{
    const char *path = unfinished_path;
    if (path)
        unlink(path);
    raise(number);
}

void path_remove_if_interrupted(const char *path)
{
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = remove_and_end, .sa_flags = (int)SA_RESETHAND}, before;
    unfinished_path = path;
    /* One that is ignored, as under nohup, stays so. */
    for (size_t i = 0; path && i < COUNT_OF(endings); i++)
        if (sigaction(endings[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(endings[i], &action, NULL);
}
