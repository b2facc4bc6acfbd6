/* dotnet.log: what is written through ILogger. */
#include "builtin/deriver.h"

#include "base/array.h"
#include "base/json.h"
#include "base/text.h"

/* With this category on at any level, ASP.NET Core makes an Activity for each request. It logs little else, so it
 * is kept at level 6, which is none. */
#define HOSTING_CATEGORY "Microsoft.AspNetCore.Hosting.Diagnostics"
/* A provider that is created while a session is on splits its filters at spaces, and not at ; and :. It then throws in
 * the application if one word has two stars, so each filter ends with a space. This first one means nothing otherwise.
 * Read in that way, it keeps the application's own levels and lets the host's "Application started" through. The
 * session takes the first event as its cue to give the filters again. */
#define FIRST_FILTERS "UseAppFilters Microsoft.Hosting.Lifetime ;" HOSTING_CATEGORY ":6 "
#define FILTERS_KEY "FilterSpecs="
#define CATEGORY_CAPACITY 256
#define EVENT_LEVEL_WARNING 3

static const char *const levels[] = {"trace", "debug", "information", "warning", "error", "critical"};
enum { LEVEL_WARNING = 3, LEVEL_NONE = COUNT_OF(levels) };

static void add_exception(struct deriver *deriver, const struct event *event)
{
    struct value value;
    bool has_text = event_field(event, "ExceptionJson", &deriver->scratch, &value) && value.kind == VALUE_TEXT;
    json_t *exception = has_text ? json_loadb(value.text.data, value.text.size, 0, NULL) : NULL;
    const char *type = json_text_of(exception, "TypeName");
    buffer_clear(&deriver->scratch);
    if (*type)
        buffer_printf(&deriver->scratch, "%s: %s", type, json_text_of(exception, "Message"));
    builder_text(&deriver->builder, "exception", buffer_text(&deriver->scratch));
    json_decref(exception);
}

static void handle_message(struct deriver *deriver, const struct event *event)
{
    double level = derive_read_number(deriver, event, "Level", -1);
    if (!(level >= 0 && level < LEVEL_NONE))
        return;
    builder_text(derive_begin(deriver), "level", levels[(size_t)level]);
    derive_copy(deriver, "category", event, "LoggerName");
    derive_copy(deriver, "message", event, "FormattedMessage");
    add_exception(deriver, event);
    derive_event(deriver, event);
}

static bool covers(const char *prefix, const char *category)
{
    return strlen(category) >= strlen(prefix) && glob_match_part(prefix, category, strlen(prefix));
}

/* Reads the next "PREFIX*:LEVEL ", as add_filter writes them. The user's own, in other forms, are left as they are. */
static bool next_filter(const char **at, char prefix[CATEGORY_CAPACITY], int *level)
{
    while (**at && **at != '"') {
        const char *filter = *at;
        size_t size = strcspn(filter, ";\"");
        *at += size + (filter[size] == ';');
        if (size >= 4 && size < CATEGORY_CAPACITY && strncmp(filter + size - 4, "*:", 2) == 0 &&
            filter[size - 1] == ' ') {
            text_put(prefix, size - 3, filter);
            *level = filter[size - 2] - '0';
            return true;
        }
    }
    return false;
}

static const char *filters_so_far(const struct needs *needs)
{
    const struct provider_need *provider = provider_need_named(needs, LOGGING_PROVIDER);
    const char *at = provider && provider->arguments ? strstr(provider->arguments, FILTERS_KEY) : NULL;
    return at ? at + strlen(FILTERS_KEY) + (at[strlen(FILTERS_KEY)] == '"') : "";
}

/* A logger obeys only the longest filter that fits it, and the last of those. So that every asker gets what it needs,
 * a filter is never stricter than one for a shorter prefix. */
static bool add_filter(struct needs *needs, const char *prefix, int level, bool tapped, struct error *err)
{
    struct buffer spec = {0};
    buffer_printf(&spec, LOGGING_PROVIDER ":0x8:4:" FILTERS_KEY "\"" FIRST_FILTERS "\"");
    char other[CATEGORY_CAPACITY];
    int other_level;
    for (const char *at = filters_so_far(needs); next_filter(&at, other, &other_level);) {
        if (covers(other, prefix))
            level = LESSER(level, other_level);
        else if (covers(prefix, other) && other_level > level)
            buffer_printf(&spec, ";" FILTERS_KEY "\"%s*:%d \"", other, level);
    }
    buffer_printf(&spec, ";" FILTERS_KEY "\"%s*:%d \"", prefix, level);
    bool ok = spec.failed ? error_no_memory(err) : needs_add_provider(needs, buffer_text(&spec), tapped, err);
    buffer_free(&spec);
    return ok;
}

bool logs_record(struct needs *needs, struct error *err)
{
    /* With no filter the provider's level decides for every category, and any filter would override it. */
    const struct provider_need *asked = provider_need_named(needs, LOGGING_PROVIDER);
    if (asked && asked->level >= EVENT_LEVEL_WARNING && !*filters_so_far(needs))
        return needs_add_provider(needs, LOGGING_PROVIDER ":0x8:1", false, err);
    return add_filter(needs, "", LEVEL_WARNING, false, err);
}

/* What the match allows a field to be; NULL when it does not say. */
static const json_t *tests_of(const json_t *match, const char *field)
{
    size_t index;
    const json_t *condition;
    json_array_foreach (match, index, condition) {
        if (strcmp(json_text_of(condition, "name"), field) == 0 && json_array_size(json_object_get(condition, "any")))
            return json_object_get(condition, "any");
    }
    return NULL;
}

/* LEVEL_NONE when the tests allow none. */
static int lowest_level(const json_t *tests)
{
    int level = tests ? 0 : LEVEL_WARNING;
    for (; tests && level < LEVEL_NONE; level++) {
        size_t index;
        const json_t *test;
        json_array_foreach (tests, index, test) {
            if (json_is_string(test) && glob_match(json_string_value(test), levels[level]))
                return level;
        }
    }
    return level;
}

static bool add_match_needs(const json_t *match, struct needs *needs, struct error *err)
{
    int level = lowest_level(tests_of(match, "level"));
    if (level == LEVEL_NONE)
        return error_set(err, CAUSE_USAGE, "a log's level is trace, debug, information, warning, error or critical");
    const json_t *categories = tests_of(match, "category");
    for (size_t i = 0; i < GREATER(json_array_size(categories), 1); i++) {
        const char *glob = json_string_value(json_array_get(categories, i));
        char prefix[CATEGORY_CAPACITY - sizeof "*:0 "];
        text_put(prefix, sizeof prefix, glob ? glob : "");
        prefix[strcspn(prefix, "*?:;,=\" ")] = '\0';
        if (covers(HOSTING_CATEGORY, prefix))
            return error_set(err, CAUSE_USAGE,
                             "turning on the category " HOSTING_CATEGORY " would change the headers "
                             "that the application sends; use span(\"http.request\")");
        if (!add_filter(needs, prefix, level, true, err))
            return false;
    }
    return true;
}

static bool add_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < GREATER(json_array_size(spec->matches), 1); i++)
        ok = add_match_needs(json_array_get(spec->matches, i), needs, err);
    return ok;
}

static const struct input inputs[] = {{LOGGING_PROVIDER, "MessageJson", INTEREST_TARGETS, handle_message}, {0}};

const struct builtin log_builtins[] = {
    {
        .kind = SOURCE_ON,
        .name = "dotnet.log",
        .info = {.is_per_process = true,
                 .sessions = SESSION_BIT(SESSION_USER),
                 .noun = "ILogger messages",
                 .fields = FIELD_NAMES("level", "category", "message", "exception")},
        .inputs = inputs,
        .add_needs = add_needs,
    },
    {0},
};
