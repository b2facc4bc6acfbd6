/* From a setting's value back to text, with no rounding. */
#include "base/timestamp.h"
#include "config/addresses.h"
#include "config/keys.h"
#include "config/quoting.h"

#include <inttypes.h>

struct unit {
    const char *name;
    int64_t amount;
};

static const struct unit durations[] = {{"d", DAY},          {"h", HOUR},         {"m", MINUTE}, {"s", SECOND},
                                        {"ms", MILLISECOND}, {"us", MICROSECOND}, {"ns", 1}};
static const struct unit sizes[] = {{"GB", GIGABYTE}, {"MB", MEGABYTE}, {"KB", KILOBYTE}, {"B", 1}};

static void append_amount(struct buffer *out, int64_t amount, const struct unit *unit)
{
    while (amount % unit->amount)
        unit++;
    buffer_printf(out, "%" PRId64 "%s", amount / unit->amount, amount ? unit->name : "");
}

static void append_rate(struct buffer *out, const struct rate *rate)
{
    if (!rate->count) {
        buffer_append_text(out, "unlimited");
        return;
    }
    buffer_printf(out, "%" PRIu32 "/", rate->count);
    if (rate->window == DAY)
        buffer_append_text(out, "day");
    else
        append_amount(out, rate->window, durations);
}

static void append_words(struct buffer *out, const struct string_list *words)
{
    for (size_t i = 0; i < words->count; i++) {
        buffer_append_text(out, i ? " " : "");
        quoting_append(out, words->items[i]);
    }
}

static void append_text(struct buffer *out, const struct key *key, const char *text)
{
    size_t origin = address_origin_length(text);
    if (key->has_secret_path && text[origin])
        buffer_printf(out, "%.*s/***", (int)origin, text);
    else
        quoting_append(out, text);
}

static void append_single(struct buffer *out, const struct key *key, const void *value)
{
    static const char *const choices[] = {[CHOICE_NO] = "no", [CHOICE_YES] = "yes", [CHOICE_AUTO] = "auto"};
    int word = 0;
    switch (key->type) {
    case KEY_PATH:
    case KEY_TEXT:
        append_text(out, key, *(char *const *)value);
        break;
    case KEY_SWITCH:
        buffer_append_text(out, *(const bool *)value ? "yes" : "no");
        break;
    case KEY_CHOICE:
    case KEY_WORD:
        memcpy(&word, value, sizeof word);
        buffer_append_text(out, (key->words ? key->words : choices)[word]);
        break;
    case KEY_COUNT:
        buffer_printf(out, "%" PRIu32, *(const uint32_t *)value);
        break;
    case KEY_PERCENT:
        buffer_printf(out, "%.15g%%", *(const double *)value);
        break;
    case KEY_SIZE:
    case KEY_DURATION:
        if (key->zero_word && !*(const int64_t *)value)
            buffer_append_text(out, key->zero_word);
        else
            append_amount(out, *(const int64_t *)value, key->type == KEY_SIZE ? sizes : durations);
        break;
    case KEY_DATE:
        if (*(const int64_t *)value == TIME_NEVER)
            buffer_append_text(out, "never");
        else
            buffer_append_text(out, timestamp_text(*(const int64_t *)value).text);
        break;
    case KEY_RATE:
        append_rate(out, value);
        break;
    default:
        append_words(out, value);
    }
}

/* Quotes around a whole value leave it a list, so a name with a comma, a quote or a blank needs its own inside them. */
static void append_item(struct buffer *out, const struct key *key, const char *item)
{
    struct buffer quoted = {0};
    bool is_split = key->type == KEY_NAMES || key->type == KEY_KERNEL_EVENTS;
    bool needs_own_quotes = is_split && (!*item || strpbrk(item, ",\"' \t"));
    if (needs_own_quotes)
        quoting_append(&quoted, item);
    quoting_append(out, needs_own_quotes ? buffer_text(&quoted) : item);
    out->failed |= quoted.failed;
    buffer_free(&quoted);
}

static bool add_text(struct string_list *texts, struct buffer *text)
{
    bool ok = !text->failed && string_list_add(texts, buffer_text(text));
    buffer_free(text);
    return ok;
}

bool key_texts(const struct key *key, const void *record, struct string_list *texts)
{
    const void *value = (const char *)record + key->offset;
    struct buffer text = {0};
    if ((key->type <= KEY_TEXT && !*(char *const *)value) ||
        (key->type == KEY_COMMAND && !((const struct string_list *)value)->count))
        return true;
    if (!key_repeats(key)) {
        append_single(&text, key, value);
        return add_text(texts, &text);
    }
    const struct string_list *list = value;
    for (size_t i = 0; i < list->count; i++) {
        append_item(&text, key, list->items[i]);
        if (!add_text(texts, &text))
            return false;
    }
    return true;
}
