/* webhook.h: the message that tells people of a snapshot. docs/hosts.md lists its members. */
#pragma once
#include "config/settings.h"

/* An "http" request that lacks only its "post". It reads the credentials, so it blocks. */
json_t *webhook_request(const struct hook_settings *hook, struct error *err);
/* The text to post, as a new string, for one of the manifest's firings. `upload` and `finding` may be NULL. */
json_t *webhook_body(const json_t *manifest, size_t firing, const char *folder, const char *upload,
                     const json_t *finding);
