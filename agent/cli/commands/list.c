#include "base/array.h"
#include "base/log.h"
#include "cli/output.h"
#include "cli/subcommand.h"
#include "os/file.h"
#include "snapshot/contents.h"
#include "snapshot/store.h"
#include <stdio.h>
#include <stdlib.h>

static json_t *describe(const char *id, const char *path)
{
    struct error err;
    json_t *manifest = snapshot_read_manifest(path, &err);
    json_t *entry = json_pack("{so so sI}", "id", json_repaired_string(id), "path", json_repaired_string(path), "bytes",
                              (json_int_t)contents_size(path));
    const json_t *firings = json_object_get(manifest, "firings"), *first = json_array_get(firings, 0);
    json_t *rest = manifest ? json_pack("{ss ss ss ss sI sI}", "kind", json_text_of(manifest, "kind"), "time",
                                        json_text_of(first, "time"), "rule", json_text_of(first, "rule"), "reason",
                                        json_text_of(first, "reason"), "firings", (json_int_t)json_array_size(firings),
                                        "warnings", (json_int_t)json_array_size(json_object_get(manifest, "warnings")))
                            : json_pack("{ss so}", "kind", "unreadable", "reason", json_repaired_string(err.message));
    json_decref(manifest);
    if (json_object_update_new(entry, rest) == 0)
        return entry;
    json_decref(entry);
    return NULL;
}

static bool describe_all(const char *folder, const struct string_list *ids, json_t *entries, struct error *err)
{
    for (size_t i = 0; i < ids->count; i++) {
        char *path = path_join(folder, ids->items[i]);
        int failed = json_array_append_new(entries, path ? describe(ids->items[i], path) : NULL);
        free(path);
        if (failed)
            return error_no_memory(err);
    }
    return true;
}

static void print_table(const json_t *entries, const struct settings *settings)
{
    int width = 2;
    uint64_t total = 0;
    size_t index;
    const json_t *entry;
    json_array_foreach (entries, index, entry)
        width = GREATER(width, (int)strlen(json_text_of(entry, "id")));
    output_line("%-*s  %-10s %8s  %s", width, "ID", "KIND", "SIZE", "REASON");
    json_array_foreach (entries, index, entry) {
        uint64_t bytes = (uint64_t)json_count_of(entry, "bytes");
        char more[48] = "";
        if (json_count_of(entry, "firings") > 1)
            snprintf(more, sizeof more, " (and %lld more)", json_count_of(entry, "firings") - 1);
        output_line("%-*s  %-10s %8s  %s%s", width, json_text_of(entry, "id"), json_text_of(entry, "kind"),
                    size_text(bytes).text, json_text_of(entry, "reason"), more);
        total += bytes;
    }
    log_info("%s in all, in %s", size_text(total).text, settings->agent.dir);
}

static int run(struct invocation *invocation)
{
    const struct settings *settings = &invocation->settings;
    struct error err;
    struct string_list ids = {0};
    char *folder = path_join(settings->agent.dir, SNAPSHOT_FOLDER);
    json_t *entries = json_array();
    bool listed = folder && entries
                      ? snapshot_list(settings->agent.dir, &ids, &err) && describe_all(folder, &ids, entries, &err)
                      : error_no_memory(&err);
    if (listed && invocation->json)
        output_json(entries);
    else if (listed && ids.count)
        print_table(entries, settings);
    else if (listed)
        log_info("there are no snapshots in %s", folder);
    json_decref(entries);
    free(folder);
    string_list_free(&ids);
    return listed ? EXIT_DONE : output_failure(&err);
}

const struct subcommand list_command = {
    .name = "list",
    .section = HELP_READ,
    .summary = "List the snapshots, oldest first",
    .details = "It reads the agent's folder, so no agent need be running.",
    .example = "flightrec list --dir /var/lib/flightrec",
    .takes = TAKES_AGENT | TAKES_JSON,
    .run = run,
};
