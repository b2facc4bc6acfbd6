#include "redact/stand_ins.h"
#include "base/array.h"
#include "base/unicode.h"
#include "os/file.h"
#include "redact/common_words.h"
#include <uv.h>
#include <xxhash.h>

#define MAX_WORDS (1u << 21) /* Beyond so many, a word's keyed hash serves as its number. */
#define LONGEST_CODE_WORD 64
#define LONGEST_SMALL_NUMBER 3
#define SHORTEST_HEX 8
#define TOKEN_MARKS "._-@+:`"

enum standing { WORD_UNKNOWN, WORD_OF_CODE, WORD_COMMON, WORD_PRIVATE };
enum alphabet { ALPHABET_DIGITS, ALPHABET_HEX, ALPHABET_LETTERS };

static void *as_pointer(uint64_t number)
{
    return (void *)(uintptr_t)number; /* NOLINT(performance-no-int-to-ptr) */
}

static enum standing standing_of(const struct stand_ins *stand_ins, struct span word)
{
    return (enum standing)(uintptr_t)id_map_get(&stand_ins->vocabulary, span_folded_hash(word));
}

static void learn_word(struct stand_ins *stand_ins, struct span word, enum standing standing)
{
    if (standing_of(stand_ins, word) < standing &&
        (standing == WORD_PRIVATE || stand_ins->vocabulary.count < MAX_WORDS))
        stand_ins->failed |= !id_map_put(&stand_ins->vocabulary, span_folded_hash(word), as_pointer(standing));
}

/* Takes the next word off the text. False when there is none. */
static bool take_word(struct span *text, struct span *word)
{
    while (text->at < text->end && !is_in_word(*text->at))
        text->at++;
    *word = (struct span){text->at, skip_word(text->at, text->end)};
    text->at = word->end;
    return word->at < word->end;
}

bool stand_ins_start(struct stand_ins *stand_ins, struct error *err)
{
    for (const char *const *list = common_words; *list; list++)
        for (struct span text = {(char *)*list, strchr(*list, 0)}, word; take_word(&text, &word);)
            learn_word(stand_ins, word, WORD_COMMON);
    int status = uv_random(NULL, NULL, &stand_ins->key, sizeof stand_ins->key, 0, NULL);
    return status == 0 || error_from_uv(err, status, "making a key for the stand-ins");
}

void stand_ins_free(struct stand_ins *stand_ins)
{
    id_map_free(&stand_ins->numbers, NULL);
    id_map_free(&stand_ins->vocabulary, NULL);
}

void stand_ins_learn_code(struct stand_ins *stand_ins, struct span name)
{
    /* The platform's own names are a dictionary of English, in which people's names occur. */
    bool is_platforms = span_starts_with(name, "system.") || span_starts_with(name, "microsoft.");
    for (struct span word; take_word(&name, &word);) {
        if (!is_letter(*word.at) || span_size(word) > LONGEST_CODE_WORD)
            continue;
        learn_word(stand_ins, word, WORD_OF_CODE);
        for (struct span part = {word.at, word.at}; !is_platforms && part.end < word.end; part.at = part.end)
            if ((part.end = skip_name_part(part.at, word.end)) - part.at > 2)
                learn_word(stand_ins, part, WORD_OF_CODE);
    }
}

void stand_ins_learn_private(struct stand_ins *stand_ins, struct span name)
{
    for (struct span word; take_word(&name, &word);)
        if (!is_digit(*word.at) && !span_is_in(word, "system localhost local service "))
            learn_word(stand_ins, word, WORD_PRIVATE);
}

static uint64_t number_of(struct stand_ins *stand_ins, const void *word, size_t size, enum alphabet alphabet)
{
    uint64_t hash = XXH3_64bits_withSeed(word, size, stand_ins->key);
    uint64_t number = (uintptr_t)id_map_get(&stand_ins->numbers, hash);
    stand_ins->replaced++;
    if (number || stand_ins->numbers.count >= MAX_WORDS)
        return number ? number : hash;
    number = ++stand_ins->counts[alphabet][LESSER(size, STAND_IN_LENGTHS) - 1];
    stand_ins->failed |= !id_map_put(&stand_ins->numbers, hash, as_pointer(number));
    return number;
}

/* Spells a number digit by digit, each shifted by the key and by the digits before it. */
struct speller {
    uint64_t number, state;
};

static unsigned next_digit(struct speller *speller, unsigned base)
{
    unsigned digit = (unsigned)((speller->number % base + speller->state % base) % base);
    speller->number /= base;
    speller->state = XXH3_64bits_withSeed(&speller->state, sizeof speller->state, digit);
    return digit;
}

static struct speller speller_for(struct stand_ins *stand_ins, const void *word, size_t size, enum alphabet alphabet)
{
    uint64_t length = size;
    return (struct speller){number_of(stand_ins, word, size, alphabet),
                            XXH3_64bits_withSeed(&length, sizeof length, stand_ins->key)};
}

static enum alphabet alphabet_of(struct span word)
{
    if (skip_any(word.at, word.end, "0123456789") == word.end)
        return ALPHABET_DIGITS;
    bool is_hex = span_size(word) >= SHORTEST_HEX && skip_any(word.at, word.end, "0123456789abcdef") == word.end;
    return is_hex ? ALPHABET_HEX : ALPHABET_LETTERS;
}

/* A character keeps its length in UTF-8, and so in UTF-16. */
static void replace_word(struct stand_ins *stand_ins, struct span word)
{
    static const char *const alphabets[] = {"0123456789", "0123456789abcdef", "abcdefghijklmnopqrstuvwxyz"};
    static const char *const first_letters[] = {NULL, NULL, "\xCE\xB1", "\xE3\x82\xA1", "\xF0\x9D\x90\x80"};
    enum alphabet alphabet = alphabet_of(word);
    struct speller speller = speller_for(stand_ins, word.at, span_size(word), alphabet);
    for (char *at = word.at; at < word.end;) {
        const char *next = at;
        utf8_next(&next, word.end);
        size_t size = (size_t)(next - at);
        if (size == 1) {
            *at = alphabets[alphabet][next_digit(&speller, (unsigned)strlen(alphabets[alphabet]))];
        } else {
            memcpy(at, first_letters[size], size);
            at[size - 1] = (char)((uint8_t)at[size - 1] + next_digit(&speller, 15));
        }
        at += size;
    }
}

void stand_ins_replace_bytes(struct stand_ins *stand_ins, uint8_t *bytes, size_t size)
{
    if (bytes_are_all(bytes, size, 0))
        return;
    struct speller speller = speller_for(stand_ins, bytes, size, ALPHABET_HEX);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)next_digit(&speller, 256);
}

void stand_ins_replace_all(struct stand_ins *stand_ins, struct span text)
{
    for (struct span word; take_word(&text, &word);)
        replace_word(stand_ins, word);
}

/* Words joined by marks, such as a host's name, a type's, a time or a mail address. */
static bool take_token(struct span *text, struct span *token)
{
    if (!take_word(text, token))
        return false;
    for (char *next; (next = skip_any(token->end, text->end, TOKEN_MARKS)) < text->end && is_in_word(*next);)
        token->end = skip_word(next, text->end);
    text->at = token->end;
    return true;
}

/* In a pattern, 9 is any digit. */
static bool begins_like(struct span token, const char *pattern)
{
    for (; *pattern; pattern++, token.at++)
        if (token.at == token.end || (*pattern == '9' ? !is_digit(*token.at) : *token.at != *pattern))
            return false;
    return true;
}

static bool is_time(struct span token, struct span rest)
{
    /* A date alone may be a birthday. */
    bool is_dated =
        begins_like(token, "9999-99-99T99:99") || (begins_like(token, "9999-99-99") && begins_like(rest, " 99:99"));
    return (is_dated || begins_like(token, "99:99:99")) &&
           skip_any(token.at, token.end, "0123456789-:.+TZ") == token.end &&
           (is_dated || span_size(token) == 8 || token.at[8] != ':');
}

static bool is_amount(struct span token, struct span rest, char before)
{
    static const char units[] = "ns us ms s m h d sec seconds milliseconds minutes b kb mb gb kib mib gib bytes ";
    char *stop = skip_any(token.at, token.end, "0123456789");
    size_t digits = (size_t)(stop - token.at);
    if (stop < token.end && *stop == '.')
        stop = skip_any(stop + 1, token.end, "0123456789");
    if (digits == 0 || digits > 10 || stop < token.end)
        return digits > 0 && digits <= 10 && span_is_in((struct span){stop, token.end}, units);
    char *next = skip_any(rest.at, rest.end, " ");
    if (span_starts_with(rest, "%") ? rest.at + 1 == rest.end || !is_in_word(rest.at[1])
                                    : span_is_in((struct span){next, skip_word(next, rest.end)}, units))
        return true;
    /* A telephone's or a card's number comes in groups, and a number in a path is an id. */
    next = skip_any(rest.at, rest.end, " )");
    return digits <= LONGEST_SMALL_NUMBER && span_size(token) <= 2 * LONGEST_SMALL_NUMBER &&
           !is_one_of(before, "/\\+#%") && !(next < rest.end && is_digit(*next));
}

static bool names_code(struct span token)
{
    static const char *const endings[] = {"exception", ".dll", ".exe", ".sys",     ".drv",
                                          ".pdb",      ".so",  ".cs",  ".cs:line", ".lua"};
    if (skip_until(token.at, token.end, "@") < token.end)
        return false;
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (span_ends_with(token, endings[i]))
            return true;
    bool is_error_type = span_ends_with(token, "error") && token.end[-5] == 'E';
    if (is_error_type ||
        (span_starts_with(token, "python") && skip_any(token.at + 6, token.end, "0123456789.") == token.end))
        return true;
    char *dot = skip_until(token.at, token.end, ".");
    return span_starts_with((struct span){dot, token.end}, ".so.") ||
           (span_size(token) == 10 && span_starts_with(token, "0x800"));
}

static void replace_in_token(struct stand_ins *stand_ins, struct span token, enum standing least)
{
    bool is_mail = skip_until(token.at, token.end, "@") < token.end;
    bool is_dotted = skip_until(token.at, token.end, ".") < token.end;
    for (struct span rest = token, word; take_word(&rest, &word);) {
        enum standing standing = standing_of(stand_ins, word);
        bool is_extension = word.end == token.end && word.at > token.at && word.at[-1] == '.' &&
                            span_is_in(word, "py log txt json xml csv pdf db tmp config ini html js css png jpg zip ");
        /* Types are written with capitals, and hosts without. */
        bool may_stay = standing >= least && standing != WORD_PRIVATE && (!is_dotted || is_upper(*word.at));
        if (is_mail || !(may_stay || is_extension))
            replace_word(stand_ins, word);
    }
}

void stand_ins_replace_unknown(struct stand_ins *stand_ins, struct span text)
{
    for (struct span token; take_token(&text, &token);)
        replace_in_token(stand_ins, token, WORD_COMMON);
}

/* A frame is "   at Type.Method(Parameters)" in .NET, "    at function (PLACE)" in Node, and in Python
 * "  File PATH, line 7, in function". Gives where its names end, or NULL. */
static char *skip_frame(struct span before, struct span token, struct span rest)
{
    if (span_ends_with(before, "\", ") && span_is_in(token, "line ")) {
        char *next = skip_any(rest.at, rest.end, " 0123456789");
        return span_starts_with((struct span){next, rest.end}, ", in ") ? skip_word_with(next + 5, rest.end, "_<>.")
                                                                        : NULL;
    }
    if (!span_ends_with(before, "  ") || !span_is_in(token, "at ") || !span_starts_with(rest, " "))
        return NULL;
    char *open = skip_word_with(rest.at + 1, rest.end, "._<>`+|$[],");
    if (span_starts_with((struct span){open, rest.end}, " (/") ||
        span_starts_with((struct span){open, rest.end}, " (node:"))
        return open;
    if (open == rest.end || *open != '(' || skip_until(rest.at, open, ".") == open)
        return NULL;
    char *close = skip_word_with(open + 1, rest.end, "._<>`+[],&* ");
    return close < rest.end && *close == ')' ? close : NULL;
}

void stand_ins_replace_in_prose(struct stand_ins *stand_ins, struct span text)
{
    char *start = text.at;
    bool follows_number = false;
    for (struct span token; take_token(&text, &token);) {
        char *frame_end = skip_frame((struct span){start, token.at}, token, text),
             before = token.at > start ? token.at[-1] : ' ';
        bool is_number = is_digit(*token.at), is_stamp = is_number && is_time(token, text);
        bool is_drive = span_size(token) == 1 && span_starts_with(text, ":\\");
        bool is_line = span_ends_with((struct span){start, token.at}, ":line ");
        if (frame_end)
            text.at = frame_end;
        else if (!(is_stamp || is_drive || names_code(token) ||
                   (is_number && (is_line || (!follows_number && is_amount(token, text, before))))))
            replace_in_token(stand_ins, token, WORD_OF_CODE);
        follows_number = is_number && !is_stamp && is_digit(token.end[-1]) && span_starts_with(text, " ");
    }
}

/* Gives where the literal, quoted name or comment at `at` ends. */
static char *skip_sql_quoted(char *at, char *end)
{
    struct span rest = {at, end};
    if (span_starts_with(rest, "--") || *at == '#')
        return skip_until(at, end, "");
    char *tag_end = *at == '$' ? skip_word(at + 1, end) + 1 : at + 1;
    const char *closing = *at == '/' ? "*/" : at;
    size_t size = *at == '/' ? 2 : (size_t)(tag_end - at);
    for (char *next = at + size; (size_t)(end - next) >= size; next++) {
        if (memcmp(next, closing, size) == 0)
            return next + size;
        /* Dialects differ on the backslash. A quote after one ends the literal only if the statement goes on. */
        if (*next == '\\' && end - next > 2 && next[1] == *at && !is_one_of(next[2], ",);"))
            next++;
    }
    return end;
}

void stand_ins_replace_in_sql(struct stand_ins *stand_ins, struct span text)
{
    char *first = skip_any(text.at, text.end, " \t\r\n(");
    if (!span_starts_with((struct span){first, text.end}, "--") &&
        !span_starts_with((struct span){first, text.end}, "/*") &&
        !span_is_in((struct span){first, skip_word(first, text.end)},
                    "select insert update delete with merge exec execute call create alter drop set begin commit "
                    "rollback declare truncate copy pragma ")) {
        stand_ins_replace_in_prose(stand_ins, text);
        return;
    }
    char previous = ' ';
    bool is_among_values = false;
    for (char *at = text.at, *stop; at < text.end; at = stop) {
        struct span rest = {at, text.end}, word = {at, skip_word_with(at, text.end, "_")};
        char *tag_end = *at == '$' ? skip_word(at + 1, text.end) : at;
        stop = GREATER(word.end, at + 1);
        if (is_one_of(*at, "'\"#") || span_starts_with(rest, "--") || span_starts_with(rest, "/*") ||
            (tag_end > at && tag_end < text.end && *tag_end == '$')) {
            stop = skip_sql_quoted(at, text.end);
            /* Double quotes hold a name, except that MySQL and SQLite take them for text where a value belongs. */
            bool is_name = *at == '"' && skip_word_with(at + 1, stop, "_") == stop - 1 &&
                           (previous == '.' || (stop < text.end && *stop == '.') ||
                            !(is_among_values || is_one_of(previous, "=<>")));
            if (!is_name)
                stand_ins_replace_all(stand_ins, (struct span){at, stop});
        } else if (is_digit(*at) && !is_one_of(previous, "$@:")) {
            stand_ins_replace_all(stand_ins, word);
        } else if (word.end > at) {
            is_among_values = span_is_in(word, "values in like ") ||
                              (is_among_values && !span_is_in(word, "select from where and or returning order "));
        }
        previous = is_space(stop[-1]) ? previous : stop[-1];
    }
}
