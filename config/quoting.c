#include "config/quoting.h"

#define BLANKS " \t"

static bool is_one_of(char character, const char *set)
{
    return character && strchr(set, character);
}

/* A quote within a word, as in o'brien, is an ordinary character. */
static bool opens_quote(const char *text, const char *at)
{
    return is_one_of(*at, "\"'") && (at == text || is_one_of(at[-1], BLANKS "=,"));
}

static const char *closing_quote(const char *opening)
{
    const char *at = strchr(opening + 1, *opening);
    while (at && at[1] == *opening)
        at = strchr(at + 2, *opening);
    return at;
}

char *quoting_trim(char *text)
{
    text += strspn(text, BLANKS);
    size_t size = strlen(text);
    while (size && is_one_of(text[size - 1], BLANKS))
        text[--size] = '\0';
    return text;
}

char *quoting_cut_comment(char *text)
{
    for (char *at = text; *at; at++) {
        const char *closing = opens_quote(text, at) ? closing_quote(at) : NULL;
        if (closing) {
            at += closing - at;
        } else if (is_one_of(*at, ";#") && (at == text || is_one_of(at[-1], BLANKS))) {
            *at = '\0';
            break;
        }
    }
    return quoting_trim(text);
}

char *quoting_unwrap(char *text)
{
    const char *closing = opens_quote(text, text) ? closing_quote(text) : NULL;
    if (!closing || closing[1])
        return text;
    char quote = text[0], *kept = text;
    for (const char *at = text + 1; at < closing; at += *at == quote ? 2 : 1)
        *kept++ = *at;
    *kept = '\0';
    return text;
}

/* Reads the word at *position, and moves on to the separator after it. */
static bool read_word(const char *text, const char **position, const char *separators, struct buffer *word,
                      struct error *err)
{
    size_t solid_size = 0;
    const char *at = *position;
    for (; *at && !is_one_of(*at, separators); at++) {
        if (opens_quote(text, at)) {
            const char *closing = closing_quote(at);
            if (!closing)
                return error_set(err, CAUSE_USAGE, "the quote in %s is never closed", at);
            for (at++; at < closing; at += *at == *closing ? 2 : 1)
                buffer_append(word, at, 1);
        } else {
            buffer_append(word, at, 1);
        }
        if (!is_one_of(*at, BLANKS))
            solid_size = word->size;
    }
    word->size = solid_size;
    *position = at;
    return !word->failed || error_no_memory(err);
}

bool quoting_split(const char *text, const char *separators, struct string_list *words, struct error *err)
{
    struct buffer word = {0};
    bool ok = true;
    for (const char *at = text; ok && *at;) {
        if (is_one_of(*at, separators) || is_one_of(*at, BLANKS)) {
            at++;
            continue;
        }
        buffer_clear(&word);
        ok = read_word(text, &at, separators, &word, err) &&
             (string_list_add(words, buffer_text(&word)) || error_no_memory(err));
    }
    buffer_free(&word);
    return ok;
}

void quoting_append(struct buffer *out, const char *word)
{
    if (*word && (unsigned char)*word < 0x80 && !strpbrk(word, BLANKS "\"',;#")) {
        buffer_append_text(out, word);
        return;
    }
    buffer_append_u8(out, '"');
    for (const char *at = word; *at; at++) {
        if (*at == '"')
            buffer_append_u8(out, '"');
        buffer_append(out, at, 1);
    }
    buffer_append_u8(out, '"');
}
