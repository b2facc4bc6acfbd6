/* db.query: the commands of EF Core, SqlClient and Npgsql. One that EF Core runs through the others counts once. */
#include "builtin/activity.h"
#include "builtin/bridge.h"
#include "builtin/framework.h"

#include "base/array.h"
#include "base/text.h"

#define EF_LISTENER "Microsoft.EntityFrameworkCore"
#define EF_EVENT(name) EF_LISTENER ".Database.Command.Command" name
#define EF_FILTER(name, properties) BRIDGE_FILTER(EF_LISTENER, EF_EVENT(name), "Key=CommandId" properties)
#define SQL_FILTER(library, name, properties)                                                                          \
    BRIDGE_FILTER("SqlClientDiagnosticListener", library ".Data.SqlClient.WriteCommand" name,                          \
                  "Key=OperationId" properties)
#define AT_START ";Sql=Command.CommandText;Client=Command"
#define AT_FAILURE ";Error=Exception.Message"
#define SQL_FILTERS(library)                                                                                           \
    SQL_FILTER(library, "Before", AT_START) SQL_FILTER(library, "After", "") SQL_FILTER(library, "Error", AT_FAILURE)
#define EF_FILTERS                                                                                                     \
    EF_FILTER("Executing", AT_START) EF_FILTER("Executed", "") EF_FILTER("Canceled", "") EF_FILTER("Error", AT_FAILURE)

#define TEXT_CAPACITY 1024
#define MOST_SEARCHED 1024

struct query {
    struct open_span span;
    struct guid caller; /* The activity that ran it. */
    bool is_ef, is_npgsql, is_plain;
    bool is_repeated; /* EF Core has told of it. */
    char system[16];
    char text[TEXT_CAPACITY];
};

static struct event_builder *begin_fields(struct deriver *deriver, const struct query *query)
{
    struct event_builder *builder = derive_begin(deriver);
    builder_text(builder, "text", query->text);
    builder_text(builder, "system", query->system);
    return builder;
}

static void start_query(struct deriver *deriver, const struct event *event, struct query *query)
{
    size_t left = MOST_SEARCHED;
    for (struct open_span *span = query->span.older; span && left-- && !query->is_repeated; span = span->older) {
        const struct query *outer = (struct query *)span;
        query->is_repeated = outer->is_ef && !query->is_ef && span->pid == event->pid &&
                             strcmp(outer->text, query->text) == 0 && strcmp(outer->system, query->system) == 0 &&
                             (span->tid == event->tid || guid_equal(&outer->caller, &query->caller));
    }
    if (query->is_repeated)
        return;
    begin_fields(deriver, query);
    derive_start(deriver, event, &query->span);
}

static void stop_query(struct deriver *deriver, const struct event *event, struct query *query, const char *error)
{
    if (query->is_repeated) {
        open_spans_end(&deriver->open, &query->span);
        return;
    }
    struct event_builder *builder = begin_fields(deriver, query);
    if (*error)
        builder_text(builder, "error", error);
    derive_stop(deriver, event, &query->span);
}

/* A command's text for people is the name of its type. */
static const char *system_of(const char *command_type)
{
    static const char *const systems[][2] = {{"*Npgsql*", "postgresql"},
                                             {"*MySql*", "mysql"},
                                             {"*Sqlite*", "sqlite"},
                                             {"*Oracle*", "oracle"},
                                             {"*.SqlClient.*", "sqlserver"}};
    for (size_t i = 0; i < COUNT_OF(systems); i++) {
        if (glob_match(systems[i][0], command_type))
            return systems[i][1];
    }
    return "other";
}

static void handle_bridged(struct deriver *deriver, const struct event *event)
{
    struct bridged bridged;
    struct value value;
    char name[96], text[256];
    if (!bridged_read(event, &bridged) || !stored_text_read(bridged.name, &deriver->scratch, &value))
        return;
    value_put_text(&value, name, sizeof name);
    bool is_ef = text_starts_with(name, EF_EVENT(""));
    const struct stored_text *id = bridged_property(&bridged, "Key");
    if (!id || !(is_ef || strstr(name, ".Data.SqlClient.WriteCommand")))
        return;
    uint64_t key = span_key(event->pid, id->at, id->size);
    bool is_start = text_ends_with(name, "Executing") || text_ends_with(name, "Before");
    struct query *query =
        is_start ? open_spans_begin(&deriver->open, key, event) : open_spans_find(&deriver->open, key);
    if (!query)
        return;
    bridged_text(deriver, &bridged, is_start ? "Client" : "Error", text, sizeof text);
    if (!is_start) {
        stop_query(deriver, event, query, text_ends_with(name, "Canceled") ? "canceled" : text);
        return;
    }
    query->is_ef = is_ef;
    query->caller = query->span.activity;
    text_put(query->system, sizeof query->system, system_of(text));
    bridged_text(deriver, &bridged, "Sql", query->text, sizeof query->text);
    start_query(deriver, event, query);
}

static void start_npgsql(struct deriver *deriver, const struct event *event)
{
    struct query *query =
        event->activity ? open_spans_begin(&deriver->open, activity_key(event->pid, event->activity), event) : NULL;
    if (!query)
        return;
    query->is_npgsql = true;
    activity_parent(event->activity, &query->caller);
    text_put(query->system, sizeof query->system, "postgresql");
    derive_read_text(deriver, event, "sql", query->text, sizeof query->text);
    start_query(deriver, event, query);
}

/* The stop names no command. It mostly comes as the caller closes the reader, and so under the caller's activity. It
 * then ends that caller's oldest command, which can mix up two that overlap but never makes up a long one. */
static void stop_npgsql(struct deriver *deriver, const struct event *event)
{
    struct query *query =
        event->activity ? open_spans_find(&deriver->open, activity_key(event->pid, event->activity)) : NULL;
    struct guid caller = event->activity ? *event->activity : (struct guid){0};
    while (!query) {
        for (struct open_span *span = deriver->open.oldest; span && !query; span = span->newer) {
            struct query *each = (struct query *)span;
            if (each->is_npgsql && span->pid == event->pid && guid_equal(&each->caller, &caller))
                query = each;
        }
        if (guid_is_zero(&caller))
            break;
        if (!activity_parent(&caller, &caller))
            caller = (struct guid){0};
    }
    if (query)
        stop_query(deriver, event, query, "");
}

/* On .NET Core the bridge has just told of the same command. */
void plain_query_start(struct deriver *deriver, const struct event *event, uint64_t key, const char *text)
{
    struct query *query = open_spans_begin(&deriver->open, key, event);
    if (!query)
        return;
    query->is_plain = true;
    text_put(query->system, sizeof query->system, "sqlserver");
    text_put(query->text, sizeof query->text, text);
    size_t left = MOST_SEARCHED;
    for (struct open_span *span = query->span.older; span && left-- && !query->is_repeated; span = span->older) {
        const struct query *outer = (struct query *)span;
        query->is_repeated = span->pid == event->pid && !outer->is_plain && strcmp(outer->system, query->system) == 0;
    }
    start_query(deriver, event, query);
}

void plain_query_stop(struct deriver *deriver, const struct event *event, uint64_t key, const char *error)
{
    struct query *query = open_spans_find(&deriver->open, key);
    if (query)
        stop_query(deriver, event, query, error);
}

bool queries_record(struct needs *needs, bool tapped, struct error *err)
{
    return needs_add_activity_ids(needs, err) && needs_add_provider(needs, NPGSQL_PROVIDER ":0:4", tapped, err) &&
           framework_queries_record(needs, tapped, err) &&
           needs_add_provider(needs, BRIDGE_SPEC(EF_FILTERS SQL_FILTERS("Microsoft") SQL_FILTERS("System")), tapped,
                              err);
}

static bool add_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    (void)spec;
    return queries_record(needs, true, err);
}

static const struct input inputs[] = {
    {BRIDGE_PROVIDER, "Event", INTEREST_TARGETS, handle_bridged},
    {NPGSQL_PROVIDER, "CommandStart", INTEREST_TARGETS, start_npgsql},
    {NPGSQL_PROVIDER, "CommandStop", INTEREST_TARGETS, stop_npgsql},
    FRAMEWORK_QUERY_INPUTS(ADO_PROVIDER),
    FRAMEWORK_QUERY_INPUTS(SQL_CLIENT_PROVIDER),
    {0},
};

const struct builtin query_builtins[] = {
    {
        .kind = SOURCE_SPAN,
        .name = "db.query",
        .info = {.is_per_process = true,
                 .sessions = SESSION_BIT(SESSION_USER),
                 .noun = "database queries",
                 .fields = FIELD_NAMES("text", "system", "error"),
                 .stop_fields = FIELD_NAMES("error")},
        .inputs = inputs,
        .entry_size = sizeof(struct query),
        .add_needs = add_needs,
    },
    {0},
};
