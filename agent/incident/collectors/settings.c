/* The settings and scripts that were in force at the first firing. */
#include "base/json.h"
#include "base/unicode.h"
#include "incident/collector.h"
#include "os/file.h"
#include <stdlib.h>

static json_t *settings_text(const struct collector_host *host)
{
    struct buffer text = {0};
    settings_append_ini(host->settings, &text);
    const struct string_list *params = script_set_params(host->scripts);
    for (size_t i = 0; i < params->count; i++) {
        buffer_append_text(&text, i ? "; --set " : "\n; The scripts' params were given as:\n; --set ");
        utf8_append_printable(&text, params->items[i], strlen(params->items[i]));
        buffer_append_text(&text, "\n");
    }
    json_t *string = text.failed ? NULL : json_repaired_string(buffer_text(&text));
    buffer_free(&text);
    return string;
}

static void begin(struct part *part, const struct firing *firing)
{
    (void)firing;
    if (json_array_size(part->notes))
        return;
    json_t *scripts = json_object();
    size_t position = 0;
    bool ok = true;
    for (const struct script *script; (script = script_set_next(part->host->scripts, &position));) {
        const struct script_source *source = script_source_of(script);
        ok &= json_object_set_new(scripts, source->stem, json_repaired_string(source->text)) == 0;
    }
    json_t *note = json_pack("{so so}", "settings", settings_text(part->host), "scripts", scripts);
    if (json_array_append_new(part->notes, note) != 0 || !ok)
        error_no_memory(&part->failure);
}

static void write_files(struct part *part)
{
    const json_t *note = json_array_get(part->notes, 0);
    const char *settings = json_text_of(note, "settings"), *stem;
    struct error *err = &part->draft->error;
    char *path = path_join(part->draft->folder, SNAPSHOT_SETTINGS);
    bool ok = path ? file_write_whole(path, settings, strlen(settings), err) : error_no_memory(err);
    free(path);
    json_t *text;
    json_object_foreach (json_object_get(note, "scripts"), stem, text)
        if (ok && json_is_string(text))
            ok = part_write_file(part, SNAPSHOT_SCRIPTS, stem, ".lua", json_string_value(text),
                                 json_string_length(text), err);
}

const struct collector settings_collector = {
    .name = "settings",
    .sensitivity = SENSITIVITY_SETTINGS,
    .file_globs = (const char *const[]){SNAPSHOT_SETTINGS, SNAPSHOT_SCRIPTS "/*", NULL},
    .begin = begin,
    .write = write_files,
};
