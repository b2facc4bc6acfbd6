#include "network/webhook.h"
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "config/addresses.h"
#include "network/credentials.h"
#include "network/outgoing_text.h"
#include <stdlib.h>

#define BODY_FORMAT 1
#define MAX_TEXT 1000

static const char *find_url(const struct hook_settings *hook, json_t *credentials, struct error *err)
{
    if (*hook->url != '$')
        return hook->url;
    const char *name, *url = getenv(hook->url + 1);
    const json_t *value;
    json_object_foreach (credentials, name, value)
        if (text_same(name, hook->url + 1))
            url = json_string_value(value);
    if (!url)
        error_set(err, CAUSE_MISSING, "%s is set neither in the agent's environment nor in `credentials`", hook->url);
    return url && (address_check_http(url, err) || error_wrap(err, "%s", hook->url)) ? url : NULL;
}

/* The header comes only from the hook's own file, so that it reaches no other server. */
json_t *webhook_request(const struct hook_settings *hook, struct error *err)
{
    json_t *credentials = NULL, *request = NULL;
    if (hook->credentials && !(credentials = credentials_read(hook->credentials, err)))
        return NULL;
    const char *url = find_url(hook, credentials, err), *authorization = json_text_of(credentials, "AUTHORIZATION");
    if (url && !(request = json_pack("{ss so s[so*] sI}", "type", "http", "url", json_repaired_string(url), "headers",
                                     "Content-Type: application/json",
                                     *authorization ? json_sprintf("Authorization: %s", authorization) : NULL,
                                     "timeout", (json_int_t)hook->timeout)))
        error_no_memory(err);
    json_decref(credentials);
    if (request && credentials_add_authorities(request, hook->ca, err))
        return request;
    json_decref(request);
    return NULL;
}

/* Within backticks neither Slack nor Mattermost applies formatting. Slack would still act on <...>, and a zero-width
 * space keeps an @name from calling anyone. */
static void append_code(struct buffer *out, const char *before, const char *text)
{
    static const char special[] = "&<>`@";
    static const char *const replacements[] = {"&amp;", "&lt;", "&gt;", "'", "@\u200B"};
    if (!*text)
        return;
    buffer_printf(out, "%s`", before);
    for (; *text; text++) {
        const char *found = strchr(special, *text);
        if (found)
            buffer_append_text(out, replacements[found - special]);
        else
            buffer_append_u8(out, (uint8_t)*text);
    }
    buffer_append_text(out, "`");
}

static json_t *make_text(const json_t *body)
{
    struct buffer text = {0};
    bool is_test = strcmp(json_text_of(body, "kind"), "test") == 0;
    append_code(&text, is_test ? "flightrec, a test: " : "flightrec: ", json_text_of(body, "rule"));
    append_code(&text, " on ", json_text_of(body, "host"));
    append_code(&text, " in ", json_text_of(body, "process"));
    append_code(&text, "\nReason: ", json_text_of(body, "reason"));
    append_code(&text, "\nLikely cause: ", json_text_of(json_object_get(body, "finding"), "summary"));
    append_code(&text, "\nSnapshot: ", json_text_of(body, "snapshot"));
    append_code(&text, "\nUpload: ", json_text_of(body, "upload"));
    json_t *string = text.failed ? NULL : json_repaired_string(buffer_text(&text));
    buffer_free(&text);
    return string;
}

static json_t *clean_member(const json_t *object, const char *key)
{
    return *json_text_of(object, key) ? outgoing_text(json_text_of(object, key), MAX_TEXT) : json_null();
}

static json_t *describe_finding(const json_t *finding)
{
    static const char *const members[] = {"kind", "culprit", "confidence", "summary", "advice"};
    json_t *described = finding ? json_object() : json_null();
    for (size_t i = 0; finding && i < COUNT_OF(members); i++)
        json_object_set_new(described, members[i], clean_member(finding, members[i]));
    return described;
}

json_t *webhook_body(const json_t *manifest, size_t firing, const char *folder, const char *upload,
                     const json_t *finding)
{
    const json_t *fired = json_array_get(json_object_get(manifest, "firings"), firing);
    json_t *body = json_pack(
        "{si so ss so sO? so ss ss ss so ss? so sb}", "format", BODY_FORMAT, "rule", clean_member(fired, "rule"),
        "host", json_text_of(manifest, "host"), "process", clean_member(fired, "process"), "pid",
        json_object_get(fired, "pid"), "reason", clean_member(fired, "reason"), "time", json_text_of(fired, "time"),
        "kind", json_text_of(manifest, "kind"), "incident", json_text_of(manifest, "incident"), "snapshot",
        json_repaired_string(folder), "upload", upload, "finding", describe_finding(finding), "unfurl_links", false);
    struct buffer text = {0};
    text.failed = json_object_set_new(body, "text", make_text(body)) != 0;
    json_append_compact(&text, body);
    json_t *string = text.failed ? NULL : json_string(buffer_text(&text));
    buffer_free(&text);
    json_decref(body);
    return string;
}
