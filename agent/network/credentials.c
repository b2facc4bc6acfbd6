#include "network/credentials.h"
#include "base/encoding.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "config/quoting.h"
#include "os/file.h"
#include <ctype.h>
#include <stdlib.h>
#include <uv.h>

#define MAX_CREDENTIALS (64 * KILOBYTE)
#define MAX_AUTHORITIES (2 * MEGABYTE)

/* A value may go into a header, so one with a control character is no value. */
static void put(json_t *credentials, char *name, const char *value)
{
    for (char *at = name; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    for (const char *at = value; *at; at++)
        if (iscntrl((unsigned char)*at))
            return;
    json_object_set_new(credentials, name, json_repaired_string(value));
}

static void put_unnamed(json_t *credentials, char *line)
{
    char *colon = strchr(line, ':');
    if (!colon) {
        put(credentials, (char[]){"NATS_TOKEN"}, line);
        return;
    }
    *colon = '\0';
    put(credentials, (char[]){"NATS_USER"}, line);
    put(credentials, (char[]){"NATS_PASSWORD"}, colon + 1);
}

static void take_line(json_t *credentials, const char *previous, char *line)
{
    char *equals = strchr(line, '=');
    size_t name_length = strcspn(line, "=:");
    if (glob_match("-*BEGIN*JWT*", previous)) {
        put(credentials, (char[]){"NATS_JWT"}, line);
    } else if (glob_match("-*BEGIN*SEED*", previous)) {
        put(credentials, (char[]){"NATS_SEED"}, line);
    } else if (equals == line + name_length && equals[strspn(equals, "=")]) {
        *equals = '\0';
        char *name = quoting_trim(line + (text_starts_with(line, "export ") ? strlen("export ") : 0));
        put(credentials, name, quoting_unwrap(quoting_trim(equals + 1)));
    } else if (!json_object_size(credentials) && !strchr(line, ' ') && *line != '-') {
        put_unnamed(credentials, line);
    }
}

json_t *credentials_parse(const char *text)
{
    char *copy = text_copy(text);
    json_t *credentials = copy ? json_object() : NULL;
    const char *previous = "";
    bool is_skipping = false;
    for (char *next = copy; credentials && next;) {
        char *line = next;
        if ((next = strchr(line, '\n')))
            *next++ = '\0';
        line = quoting_trim(line);
        if (text_same(line, "[default]"))
            json_object_clear(credentials);
        if (*line == '[')
            is_skipping = json_object_size(credentials) > 0;
        else if (*line && !strchr("#;", *line) && !is_skipping)
            take_line(credentials, previous, line);
        previous = *line ? line : previous;
    }
    free(copy);
    return credentials;
}

static json_t *read_environment(void)
{
    uv_env_item_t *variables;
    int count;
    if (uv_os_environ(&variables, &count) != 0)
        return NULL;
    json_t *credentials = json_object();
    for (int i = 0; i < count; i++)
        put(credentials, variables[i].name, variables[i].value);
    uv_os_free_environ(variables, count);
    return credentials;
}

static bool read_text(const char *path, size_t limit, struct buffer *text, struct error *err)
{
    struct buffer bytes = {0};
    bool ok = file_read_whole(path, limit, &bytes, err) &&
              (text_decode_file(bytes.data, bytes.size, text, err) || error_wrap(err, "%s", path));
    buffer_free(&bytes);
    return ok;
}

json_t *credentials_read(const char *path, struct error *err)
{
    struct buffer text = {0};
    json_t *credentials = NULL;
    if ((!path || read_text(path, MAX_CREDENTIALS, &text, err)) &&
        !(credentials = path ? credentials_parse(buffer_text(&text)) : read_environment()))
        error_no_memory(err);
    buffer_free(&text);
    return credentials;
}

bool credentials_add_authorities(json_t *request, const char *path, struct error *err)
{
    struct buffer text = {0};
    bool ok =
        !path ||
        (read_text(path, MAX_AUTHORITIES, &text, err) &&
         (strstr(buffer_text(&text), "-----BEGIN CERTIFICATE-----") ||
          error_set(err, CAUSE_USAGE, "%s holds no certificate in PEM form", path)) &&
         (json_object_set_new(request, "ca", json_repaired_string(buffer_text(&text))) == 0 || error_no_memory(err)));
    buffer_free(&text);
    return ok;
}
