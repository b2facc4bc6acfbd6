/* mark, agent.loss and tail(GLOB). */
#include "builtin/deriver.h"

#include "base/text.h"
#include "event/own.h"

static size_t count_separators(const char *path, size_t size)
{
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += path[i] == '/' || path[i] == '\\';
    return count;
}

/* A line's path is spelt as the glob that found it is. In a path, a star stays within one name. */
static void handle_line(struct deriver *deriver, const struct event *event)
{
    struct value path;
    if (!event_field(event, "path", &deriver->scratch, &path) || path.kind != VALUE_TEXT ||
        !glob_match_part(deriver->name, path.text.data, path.text.size) ||
        count_separators(path.text.data, path.text.size) != count_separators(deriver->name, strlen(deriver->name)))
        return;
    builder_value(derive_begin(deriver), "path", &path);
    derive_copy(deriver, "line", event, "line");
    derive_copy(deriver, "cut", event, "cut");
    derive_event(deriver, event);
}

static bool check_tail(const struct source_spec *spec, struct error *err)
{
    if (!spec->name[0])
        return error_set(err, CAUSE_USAGE, "tail needs a file's path or a glob, such as /var/log/app/*.log");
    return !strstr(spec->name, "**") ||
           error_set(err, CAUSE_USAGE, "tail does not know **; write one * for each level of folders");
}

static bool add_tail_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    return string_list_add_once(&needs->tails, spec->name) || error_no_memory(err);
}

static const struct input marks[] = {{OWN_PROVIDER, OWN_MARK, INTEREST_EVERYONE, NULL}, {0}};
static const struct input losses[] = {{OWN_PROVIDER, OWN_LOSS, INTEREST_EVERYONE, NULL}, {0}};
static const struct input lines[] = {{OWN_PROVIDER, OWN_LINE, INTEREST_EVERYONE, handle_line}, {0}};

const struct builtin message_builtins[] = {
    {.kind = SOURCE_ON, .name = "mark", .info = {.noun = "marks", .fields = FIELD_NAMES("text")}, .inputs = marks},
    {
        .kind = SOURCE_ON,
        .name = "agent.loss",
        .info = {.noun = "losses of events", .fields = FIELD_NAMES("session", "where", "count", "from", "to")},
        .inputs = losses,
    },
    {
        .kind = SOURCE_TAIL,
        .name = OWN_LINE,
        .info = {.noun = "log lines", .fields = FIELD_NAMES("path", "line", "cut")},
        .inputs = lines,
        .check = check_tail,
        .add_needs = add_tail_needs,
    },
    {0},
};
