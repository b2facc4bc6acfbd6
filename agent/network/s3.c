#include "network/s3.h"
#include "base/json.h"
#include "base/text.h"
#include "config/addresses.h"
#include "network/credentials.h"
#include <ctype.h>
#include <expat.h>
#include <stdlib.h>
#include <xxhash.h>

#define MAX_HOST_PART 64
#define DEFAULT_REGION "us-east-1"

static bool is_plain(char character)
{
    return (unsigned char)character < 0x80 &&
           (isalnum((unsigned char)character) || (character && strchr("-_.", character)));
}

static void append_folder(struct buffer *out, const struct hook_settings *hook, const char *incident)
{
    buffer_printf(out, "%s%s%s/", hook->upload, text_ends_with(hook->upload, "/") ? "" : "/", incident);
}

char *s3_place(const struct hook_settings *hook, const json_t *manifest, const char *folder)
{
    struct buffer place = {0};
    const char *host = json_text_of(manifest, "host"), *end = json_text_of(manifest, "end");
    append_folder(&place, hook, json_text_of(manifest, "incident"));
    for (size_t i = 0; host[i] && i < MAX_HOST_PART; i++)
        buffer_append_u8(&place, is_plain(host[i]) && (i || host[i] != '.') ? (uint8_t)host[i] : '_');
    buffer_printf(&place, "-%08x.zip",
                  (unsigned)XXH3_64bits_withSeed(folder, strlen(folder), XXH3_64bits(end, strlen(end))));
    return buffer_take(&place);
}

char *s3_named_place(const struct hook_settings *hook, const char *incident, const char *name)
{
    struct buffer place = {0};
    append_folder(&place, hook, incident);
    buffer_append_text(&place, name);
    return buffer_take(&place);
}

static void append_escaped(struct buffer *out, const char *text)
{
    for (; *text; text++)
        buffer_printf(out, is_plain(*text) || *text == '~' ? "%c" : "%%%02X", (unsigned char)*text);
}

/* The query is in the order and spelling in which it is signed, which libcurl 7 does not see to. */
char *s3_listing_place(const struct hook_settings *hook, const char *incident, const char *after)
{
    struct buffer folder = {0}, place = {0};
    append_folder(&folder, hook, incident);
    const char *whole = buffer_text(&folder);
    size_t bucket_end = address_origin_length(whole);
    const char *prefix = whole + bucket_end + !folder.failed;
    buffer_printf(&place, "%.*s?list-type=2&prefix=", (int)bucket_end, whole);
    append_escaped(&place, prefix);
    if (*after) {
        buffer_append_text(&place, "&start-after=");
        append_escaped(&place, prefix);
        append_escaped(&place, after);
    }
    place.failed |= folder.failed;
    buffer_free(&folder);
    return buffer_take(&place);
}

static const char *region_of(const json_t *credentials)
{
    static const char *const names[] = {"AWS_REGION", "AWS_DEFAULT_REGION", "REGION", NULL};
    for (const char *const *name = names; *name; name++)
        if (*json_text_of(credentials, *name))
            return json_text_of(credentials, *name);
    return getenv("AWS_REGION") ? getenv("AWS_REGION") : DEFAULT_REGION;
}

static json_t *make_request(const struct hook_settings *hook, const char *place, const json_t *credentials)
{
    const char *path = place + strlen(S3_SCHEME), *region = region_of(credentials);
    const char *token = json_text_of(credentials, "AWS_SESSION_TOKEN");
    json_t *url = hook->endpoint
                      ? json_sprintf("%.*s/%s", (int)address_origin_length(hook->endpoint), hook->endpoint, path)
                      : json_sprintf("https://s3.%s.amazonaws.com/%s", region, path);
    return json_pack(
        "{ss so s[so*] sI s{ss ss ss}}", "type", "http", "url", url, "headers",
        "x-amz-content-sha256: UNSIGNED-PAYLOAD", *token ? json_sprintf("x-amz-security-token: %s", token) : NULL,
        "timeout", (json_int_t)hook->timeout, "aws", "region", region, "key",
        json_text_of(credentials, "AWS_ACCESS_KEY_ID"), "secret", json_text_of(credentials, "AWS_SECRET_ACCESS_KEY"));
}

json_t *s3_request(const struct hook_settings *hook, const char *place, struct error *err)
{
    json_t *credentials = credentials_read(hook->credentials, err), *request = NULL;
    if (!credentials)
        return NULL;
    if (!*json_text_of(credentials, "AWS_ACCESS_KEY_ID") || !*json_text_of(credentials, "AWS_SECRET_ACCESS_KEY"))
        error_set(err, CAUSE_MISSING, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are not both in %s",
                  hook->credentials ? hook->credentials : "the environment, and the hook has no `credentials` file");
    else if (!place || !(request = make_request(hook, place, credentials)))
        error_no_memory(err);
    json_decref(credentials);
    if (request && credentials_add_authorities(request, hook->ca, err))
        return request;
    json_decref(request);
    return NULL;
}

struct xml_search {
    const char *wanted;
    struct string_list *found;
    struct buffer text;
    bool failed;
};

static void on_start(void *context, const char *name, const char **attributes)
{
    (void)name, (void)attributes;
    buffer_clear(&((struct xml_search *)context)->text);
}

static void on_text(void *context, const char *text, int size)
{
    buffer_append(&((struct xml_search *)context)->text, text, (size_t)size);
}

static void on_end(void *context, const char *name)
{
    struct xml_search *search = context;
    if (strcmp(name, search->wanted) == 0)
        search->failed |= !string_list_add(search->found, buffer_text(&search->text)) || search->text.failed;
}

/* Adds the text of each element with this name. No store's answer has a DOCTYPE, which could make it grow. */
static bool xml_find(const char *xml, const char *name, struct string_list *found)
{
    struct xml_search search = {name, found, .failed = false};
    XML_Parser parser = strstr(xml, "<!DOCTYPE") ? NULL : XML_ParserCreate("UTF-8");
    if (!parser)
        return false;
    XML_SetUserData(parser, &search);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    bool ok = XML_Parse(parser, xml, (int)strlen(xml), true) == XML_STATUS_OK && !search.failed;
    XML_ParserFree(parser);
    buffer_free(&search.text);
    return ok;
}

static bool is_plain_word(const char *text)
{
    const char *at = text;
    while (is_plain(*at))
        at++;
    return !*at && at > text && *text != '.';
}

bool s3_parse_listing(const char *xml, struct string_list *names, char **last, struct error *err)
{
    struct string_list keys = {0}, truncated = {0};
    const char *name = NULL;
    bool ok = (xml_find(xml, "Key", &keys) && xml_find(xml, "IsTruncated", &truncated) && truncated.count) ||
              error_set(err, CAUSE_DAMAGED, "the server's answer is not an S3 listing; check `endpoint`");
    for (size_t i = 0; ok && i < keys.count; i++) {
        name = strrchr(keys.items[i], '/') ? strrchr(keys.items[i], '/') + 1 : keys.items[i];
        if (is_plain_word(name) && glob_match("*-????????.zip", name))
            ok = string_list_add(names, name) || error_no_memory(err);
    }
    *last = NULL;
    if (ok && name && string_list_has(&truncated, "true"))
        ok = (*last = text_copy(name)) || error_no_memory(err);
    string_list_free(&keys);
    string_list_free(&truncated);
    return ok;
}

/* The rest of an answer is not shown: it may repeat the path or the credentials. */
bool http_check_reply(const json_t *reply, bool is_store, struct error *err)
{
    long long status = json_count_of(reply, "status");
    if (status >= 200 && status < 300)
        return true;
    struct string_list codes = {0};
    bool has_code = is_store && xml_find(json_text_of(reply, "body"), "Code", &codes) && codes.count &&
                    is_plain_word(codes.items[0]);
    error_set(err, CAUSE_FAILED, "the server answered %lld%s%.60s", status, has_code ? " " : "",
              has_code ? codes.items[0] : "");
    string_list_free(&codes);
    if (status == 401 || status == 403)
        return error_advise(err, "check the credentials, and what they allow");
    if (is_store && (status == 301 || status == 400))
        return error_advise(err, "check AWS_REGION and `endpoint`");
    return status >= 300 && status < 400 ? error_advise(err, "redirects are not followed, so give the final address")
                                         : false;
}
