#include "redact/text_files.h"
#include "base/encoding.h"
#include "base/text.h"
#include "snapshot/store.h"

/* One byte in ten of compressed data is a control code. */
#define CHARACTERS_TO_A_CONTROL_CODE 200

static void clean_prose(struct cleaner *cleaner, struct span text)
{
    clean_text(cleaner, (struct field_class){KIND_PROSE, SECRECY_NONE}, text);
}

/* Only the program's name is left of a hook's command, and only the scheme of its address. */
static void clean_hook_value(struct cleaner *cleaner, struct span key, struct span value)
{
    char *scheme_end = skip_word(value.at, value.end);
    if (span_is_in(key, "command ") && value.at < value.end) {
        char quote[] = {is_one_of(*value.at, "\"'") ? *value.at : ' ', '\0'};
        char *stop = skip_until(value.at + 1, value.end, quote);
        clean_prose(cleaner, (struct span){value.at, stop});
        value.at = skip_any(stop + (stop < value.end), value.end, " ");
    } else if (span_starts_with((struct span){scheme_end, value.end}, "://")) {
        value.at = scheme_end + strlen("://");
    }
    secrets_mask(&cleaner->secrets, value, SECRET_OF_HOOK);
}

static void clean_settings(struct cleaner *cleaner, struct span text)
{
    bool is_in_hook = false;
    for (char *at = text.at, *end; (at = skip_any(at, text.end, " \t\r\n")) < text.end; at = end + (end < text.end)) {
        end = skip_until(at, text.end, "");
        struct span line = {at, end}, key = {at, skip_word_with(at, end, "_")};
        char *sign = skip_any(key.end, end, " \t");
        bool is_setting = sign < end && *sign == '=';
        struct span value = {is_setting ? skip_any(sign + 1, end, " \t") : at, end};
        if (*at == '[') {
            is_in_hook = span_starts_with((struct span){skip_any(at + 1, end, " "), end}, "hook");
        } else if (is_in_hook && !is_one_of(*at, ";#") && !span_is_in(key, "timeout grace ")) {
            clean_hook_value(cleaner, is_setting ? key : line, value);
        } else {
            secrets_remove(&cleaner->secrets, line);
            if (!span_is_in(key, "events record collect hook enabled scope "))
                clean_prose(cleaner, value);
        }
    }
}

/* Where the string or comment that begins at `at` ends; `at` itself if none begins there. */
static char *skip_lua_text(char *at, char *end)
{
    bool is_comment = span_starts_with((struct span){at, end}, "--");
    char *open = is_comment ? at + 2 : at, *level = open < end && *open == '[' ? skip_any(open + 1, end, "=") : end;
    if (level < end && *level == '[') {
        for (char *close = level; (close = memchr(close + 1, ']', (size_t)(end - close - 1)));) {
            char *stop = skip_any(close + 1, end, "=");
            if (stop < end && *stop == ']' && stop - close == level - open)
                return stop + 1;
        }
        return end;
    }
    if (is_comment || !is_one_of(*at, "\"'"))
        return is_comment ? skip_until(at, end, "") : at;
    char *close = at + 1;
    while (close < end && *close != *at)
        close += *close == '\\' && close + 1 < end ? 2 : 1;
    return close + (close < end);
}

/* Its code stays, so that it can still be read and run. */
static void clean_script(struct cleaner *cleaner, struct span text)
{
    cleaner->secrets.is_in_script = true;
    secrets_remove_marked(&cleaner->secrets, text);
    cleaner->secrets.is_in_script = false;
    for (char *at = text.at, *end; at<text.end; at = end> at ? end : at + 1) {
        end = skip_lua_text(at, text.end);
        bool is_short = end - at >= 2 && is_one_of(*at, "\"'");
        struct span content = {at + is_short, end - (is_short && end[-1] == *at)};
        if (!is_short) {
            clean_prose(cleaner, content);
            continue;
        }
        clean_prose(cleaner, cleaner_load(cleaner, FORM_JSON, (uint8_t *)content.at, span_size(content)));
        cleaner_store(cleaner, FORM_JSON, (uint8_t *)content.at, span_size(content));
    }
}

static void clean_other_text(struct cleaner *cleaner, struct span text)
{
    /* In JSON, a name covers all that is nested in it. */
    char *first = skip_any(text.at, text.end, " \t\r\n[");
    if (first < text.end && *first == '{') {
        bool redacts = cleaner->redacts;
        cleaner->redacts = false;
        clean_json(cleaner, "", text);
        cleaner->redacts = redacts;
    }
    clean_prose(cleaner, text);
}

static void clean_by_name(struct cleaner *cleaner, const char *name, struct span text)
{
    if (strcmp(name, SNAPSHOT_SETTINGS) == 0)
        clean_settings(cleaner, text);
    else if (text_starts_with(name, SNAPSHOT_SCRIPTS "/"))
        clean_script(cleaner, text);
    else if (!strchr(name, '/') && text_ends_with(name, ".json"))
        clean_json(cleaner, SCOPE_DOCUMENT, text);
    else
        clean_other_text(cleaner, text);
}

/* Single NULs in 8-bit text are UTF-16 without its mark, and short runs are UTF-32 or numbers. A long run is no sign:
 * a log that was truncated while open begins with one. */
static bool is_binary(struct span text, bool is_wide, bool *has_lone_nul)
{
    size_t controls = 0, characters = 0, nuls = 0;
    for (char *at = text.at; at < text.end; nuls = *at++ ? 0 : nuls + 1) {
        if (!*at)
            continue;
        characters++;
        *has_lone_nul |= nuls == 1;
        controls += (nuls > !is_wide && nuls < 8) || ((uint8_t)*at < ' ' && !is_one_of(*at, "\a\b\t\n\v\f\r\x1A\x1B"));
    }
    return controls * CHARACTERS_TO_A_CONTROL_CODE > characters;
}

static bool is_named_as_secret(const char *name)
{
    const char *slash = strrchr(name, '/'), *dot = strrchr(name, '.');
    struct span whole = {(char *)name, strchr(name, 0)};
    return slash && !text_starts_with(name, SNAPSHOT_SCRIPTS "/") &&
           (secrecy_of_name(whole) > SECRECY_POSSIBLE || span_ends_with(whole, ".key") ||
            span_ends_with(whole, "pgpass") ||
            (dot > slash && strcmp(dot, ".txt") == 0 && !text_starts_with(name, SNAPSHOT_OUTPUT "/") &&
             secrecy_of_name((struct span){whole.at, (char *)dot}) > SECRECY_POSSIBLE));
}

const char *clean_text_file(struct cleaner *cleaner, const char *name, uint8_t *content, size_t size)
{
    if (is_named_as_secret(name))
        return "its name says that it is a secret";
    size_t mark;
    enum text_encoding encoding = text_encoding_of(content, size, &mark);

    bool is_wide = encoding != ENCODING_UTF8, has_lone_nul = false;
    enum stored_form form = encoding == ENCODING_UTF16_LE ? FORM_UTF16_LE : FORM_UTF16_BE;
    struct span text = is_wide ? cleaner_load(cleaner, form, content + mark, size - mark)
                               : (struct span){(char *)content + mark, (char *)content + size};
    const char *fault = is_binary(text, is_wide, &has_lone_nul) ? "it is not text"
                        : has_lone_nul && cleaner->redacts      ? "it has UTF-16 without a byte-order mark"
                                                                : NULL;
    if (!fault)
        clean_by_name(cleaner, name, text);
    if (is_wide)
        cleaner_store(cleaner, form, content + mark, size - mark);
    /* Tools append in their own encoding, whatever the file's is. */
    if (!fault && (is_wide || has_lone_nul) && !cleaner->redacts)
        clean_embedded_texts(cleaner, content, size);
    return fault;
}
