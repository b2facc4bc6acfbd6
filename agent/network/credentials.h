/* credentials.h: what a server is shown, and whom to trust. They are read anew for each attempt, so they may be
 * replaced while the agent runs. No message repeats them. */
#pragma once
#include "base/buffer.h"
#include <jansson.h>

/* A new object of the NAME=VALUE lines, with the names in upper case. A NATS .creds file gives NATS_JWT
 * and NATS_SEED, and a line with no name gives NATS_TOKEN, or NATS_USER and NATS_PASSWORD for USER:PASSWORD. Of a file
 * with sections, [default] counts, or else the first. NULL when out of memory. */
json_t *credentials_parse(const char *text);
/* The same from a file, or from the environment when `path` is NULL. It blocks. */
json_t *credentials_read(const char *path, struct error *err);
/* Puts a PEM file's text in a request as "ca", unless `path` is NULL. It blocks. */
bool credentials_add_authorities(json_t *request, const char *path, struct error *err);

/* Appends the system's authorities as PEM, where OpenSSL does not find them by itself. */
void system_authorities_append(struct buffer *out);
