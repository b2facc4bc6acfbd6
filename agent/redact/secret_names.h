/* secret_names.h: what the name of a field, a setting, a header or an option says of its value. */
#pragma once
#include "redact/words.h"

enum secrecy {
    SECRECY_NONE,
    SECRECY_POSSIBLE, /* Such as `key`: a secret if its value looks like one. */
    SECRECY_TOKEN,    /* Any text is a secret, and a number is not. */
    SECRECY_PASSWORD,
    SECRECY_HEADER, /* Authorization or a cookie, whose value has spaces in it. */
};

/* Takes any spelling: DB_PASSWORD, apiKey, X-Api-Key, Jwt:Secret. */
enum secrecy secrecy_of_name(struct span name);
/* Whether a value is unlike words, paths and numbers. */
bool looks_generated(struct span value);
