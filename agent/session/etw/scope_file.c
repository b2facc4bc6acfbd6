#include "session/etw/scope_file.h"

#include "base/unicode.h"
#include "format/etl/scope.h"
#include "os/file.h"
#include "session/command.h"

#include <inttypes.h>
#include <stdlib.h>

void scope_file_compose(const struct session_host *host, const struct etw_profile *profile, struct buffer *text)
{
    if (!profile->is_scoped)
        return;
    buffer_append_text(text, ETL_SCOPE_HEADER);
    const struct string_list *names = &host->plan.settings->agent.targets;
    for (size_t i = 0; i < names->count; i++) {
        buffer_append_text(text, ETL_SCOPE_NAME);
        utf8_append_printable(text, names->items[i], strlen(names->items[i]));
        buffer_append_u8(text, '\n');
    }
    for (size_t i = 0; i < host->plan.pid_count; i++)
        buffer_printf(text, ETL_SCOPE_FAMILY "%" PRIu32 "\n", host->plan.pids[i]);
    if (host->command)
        buffer_printf(text, ETL_SCOPE_FAMILY "%" PRIu32 "\n", command_pid(host->command));
    for (size_t i = 0; i < profile->provider_count; i++)
        if (!profile->providers[i].is_scoped)
            buffer_printf(text, ETL_SCOPE_PROVIDER "%s\n", guid_text(&profile->providers[i].identity.guid).text);
}

bool scope_file_store(const char *ring_folder, const struct buffer *text, struct error *err)
{
    char *path = path_join(ring_folder, ETL_SCOPE_FILE);
    bool stored = !path || text->failed ? error_no_memory(err)
                  : text->size          ? file_replace_whole(path, text->data, text->size, err)
                                        : path_remove(path, err);
    free(path);
    return stored;
}

bool scope_file_save(const char *ring_folder, const struct process_choice *targets, const char *snapshot,
                     struct error *err)
{
    char *from = path_join(ring_folder, ETL_SCOPE_FILE), *to = path_join(snapshot, ETL_SCOPE_FILE);
    struct buffer text = {0};
    bool saved = (from && to) || error_no_memory(err);
    if (saved && path_exists(from) && (saved = file_read_whole(from, MEGABYTE, &text, err))) {
        for (size_t i = 0; i < targets->count; i++)
            buffer_printf(&text, ETL_SCOPE_PID "%" PRIu32 "\n", targets->pids[i]);
        saved = text.failed ? error_no_memory(err) : file_write_whole(to, text.data, text.size, err);
    }
    buffer_free(&text);
    free(from);
    free(to);
    return saved;
}
