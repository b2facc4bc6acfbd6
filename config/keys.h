/* keys.h: the one table of settings, which drives parsing, checking, defaults and help. */
#pragma once
#include "config/settings.h"

enum key_type {
    KEY_PATH,     /* char *, or NULL */
    KEY_TEXT,     /* char *, or NULL */
    KEY_SWITCH,   /* bool */
    KEY_CHOICE,   /* enum choice */
    KEY_WORD,     /* An enum, spelt by `words`. */
    KEY_COUNT,    /* uint32_t */
    KEY_PERCENT,  /* double */
    KEY_SIZE,     /* uint64_t */
    KEY_DURATION, /* int64_t */
    KEY_DATE,     /* int64_t */
    KEY_RATE,     /* struct rate */
    /* The rest are a struct string_list. All but a command may repeat. */
    KEY_COMMAND,
    KEY_NAMES,
    KEY_WORDS, /* Of `words`, of which "none" must stand alone. */
    KEY_KERNEL_EVENTS,
    KEY_PROVIDERS,
    KEY_PROBES,
    KEY_SCRIPTS,
    KEY_PATHS,
};

struct key {
    const char *section, *name;
    enum key_type type;
    size_t offset;       /* In struct settings, or in struct hook_settings for the hook section. */
    const char *initial; /* The default, as one would write it; "" where it is worked out or empty. */
    const char *help;
    int64_t least, most;                                /* For counts, sizes and durations. */
    const char *zero_word;                              /* A word that is stored as 0, outside that range. */
    const char *const *words;                           /* NULL-ended, in the enum's order. */
    bool (*check)(const char *text, struct error *err); /* For a text. May be NULL. */
    bool has_secret_path;                               /* A URL that is written out only up to its host. */
};

#define HOOK_SECTION "hook"

extern const struct key keys[]; /* By section; the hook section comes last. */
extern const size_t key_count;

/* These ignore case. An unknown name is an error with a suggestion. */
bool section_check(const char *section, struct error *err);
const struct key *key_find(const char *section, const char *name, struct error *err);

bool key_is_of_hook(const struct key *key);
bool key_repeats(const struct key *key);

/* In these three, `record` is the struct that the key's offset refers to. */

/* Parses and checks `text`, then stores it, or adds it to a list. Relative paths start at `folder` (NULL: the
 * working folder). */
bool key_store(const struct key *key, void *record, const char *text, const char *folder, struct error *err);
/* Adds texts that key_store turns back into exactly this value: none for one that is unset. False when out of memory.
 */
bool key_texts(const struct key *key, const void *record, struct string_list *texts);
void key_clear(const struct key *key, void *record);
