/* s3.h: an upload hook's store. A pack lies at BUCKET/PREFIX/INCIDENT/HOST-TAG.zip. */
#pragma once
#include "config/settings.h"

/* s3://..., as a new string. The tag keeps apart two agents, or two snapshots, that share a host's name. */
char *s3_place(const struct hook_settings *hook, const json_t *manifest, const char *folder);
char *s3_named_place(const struct hook_settings *hook, const char *incident, const char *name);
/* A signed "http" request for a place, or for s3://BUCKET?QUERY. It reads the credentials, so it blocks. */
json_t *s3_request(const struct hook_settings *hook, const char *place, struct error *err);
/* The place that lists an incident's packs whose names follow `after`, which may be "". A new string. */
char *s3_listing_place(const struct hook_settings *hook, const char *incident, const char *after);
/* Adds the names in a listing, which are safe as file names. *last is then the listing's last name, a new string, when
 * more follow; else NULL. */
bool s3_parse_listing(const char *xml, struct string_list *names, char **last, struct error *err);
/* Whether an "http" reply is a success. Else `err` has its status, and the code that a store gave. */
bool http_check_reply(const json_t *reply, bool is_store, struct error *err);
