#include "incident/collector.h"
#include "base/text.h"
#include "os/file.h"
#include <stdlib.h>

static char *free_path(const char *parent, const char *name, const char *ending)
{
    char safe[100];
    text_put(safe, sizeof safe, name);
    for (char *at = safe; *at; at++)
        if (!strchr("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-.", *at) ||
            (at == safe && *at == '.'))
            *at = '_';
    char *path = text_format("%s/%s%s", parent, safe, ending);
    for (int copy = 2; path && path_exists(path); copy++) {
        free(path);
        path = text_format("%s/%d-%s%s", parent, copy, safe, ending);
    }
    return path;
}

char *part_new_path(const struct part *part, const char *subfolder, const char *name, const char *ending,
                    struct error *err)
{
    char *parent = path_join(part->draft->folder, subfolder);
    char *path = parent ? free_path(parent, name, ending) : NULL;
    if (!(path ? folder_create(parent, err) : error_no_memory(err))) {
        free(path);
        path = NULL;
    }
    free(parent);
    return path;
}

bool part_write_file(const struct part *part, const char *subfolder, const char *name, const char *ending,
                     const void *data, size_t size, struct error *err)
{
    char *path = part_new_path(part, subfolder, name, ending, err);
    bool written = path && file_write_whole(path, data, size, err);
    if (path && !written)
        path_remove(path, NULL);
    free(path);
    return written;
}

void part_report(struct part *part, const struct string_list *warnings)
{
    string_list_merge(&part->draft->warnings, warnings);
    if (warnings->count)
        error_set(&part->failure, CAUSE_FAILED, "%s", warnings->items[0]);
}

bool part_each_process(struct part *part, const struct firing *firing, part_visitor *visit, struct error *err)
{
    const struct targets *targets = part->host->session_host->targets;
    const struct subject *subject = &firing->subject;
    if (subject->pid && targets_include(targets, subject->pid, subject->name)) {
        const struct process_info *process = targets_find(targets, subject->pid);
        if (process)
            visit(part, firing, process);
        return process || error_set(err, CAUSE_MISSING, "its process has ended");
    }
    if (targets_are_everyone(targets))
        return error_set(err, CAUSE_MISSING, "it names no process, and the agent has no --target, --pid or COMMAND");
    size_t position = 0, count = 0;
    for (const struct process_info *each; (each = targets_next(targets, &position)); count++)
        visit(part, firing, each);
    return count || error_set(err, CAUSE_MISSING, "no target is running");
}
