#include "network/fleet_message.h"
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "config/quoting.h"
#include "network/credentials.h"
#include "network/outgoing_text.h"
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#define MESSAGE_FORMAT 1

struct fleet_name fleet_stream_name(const char *group, enum fleet_stream stream)
{
    struct fleet_name name;
    snprintf(name.text, sizeof name.text, "flightrec_%s_%s", group, stream == FLEET_HOSTS ? "hosts" : "requests");
    return name;
}

struct fleet_name fleet_subject(const char *group, enum fleet_stream stream, const char *last_part)
{
    struct fleet_name name;
    snprintf(name.text, sizeof name.text, "flightrec.%s.%s.%s", group, stream == FLEET_HOSTS ? "hosts" : "requests",
             last_part);
    return name;
}

void fleet_message_put_reason(struct fleet_message *message, const char *reason)
{
    json_t *clean = outgoing_text(reason, sizeof message->reason - 1);
    text_put(message->reason, sizeof message->reason, clean ? json_string_value(clean) : "");
    json_decref(clean);
}

#define TAKE(member) text_put(out->member, sizeof out->member, json_text_of(document, #member))

static bool take_members(enum fleet_stream stream, const json_t *document, struct fleet_message *out)
{
    const char *incident = json_text_of(document, "incident");
    const json_t *after = json_object_get(document, "after_ms");
    TAKE(host), TAKE(rule), TAKE(reason), TAKE(version), TAKE(state);
    if (!*out->host || (*incident && !incident_id_parse(incident, &out->incident)))
        return false;
    if (stream == FLEET_HOSTS)
        return *out->state;
    if (!json_is_integer(after) || json_integer_value(after) < 0 || json_integer_value(after) > DAY / MILLISECOND)
        return false;
    out->after = json_integer_value(after) * MILLISECOND;
    return *incident && *out->rule && timestamp_parse(json_text_of(document, "time"), &out->time, NULL);
}

bool fleet_message_parse(enum fleet_stream stream, const void *text, size_t size, struct fleet_message *out,
                         struct error *err)
{
    *out = (struct fleet_message){0};
    json_t *document = size && size <= FLEET_MAX_MESSAGE ? json_loadb(text, size, 0, NULL) : NULL;
    long long format = json_count_of(document, "format");
    bool ok = format == MESSAGE_FORMAT && take_members(stream, document, out);
    json_decref(document);
    if (format > MESSAGE_FORMAT)
        return error_set(err, CAUSE_TOO_NEW, "it is in format %lld, from a newer flightrec", format);
    return ok || error_set(err, CAUSE_DAMAGED, "it is malformed");
}

static json_t *encode(enum fleet_stream stream, const struct fleet_message *message)
{
    json_t *document =
        stream == FLEET_HOSTS
            ? json_pack("{ss ss}", "version", message->version, "state", message->state)
            : json_pack("{so so ss sI}", "rule", outgoing_text(message->rule, sizeof message->rule), "reason",
                        json_repaired_string(message->reason), "time", timestamp_text(message->time).text, "after_ms",
                        (json_int_t)(LESSER(message->after, DAY) / MILLISECOND));
    json_object_update_new(document,
                           json_pack("{si so ss}", "format", MESSAGE_FORMAT, "host",
                                     json_repaired_string(message->host), "incident", message->incident.text));
    struct buffer text = {0};
    json_append_compact(&text, document);
    json_t *string = text.failed ? NULL : json_string(buffer_text(&text));
    buffer_free(&text);
    json_decref(document);
    return string;
}

/* The server keeps only the first request with an id, and only the last report on a subject. */
json_t *fleet_publish_call(const struct settings *settings, enum fleet_stream stream,
                           const struct fleet_message *message)
{
    const char *group = settings->fleet.group, *dir = settings->agent.dir;
    if (stream == FLEET_REQUESTS)
        return json_pack("{ss ss so ss}", "type", "publish", "subject", fleet_subject(group, stream, "snapshot").text,
                         "body", encode(stream, message), "id", message->incident.text);
    char agent[17];
    snprintf(agent, sizeof agent, "%016" PRIx64,
             (uint64_t)XXH3_64bits_withSeed(message->host, strlen(message->host), XXH3_64bits(dir, strlen(dir))));
    return json_pack("{ss ss so ss}", "type", "publish", "subject", fleet_subject(group, stream, agent).text, "body",
                     encode(stream, message), "stream", fleet_stream_name(group, stream).text);
}

/* In a file of its own, a name needs no prefix. */
static const char *credential(const struct settings *settings, const json_t *credentials, const char *name)
{
    const char *value = json_text_of(credentials, name);
    return *value || !settings->fleet.credentials ? value : json_text_of(credentials, name + strlen("NATS_"));
}

static json_t *system_authorities(const struct settings *settings)
{
    struct buffer text = {0};
    if (!settings->fleet.ca && text_starts_with(settings->fleet.url, "tls:"))
        system_authorities_append(&text);
    json_t *string = json_repaired_string(buffer_text(&text));
    buffer_free(&text);
    return string;
}

json_t *fleet_follow_call(const struct settings *settings, enum fleet_stream stream, struct error *err)
{
    struct string_list servers = {0};
    json_t *credentials = credentials_read(settings->fleet.credentials, err), *call = NULL;
    if (credentials && quoting_split(settings->fleet.url, ", ", &servers, err) &&
        !(call = json_pack("{ss so ss si so ss ss ss ss ss}", "type", "follow", "servers", json_from_list(&servers),
                           "group", settings->fleet.group, "stream", (int)stream, "ca", system_authorities(settings),
                           "user", credential(settings, credentials, "NATS_USER"), "password",
                           credential(settings, credentials, "NATS_PASSWORD"), "token",
                           credential(settings, credentials, "NATS_TOKEN"), "jwt",
                           credential(settings, credentials, "NATS_JWT"), "seed",
                           credential(settings, credentials, "NATS_SEED"))))
        error_no_memory(err);
    string_list_free(&servers);
    json_decref(credentials);
    if (call && credentials_add_authorities(call, settings->fleet.ca, err))
        return call;
    json_decref(call);
    return NULL;
}
