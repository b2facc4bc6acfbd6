#include "recorder/folder_lock.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "os/platform.h"
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

#define LOCK_NAME "agent.lock"
#define HOLDER_SIZE 80

static bool name_holder(struct file *lock, const char *folder, struct error *err)
{
    char holder[HOLDER_SIZE + 1] = {0};
    size_t size;
    file_read_at(lock, 0, holder, HOLDER_SIZE, &size, NULL);
    holder[strcspn(holder, "\n")] = 0;
    return error_set(
        err, CAUSE_EXISTS,
        "an agent is already running in %s (%s); end it with `flightrec stop`, or choose another folder with --dir",
        folder, holder[0] ? holder : "it is just starting");
}

/* The text only serves a message, so a full disk must not make this fail. */
static void sign(struct file *lock)
{
    char holder[HOLDER_SIZE];
    int size = snprintf(holder, sizeof holder, "pid %ld, since %.19sZ\n", (long)uv_os_getpid(),
                        timestamp_text(clock_wall()).text);
    file_write_at(lock, 0, holder, (size_t)size, NULL);
}

bool folder_lock(const struct settings *settings, struct file *lock, struct error *err)
{
    *lock = (struct file){0};
    if (!folder_make_private(settings->agent.dir, err) || !folder_make_private(settings->agent.ring_dir, err))
        return false;
    char *path = path_join(settings->agent.dir, LOCK_NAME);
    bool ok = path ? file_open(path, FILE_MODE_UPDATE, lock, err) : error_no_memory(err);
    free(path);
    if (!ok)
        return false;
    if (file_lock(lock, err)) {
        sign(lock);
        return true;
    }
    if (err->cause == CAUSE_EXISTS)
        name_holder(lock, settings->agent.dir, err);
    file_close(lock);
    return false;
}
