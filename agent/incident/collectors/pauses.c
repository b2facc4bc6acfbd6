/* Which causes were paused during the snapshot's history, as warnings. */
#include "base/json.h"
#include "base/timestamp.h"
#include "incident/collector.h"

static void note_pauses(struct part *part)
{
    json_t *pauses = budget_pauses(part->host->budget);
    if (json_array_clear(part->notes) != 0 || json_array_extend(part->notes, pauses) != 0)
        error_no_memory(&part->failure);
    json_decref(pauses);
}

static void begin(struct part *part, const struct firing *firing)
{
    (void)firing;
    if (!part->draft->crash)
        note_pauses(part);
}

static void finish(struct part *part)
{
    note_pauses(part);
    part->done(part);
}

static void write_warnings(struct part *part)
{
    size_t index;
    const json_t *pause;
    json_array_foreach (part->notes, index, pause) {
        int64_t end;
        bool has_ended = timestamp_parse(json_text_of(pause, "to"), &end, NULL);
        if ((!has_ended || end > part->draft->coverage[SESSION_USER].first) &&
            !string_list_add(&part->draft->warnings, json_text_of(pause, "text")))
            error_no_memory(&part->failure);
    }
}

const struct collector pauses_collector = {
    .name = "pauses",
    .sensitivity = SENSITIVITY_EVENTS,
    .file_globs = (const char *const[]){NULL},
    .begin = begin,
    .finish = finish,
    .write = write_warnings,
};
