#include "report/sensitive.h"
#include "analysis/field_text.h"
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "event/own.h"
#include "snapshot/store.h"
#include <stdio.h>

#define EXAMPLE_CAPACITY 72
#define REMEMBERED_NAMES 4096
#define WITHHELD "(not shown)"

enum data_kind {
    DATA_SECRETS,
    DATA_WRITTEN,
    DATA_COMMANDS,
    DATA_URLS,
    DATA_EXCEPTIONS,
    DATA_QUERIES,
    DATA_USERS,
    DATA_ADDRESSES,
    DATA_LOG_LINES,
    DATA_PATHS,
    DATA_OTHER_TEXT,
    DATA_STACKS,
    DATA_RAW,
    DATA_ATTACHMENTS,
    DATA_OUTPUT,
    DATA_SETTINGS,
    DATA_AGENT_LOG,
    DATA_HOST,
    DATA_KIND_COUNT
};

#define GLOBS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A value is of the first kind that its field's name matches, and of an earlier one that its text matches. */
static const struct {
    const char *title;
    const char *const *names, *const *values;
} kinds[DATA_KIND_COUNT] = {
    [DATA_SECRETS] = {"what may be passwords or keys", GLOBS("*password*", "*secret*", "*apikey*", "*api_key*"),
                      GLOBS("*password=*", "*pwd=*", "*token=*", "*secret=*", "*key=*", "bearer *")},
    [DATA_WRITTEN] = {"the first bytes that programs wrote to files and sockets", GLOBS("__buf_val", "__u_msg_ptr_val"),
                      NULL},
    [DATA_COMMANDS] = {"command lines", GLOBS("*commandline", "*command_line", "cmdline", "command", "argv", "args"),
                       NULL},
    [DATA_URLS] = {"URLs", GLOBS("*url", "*uri", "pathAndQuery", "Request.Path"), GLOBS("*://*")},
    [DATA_EXCEPTIONS] = {"exception text", GLOBS("*exception*", "*stacktrace"), NULL},
    [DATA_QUERIES] = {"database queries", GLOBS("sql", "commandText"), GLOBS("select * from *", "insert into *")},
    [DATA_USERS] = {"user names and mail addresses", GLOBS("user", "*username", "*sid", "*email*"), GLOBS("?*@?*.?*")},
    [DATA_ADDRESSES] = {"network addresses", GLOBS("?addr", "?addr_v6", "host", "*endpoint", "ip", "*ipaddress"), NULL},
    [DATA_LOG_LINES] = {"log lines, marks and notes", GLOBS("line", "text", "*message"), NULL},
    [DATA_PATHS] = {"file paths", GLOBS("*filename", "*path", "file", "keyname"), GLOBS("?:\\*", "\\\\*", "/*/*")},
    [DATA_OTHER_TEXT] = {"other text that applications logged", NULL, NULL},
    [DATA_STACKS] = {"stacks with method names", NULL, NULL},
    [DATA_RAW] = {"undecoded payloads, which may hold anything", NULL, NULL},
    [DATA_ATTACHMENTS] = {"attachments", NULL, NULL},
    [DATA_OUTPUT] = {"what programs wrote to standard error", NULL, NULL},
    [DATA_SETTINGS] = {"settings and scripts, with any hook's command", NULL, NULL},
    [DATA_AGENT_LOG] = {"the agent's log", NULL, NULL},
    [DATA_HOST] = {"the machine's name", NULL, NULL},
};

struct survey {
    struct {
        uint64_t count;
        char where[2 * EXAMPLE_CAPACITY], example[EXAMPLE_CAPACITY];
    } found[DATA_KIND_COUNT];
    json_t *kind_of_name; /* Field names repeat, and globs are slow. */
    const struct event *event;
    struct buffer scratch;
};

static void note(struct survey *survey, enum data_kind kind, const char *where, const char *example, size_t size)
{
    if (survey->found[kind].count++ > 0)
        return;
    char *place = survey->found[kind].where, part[2 * EXAMPLE_CAPACITY];
    if (survey->event) {
        text_extend(place, sizeof survey->found->where, survey->event->schema->provider);
        text_extend(place, sizeof survey->found->where, "/");
        text_extend(place, sizeof survey->found->where, survey->event->schema->name);
        text_extend(place, sizeof survey->found->where, *where ? " " : "");
    }
    text_extend(place, sizeof survey->found->where, where);
    snprintf(part, sizeof part, "%.*s", (int)LESSER(size, sizeof part - 1), example);
    text_extend(survey->found[kind].example, EXAMPLE_CAPACITY, part);
}

static bool matches_any(const char *const *globs, const char *text, size_t size)
{
    for (; globs && *globs; globs++)
        if (glob_match_part(*globs, text, size))
            return true;
    return false;
}

static enum data_kind kind_by_name(struct survey *survey, const char *name)
{
    const json_t *known = json_object_get(survey->kind_of_name, name);
    if (known)
        return (enum data_kind)json_integer_value(known);
    enum data_kind kind = 0;
    while (kind < DATA_OTHER_TEXT && !matches_any(kinds[kind].names, name, strlen(name)))
        kind++;
    if (json_object_size(survey->kind_of_name) < REMEMBERED_NAMES)
        json_object_set_new(survey->kind_of_name, name, json_integer(kind));
    return kind;
}

static bool has_punctuation(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (text[i] && strchr("=/\\@ ", text[i]))
            return true;
    return false;
}

static void survey_text(struct survey *survey, const char *name, const char *text, size_t size)
{
    enum data_kind kind = kind_by_name(survey, name);
    /* A request's path and a file's go by the same name; the kernel's are files. */
    if (kind == DATA_PATHS && text_same(name, "path") && survey->event->session == SESSION_USER && *text == '/' &&
        !text_same(survey->event->schema->provider, OWN_PROVIDER))
        kind = DATA_URLS;
    bool may_match = has_punctuation(text, size);
    enum data_kind by_value = may_match ? DATA_SECRETS + 1 : DATA_OTHER_TEXT;
    while (by_value < DATA_OTHER_TEXT && !matches_any(kinds[by_value].values, text, size))
        by_value++;
    if (kind == DATA_SECRETS || (may_match && matches_any(kinds[DATA_SECRETS].values, text, size))) {
        text = WITHHELD;
        size = strlen(WITHHELD);
        note(survey, DATA_SECRETS, name, text, size);
    }
    if (by_value < kind)
        note(survey, by_value, name, text, size);
    bool is_telling =
        kind != DATA_OTHER_TEXT || (by_value == DATA_OTHER_TEXT && survey->event->session == SESSION_USER);
    if (kind != DATA_SECRETS && is_telling)
        note(survey, kind, name, text, size);
}

/* .NET hands on dictionaries as lists of {Key, Value}; such a value goes by its key. */
static void survey_items(struct survey *survey, struct value_walk walk, const char *outer_name)
{
    char key[EXAMPLE_CAPACITY] = "";
    const char *name;
    struct value value;
    while (value_next(&walk, &name, &survey->scratch, &value)) {
        name = !name ? outer_name : *key && strcmp(name, "Value") == 0 ? key : name;
        if (value.kind == VALUE_LIST || value.kind == VALUE_MAP)
            survey_items(survey, value.items, name);
        else if (value.kind != VALUE_TEXT || value.is_hex || value.text.size == 0)
            continue;
        else if (strcmp(name, "Key") == 0)
            snprintf(key, sizeof key, "%.*s", (int)LESSER(value.text.size, sizeof key - 1), value.text.data);
        else
            survey_text(survey, name, value.text.data, value.text.size);
    }
}

static bool survey_events(struct survey *survey, struct input *input, struct error *err)
{
    enum read_result result;
    while ((result = input_next(input, &survey->event, err)) == READ_EVENT) {
        if (survey->event->schema->is_raw && survey->event->payload_size > 0)
            note(survey, DATA_RAW, "", "", 0);
        if (survey->event->frame_count > 0)
            note(survey, DATA_STACKS, "", "", 0);
        survey_items(survey, event_fields(survey->event), "");
    }
    survey->event = NULL;
    return result == READ_END;
}

static json_t *survey_files(struct survey *survey, const struct pack *pack)
{
    json_t *files = json_array();
    for (const struct pack_entry *entry = pack->entries; entry < pack->entries + pack->count; entry++) {
        if (text_starts_with(entry->name, SNAPSHOT_ATTACHMENTS "/"))
            note(survey, DATA_ATTACHMENTS, entry->name, "", 0);
        else if (text_starts_with(entry->name, SNAPSHOT_OUTPUT "/"))
            note(survey, DATA_OUTPUT, entry->name, "", 0);
        else if (text_starts_with(entry->name, SNAPSHOT_SCRIPTS "/") || strcmp(entry->name, SNAPSHOT_SETTINGS) == 0)
            note(survey, DATA_SETTINGS, entry->name, "", 0);
        else if (text_starts_with(entry->name, PACK_AGENT_LOG))
            note(survey, DATA_AGENT_LOG, entry->name, "", 0);
        json_array_append_new(files, json_pack("{so sI}", "name", json_repaired_string(entry->name), "bytes",
                                               (json_int_t)entry->source->size));
    }
    return files;
}

static json_t *describe_found(const struct survey *survey)
{
    json_t *list = json_array();
    for (enum data_kind kind = 0; kind < DATA_KIND_COUNT; kind++)
        if (survey->found[kind].count > 0)
            json_array_append_new(list, json_pack("{ss sI so so}", "kind", kinds[kind].title, "count",
                                                  (json_int_t)survey->found[kind].count, "where",
                                                  json_repaired_string(survey->found[kind].where), "example",
                                                  json_repaired_string(survey->found[kind].example)));
    return list;
}

json_t *sensitive_survey(struct input *input, const struct pack *pack, struct error *err)
{
    struct survey survey = {.kind_of_name = json_object()};
    json_t *document = NULL;
    if (survey_events(&survey, input, err)) {
        const char *host = json_text_of(input_manifest(input), "host");
        if (*host)
            note(&survey, DATA_HOST, SNAPSHOT_MANIFEST, host, strlen(host));
        json_t *files = survey_files(&survey, pack);
        if (!(document = json_pack("{so so}", "files", files, "sensitive", describe_found(&survey))))
            error_no_memory(err);
    }
    json_decref(survey.kind_of_name);
    buffer_free(&survey.scratch);
    return document;
}
