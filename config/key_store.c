/* From a setting's text to its checked value. */
#include "base/array.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "config/addresses.h"
#include "config/keys.h"
#include "config/quoting.h"
#include "os/file.h"

#include <ctype.h>
#include <stdlib.h>

#define MAX_LIST_ITEMS 1024

_Static_assert(sizeof(enum ring_mode) == sizeof(int) && sizeof(enum kernel_scope) == sizeof(int),
               "a KEY_WORD is stored as an int");

static bool parse_choice(const char *text, bool allow_auto, enum choice *out, struct error *err)
{
    static const char *const pairs[][2] = {{"no", "yes"}, {"false", "true"}, {"off", "on"}, {"0", "1"}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (text_same(text, pairs[i][0]) || text_same(text, pairs[i][1])) {
            *out = text_same(text, pairs[i][1]) ? CHOICE_YES : CHOICE_NO;
            return true;
        }
    }
    *out = CHOICE_AUTO;
    return (allow_auto && text_same(text, "auto")) ||
           error_set(err, CAUSE_USAGE, "\"%s\" is not %s", text, allow_auto ? "yes, no or auto" : "yes or no");
}

static bool store_switch(const char *text, bool *out, struct error *err)
{
    enum choice choice;
    bool ok = parse_choice(text, false, &choice, err);
    *out = choice == CHOICE_YES;
    return ok;
}

static bool store_word(const struct key *key, const char *text, void *out, struct error *err)
{
    struct buffer choices = {0};
    int index = 0;
    for (; key->words[index] && !text_same(key->words[index], text); index++)
        buffer_printf(&choices, "%s%s", !index ? "" : key->words[index + 1] ? ", " : " or ", key->words[index]);
    if (key->words[index])
        memcpy(out, &index, sizeof index);
    else
        error_set(err, CAUSE_USAGE, "\"%s\" is not %s", text, buffer_text(&choices));
    buffer_free(&choices);
    return key->words[index] != NULL;
}

static bool add_words(const struct key *key, const char *text, struct string_list *list, struct error *err)
{
    struct string_list given = {0};
    bool ok = quoting_split(text, ", \t", &given, err);
    for (size_t i = 0; ok && i < given.count; i++) {
        int index = 0;
        ok = store_word(key, given.items[i], &index, err) &&
             (string_list_add_once(list, key->words[index]) || error_no_memory(err));
    }
    string_list_free(&given);
    return ok && (list->count == 1 || !string_list_has(list, "none") ||
                  error_set(err, CAUSE_USAGE, "\"none\" cannot stand beside other words; keep one or the other"));
}

static bool store_percent(const char *text, double *out, struct error *err)
{
    char *end;
    *out = strtod(text, &end);
    if (!isdigit((unsigned char)*text) || strcmp(end + strspn(end, " "), "%") != 0 || *out <= 0 || *out > 100)
        return error_set(err, CAUSE_USAGE, "\"%s\" is not a share above 0%% and up to 100%%, such as 2.5%%", text);
    return true;
}

static struct unit_text amount_text(const struct key *key, int64_t amount)
{
    if (key->type == KEY_DURATION)
        return duration_text(amount);
    return key->type == KEY_SIZE ? size_text((uint64_t)amount) : count_text((uint64_t)amount);
}

static bool parse_amount(const struct key *key, const char *text, int64_t *out, struct error *err)
{
    if (key->type == KEY_DURATION)
        return duration_parse(text, out, err);
    uint64_t amount = 0;
    if (key->type == KEY_SIZE) {
        if (!size_parse(text, &amount, err))
            return false;
    } else {
        char *end;
        amount = strtoull(text, &end, 10);
        if (*end || !isdigit((unsigned char)*text))
            return error_set(err, CAUSE_USAGE, "\"%s\" is not a whole number", text);
    }
    *out = (int64_t)LESSER(amount, (uint64_t)INT64_MAX);
    return true;
}

static bool store_amount(const struct key *key, const char *text, void *out, struct error *err)
{
    int64_t amount = 0;
    if (!key->zero_word || !text_same(text, key->zero_word)) {
        if (!parse_amount(key, text, &amount, err))
            return false;
        if (amount < key->least)
            return error_set(err, CAUSE_USAGE, "%s is too small; use at least %s", text,
                             amount_text(key, key->least).text);
        if (amount > key->most)
            return error_set(err, CAUSE_USAGE, "%s is too large; use at most %s", text,
                             amount_text(key, key->most).text);
    }
    if (key->type == KEY_COUNT)
        *(uint32_t *)out = (uint32_t)amount;
    else
        *(int64_t *)out = amount;
    return true;
}

static bool store_date(const char *text, int64_t *out, struct error *err)
{
    *out = TIME_NEVER;
    return text_same(text, "never") || timestamp_parse(text, out, err);
}

/* A Windows path is kept as written on Linux too, so that a Windows machine's settings can be checked there. */
static char *anchor_path(const char *folder, const char *path)
{
    bool has_drive = isalpha((unsigned char)path[0]) && path[1] == ':' && (path[2] == '\\' || path[2] == '/');
    return has_drive || text_starts_with(path, "\\\\") ? text_copy(path) : path_absolute(folder, path);
}

static bool names_a_file(const char *folder, const char *path)
{
    struct file_info info;
    char *whole = anchor_path(folder, path);
    bool found = whole && path_describe(whole, &info, NULL) && info.is_regular;
    free(whole);
    return found;
}

static bool replace_path(char **path, const char *folder, const char *text, struct error *err)
{
    if (text[0] == '~' && (text[1] == '/' || !text[1]))
        return error_set(err, CAUSE_USAGE, "~ is not expanded in \"%s\"; write the whole path", text);
    char *whole = anchor_path(folder, text);
    if (!whole)
        return error_no_memory(err);
    free(*path);
    *path = whole;
    return true;
}

static bool store_text(const struct key *key, const char *text, char **out, struct error *err)
{
    if (key->check && !key->check(text, err))
        return false;
    free(*out);
    *out = text_copy(text);
    return *out || error_no_memory(err);
}

static bool add_path(struct string_list *list, const char *folder, const char *text, struct error *err)
{
    char *whole = NULL;
    bool ok = replace_path(&whole, folder, text, err) && (string_list_add_once(list, whole) || error_no_memory(err));
    free(whole);
    return ok;
}

static bool add_script(struct string_list *list, const char *folder, const char *text, struct error *err)
{
    bool is_recipe = !strpbrk(text, "./\\") && !names_a_file(folder, text);
    return is_recipe ? string_list_add_once(list, text) || error_no_memory(err) : add_path(list, folder, text, err);
}

static bool add_probe(struct string_list *list, const char *folder, const char *text, struct error *err)
{
    if (!glob_match("?*:?*:?*", text))
        return error_set(err, CAUSE_USAGE, "\"%s\" is not FILE:PROVIDER:NAME", text);
    return add_path(list, folder, text, err);
}

static bool add_provider(struct string_list *list, const char *text, struct error *err)
{
    struct needs trial = {0};
    bool ok = needs_add_provider(&trial, text, false, err);
    needs_free(&trial);
    return ok && (string_list_add_once(list, text) || error_no_memory(err));
}

static bool add_kernel_events(struct string_list *list, const char *text, struct error *err)
{
    struct string_list names = {0};
    struct needs trial = {0};
    bool ok = quoting_split(text, ", \t", &names, err);
    for (size_t i = 0; ok && i < names.count; i++)
        ok = needs_add_kernel(&trial, names.items[i], false, err);
    ok = ok && (string_list_merge(list, &trial.kernel_events) || error_no_memory(err));
    needs_free(&trial);
    string_list_free(&names);
    return ok;
}

/* One quoted word with spaces is a program's path, unless its first word is the program: then the whole value was
 * quoted, as any other may be. */
static bool is_quoted_command_line(const struct string_list *words, const char *folder)
{
    if (words->count != 1 || !strchr(words->items[0], ' ') || names_a_file(folder, words->items[0]))
        return false;
    char *first = text_copy_part(words->items[0], strcspn(words->items[0], " "));
    bool is_program = first && (!strpbrk(first, "/\\") || names_a_file(folder, first));
    free(first);
    return is_program;
}

static bool store_command(struct string_list *words, const char *folder, const char *text, struct error *err)
{
    string_list_free(words);
    bool ok = quoting_split(text, " \t", words, err);
    if (ok && is_quoted_command_line(words, folder)) {
        struct string_list line = *words;
        *words = (struct string_list){0};
        ok = quoting_split(line.items[0], " \t", words, err);
        string_list_free(&line);
    }
    if (ok && (!words->count || !words->items[0][0]))
        return error_set(err, CAUSE_USAGE, "the program's name is empty");
    return ok && (!strpbrk(words->items[0], "/\\") || replace_path(&words->items[0], folder, words->items[0], err));
}

static bool store_unquoted(const struct key *key, void *value, const char *text, const char *folder, struct error *err)
{
    switch (key->type) {
    case KEY_PATH:
        return replace_path(value, folder, text, err);
    case KEY_TEXT:
        return store_text(key, text, value, err);
    case KEY_SWITCH:
        return store_switch(text, value, err);
    case KEY_CHOICE:
        return parse_choice(text, true, value, err);
    case KEY_WORD:
        return store_word(key, text, value, err);
    case KEY_WORDS:
        return add_words(key, text, value, err);
    case KEY_PERCENT:
        return store_percent(text, value, err);
    case KEY_COUNT:
    case KEY_SIZE:
    case KEY_DURATION:
        return store_amount(key, text, value, err);
    case KEY_DATE:
        return store_date(text, value, err);
    case KEY_RATE:
        return rate_parse(text, value, err);
    case KEY_COMMAND:
        return store_command(value, folder, text, err);
    case KEY_NAMES:
        return quoting_split(text, ",", value, err);
    case KEY_KERNEL_EVENTS:
        return add_kernel_events(value, text, err);
    case KEY_PROVIDERS:
        return add_provider(value, text, err);
    case KEY_PROBES:
        return add_probe(value, folder, text, err);
    case KEY_SCRIPTS:
        return add_script(value, folder, text, err);
    case KEY_PATHS:
        return add_path(value, folder, text, err);
    }
    return false;
}

static bool check_characters(const char *text, struct error *err)
{
    for (const char *at = text; *at; at++) {
        if ((unsigned char)*at < ' ' && *at != '\t')
            return error_set(err, CAUSE_USAGE, "the value holds a control character (code %d)", *at);
    }
    if (text_starts_with(text, "\u201C") || text_starts_with(text, "\u2018"))
        return error_set(err, CAUSE_USAGE, "%.*s has a word processor's curly quotes; use straight ones",
                         (int)address_quotable_length(text), text);
    return true;
}

bool key_store(const struct key *key, void *record, const char *text, const char *folder, struct error *err)
{
    void *value = (char *)record + key->offset;
    if (!check_characters(text, err))
        return false;
    if (key_repeats(key) && ((struct string_list *)value)->count >= MAX_LIST_ITEMS)
        return error_set(err, CAUSE_USAGE, "more than %d values", MAX_LIST_ITEMS);
    char *copy = text_copy(text);
    if (!copy)
        return error_no_memory(err);

    const char *plain = key->type == KEY_COMMAND ? copy : quoting_unwrap(copy);
    bool ok;
    if (!*plain)
        ok = key_repeats(key) || error_set(err, CAUSE_USAGE, "the value is missing; give one or leave the key out");
    else if (*text == '"' && !strchr(text + 1, '"'))
        ok = error_set(err, CAUSE_USAGE, "the quote in %.*s is never closed", (int)address_quotable_length(text), text);
    else
        ok = store_unquoted(key, value, plain, folder, err);
    free(copy);
    return ok;
}

void key_clear(const struct key *key, void *record)
{
    void *value = (char *)record + key->offset;
    if (key->type <= KEY_TEXT) {
        free(*(char **)value);
        *(char **)value = NULL;
    } else if (key->type >= KEY_COMMAND) {
        string_list_free(value);
    }
}
