#include "session/etw/ring_folder.h"

#include "os/file.h"
#include <stdio.h>
#include <stdlib.h>

#define FORMAT 1
#define FORMAT_TEXT "1\n"
#define FORMAT_FILE "format"

char *ring_folder_path(const struct session_plan *plan)
{
    const struct settings *settings = plan->settings;
    const char *parent = settings->agent.ring_dir ? settings->agent.ring_dir : settings->agent.dir;
    char name[sizeof plan->name + 16];
    snprintf(name, sizeof name, "%s%s", plan->name, session_plan_aside_name(plan));
    return path_join(parent, name);
}

bool ring_folder_check_format(const char *folder, struct error *err)
{
    char *path = path_join(folder, FORMAT_FILE);
    if (!path)
        return error_no_memory(err);
    struct buffer text = {0};
    file_read_whole(path, KILOBYTE, &text, NULL);
    long format = strtol(buffer_text(&text), NULL, 10);
    buffer_free(&text);
    free(path);
    return format <= FORMAT ||
           error_set(err, CAUSE_TOO_NEW,
                     "%s was written by a newer flightrec (format %ld); run that release, or move the folder away",
                     folder, format);
}

bool ring_folder_create(const char *folder, struct error *err)
{
    char *path = path_join(folder, FORMAT_FILE);
    bool created = path ? folder_create(folder, err) && file_write_whole(path, FORMAT_TEXT, strlen(FORMAT_TEXT), err)
                        : error_no_memory(err);
    free(path);
    return created;
}

static void remove_entry(const char *folder, const char *name)
{
    char *path = path_join(folder, name);
    if (path)
        path_remove(path, NULL);
    free(path);
}

void ring_folder_remove(const char *folder)
{
    struct string_list names = {0};
    remove_entry(folder, FORMAT_FILE);
    folder_list(folder, &names, NULL);
    for (size_t i = 0; i < names.count; i++)
        remove_entry(folder, names.items[i]);
    string_list_free(&names);
    path_remove(folder, NULL);
}

bool ring_folder_is_in_use(const char *folder)
{
    char *path = path_join(folder, FORMAT_FILE);
    bool is_in_use = !path || path_exists(path);
    free(path);
    return is_in_use;
}
