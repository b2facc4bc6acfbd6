#include "config/addresses.h"
#include "base/text.h"
#include "config/quoting.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define MAX_GROUP_LENGTH 64
#define MAX_SERVERS 16

static bool consists_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

size_t address_origin_length(const char *url)
{
    const char *host = strstr(url, "://");
    host = host ? host + strlen("://") : url;
    return (size_t)(host - url) + strcspn(host, "/?#");
}

size_t address_quotable_length(const char *text)
{
    const char *url = strstr(text, "://");
    return url ? (size_t)(url - text) + strlen("://") : strlen(text);
}

static bool check_url(const char *text, const char *secure, const char *plain, struct error *err)
{
    const char *scheme = text_starts_with(text, secure) ? secure : plain;
    size_t origin = address_origin_length(text);
    if (!text_starts_with(text, scheme) || origin == strlen(scheme) || strpbrk(text, " \t"))
        return error_set(err, CAUSE_USAGE, "write %sHOST or %sHOST, without spaces", secure, plain);
    if (memchr(text, '@', origin))
        return error_set(err, CAUSE_USAGE,
                         "the address holds credentials; put them in a file, and name it with "
                         "`credentials`");
    return true;
}

static bool check_no_path(const char *text, struct error *err)
{
    const char *rest = text + address_origin_length(text);
    return !*rest || strcmp(rest, "/") == 0 || error_set(err, CAUSE_USAGE, "give the server alone, with no path");
}

bool address_check_http(const char *text, struct error *err)
{
    return check_url(text, "https://", "http://", err);
}

bool address_check_webhook(const char *text, struct error *err)
{
    if (*text == '$')
        return consists_of(text + 1, WORD_CHARACTERS) || error_set(err, CAUSE_USAGE, "write a variable as $NAME");
    return address_check_http(text, err);
}

bool address_check_endpoint(const char *text, struct error *err)
{
    return address_check_http(text, err) && check_no_path(text, err);
}

bool address_check_bucket(const char *text, struct error *err)
{
    if (!glob_match(S3_SCHEME "?*", text) || text[strlen(S3_SCHEME)] == '/')
        return error_set(err, CAUSE_USAGE, "write " S3_SCHEME "BUCKET or " S3_SCHEME "BUCKET/PREFIX");
    const char *path = text + strlen(S3_SCHEME);
    /* Servers and libcurl's releases differ on how they sign other characters. */
    if (!consists_of(path, WORD_CHARACTERS "-./") || strstr(path, "//") || strstr(path, "/.") || *path == '.')
        return error_set(err, CAUSE_USAGE,
                         "use only letters, digits and - _ . in the bucket and in each part of the "
                         "prefix, and begin none with a dot");
    return true;
}

bool address_check_nats(const char *text, struct error *err)
{
    struct string_list urls = {0};
    bool ok = quoting_split(text, ", ", &urls, NULL) && urls.count && urls.count <= MAX_SERVERS;
    if (!ok)
        error_set(err, CAUSE_USAGE, "name 1 to %d servers, with commas between them", MAX_SERVERS);
    for (size_t i = 0; ok && i < urls.count; i++)
        ok = check_url(urls.items[i], "tls://", "nats://", err) && check_no_path(urls.items[i], err) &&
             (*urls.items[i] == *urls.items[0] || error_set(err, CAUSE_USAGE, "use tls:// for all servers or none"));
    string_list_free(&urls);
    return ok;
}

bool address_check_group(const char *text, struct error *err)
{
    return (consists_of(text, WORD_CHARACTERS "-") && strlen(text) <= MAX_GROUP_LENGTH) ||
           error_set(err, CAUSE_USAGE, "use up to %d letters, digits, - and _", MAX_GROUP_LENGTH);
}
