#include "redact/cleaner.h"
#include "base/array.h"
#include "base/cursor.h"
#include "base/text.h"
#include <assert.h>
#include <xxhash.h>

#define MAX_CLASSES 65536
#define JSON_DEPTH 32
#define SHORTEST_EMBEDDED 3
#define SHORTEST_HEX_DUMP 24

bool cleaner_start(struct cleaner *cleaner, bool redacts, struct error *err)
{
    *cleaner = (struct cleaner){.redacts = redacts, .secrets.is_learning = true};
    return !redacts || stand_ins_start(&cleaner->stand_ins, err);
}

void cleaner_end_learning(struct cleaner *cleaner)
{
    cleaner->secrets.is_learning = false;
    memset(cleaner->secrets.removed, 0, sizeof cleaner->secrets.removed);
    cleaner->emptied = cleaner->of_others = cleaner->stand_ins.replaced = 0;
}

bool cleaner_has_failed(const struct cleaner *cleaner)
{
    return cleaner->failed || cleaner->secrets.failed || cleaner->stand_ins.failed;
}

void cleaner_free(struct cleaner *cleaner)
{
    secrets_free(&cleaner->secrets);
    stand_ins_free(&cleaner->stand_ins);
    id_map_free(&cleaner->classes, NULL);
    buffer_free(&cleaner->payload);
    for (size_t i = 0; i < CLEANER_DEPTH; i++)
        buffer_free(&cleaner->decoded[i]);
}

/* The buffer holds the text twice, so that what did not change need not be stored. */
struct span cleaner_load(struct cleaner *cleaner, enum stored_form form, const uint8_t *stored, size_t size)
{
    assert(cleaner->depth < CLEANER_DEPTH);
    struct buffer *decoded = &cleaner->decoded[cleaner->depth++];
    stored_form_decode(form, stored, size, decoded);
    uint8_t *copy = buffer_reserve(decoded, decoded->size);
    if (!copy) {
        static char nothing[1];
        cleaner->failed = true;
        return (struct span){nothing, nothing};
    }
    memcpy(copy, decoded->data, decoded->size);
    return (struct span){(char *)decoded->data, (char *)copy};
}

void cleaner_store(struct cleaner *cleaner, enum stored_form form, uint8_t *stored, size_t size)
{
    const struct buffer *decoded = &cleaner->decoded[--cleaner->depth];
    if (!decoded->failed && memcmp(decoded->data, decoded->data + decoded->size, decoded->size) != 0)
        stored_form_update(form, stored, size, decoded->data);
}

struct field_run field_run_begin(const char *scope)
{
    return (struct field_run){.scope = scope, .scope_hash = XXH3_64bits(scope, strlen(scope))};
}

/* Names repeat, and globs are slow. */
static struct field_class class_of(struct cleaner *cleaner, const struct field_run *run, const char *name)
{
    size_t size = strlen(name);
    uint64_t key = XXH3_64bits(name, size) ^ run->scope_hash;
    uintptr_t known = (uintptr_t)id_map_get(&cleaner->classes, key);
    if (known)
        return (struct field_class){(enum field_kind)(known >> 8), (enum secrecy)(known >> 1 & 0x7F)};
    struct field_class class = {field_kind_of(run->scope, name), SECRECY_NONE};
    if (class.kind != KIND_CODE && class.kind != KIND_LABEL)
        class.secrecy = secrecy_of_name((struct span){(char *)name, (char *)name + size});
    known = (uintptr_t) class.kind << 8 | (uintptr_t) class.secrecy << 1 | 1;
    if (cleaner->classes.count < MAX_CLASSES)
        id_map_put(&cleaner->classes, key, (void *)known); /* NOLINT(performance-no-int-to-ptr) */
    return class;
}

static const char *innermost(const char *const *names, size_t depth)
{
    while (depth > 0 && !names[depth - 1])
        depth--;
    return depth ? names[depth - 1] : "";
}

static bool names_a_key(const char *name)
{
    return strcmp(name, "Key") == 0 || strcmp(name, "key") == 0 || strcmp(name, "name") == 0 ||
           strcmp(name, "Name") == 0;
}

struct field_class cleaner_classify(struct cleaner *cleaner, const struct field_run *run, const char *const *names,
                                    size_t depth)
{
    const char *name = innermost(names, depth);
    bool is_paired = *run->key && lowered(*name) == 'v' && strcmp(name + 1, "alue") == 0;
    struct field_class class = class_of(cleaner, run, is_paired ? run->key : name);
    for (size_t i = 0; i + 1 < depth && class.secrecy <= SECRECY_POSSIBLE; i++) {
        enum secrecy outer = names[i] ? class_of(cleaner, run, names[i]).secrecy : SECRECY_NONE;
        class.secrecy = outer > SECRECY_POSSIBLE ? outer : class.secrecy;
    }
    return class;
}

static bool is_number_or_time(struct span text)
{
    if (span_starts_with(text, "0x"))
        return skip_any(text.at + 2, text.end, "0123456789abcdefABCDEF") == text.end;
    size_t dots = 0;
    for (char *at = text.at; at < text.end; at++)
        dots = *at == '.' ? dots + 1 : is_digit(*at) ? dots : 0;
    return dots < 2 && skip_any(text.at, text.end, "0123456789.-+:=;eETZ") == text.end;
}

/* A message that was put together before it was logged has no holes, and is no template. */
static bool has_holes(struct span text)
{
    for (char *at = text.at; (at = memchr(at, '{', (size_t)(text.end - at))); at++) {
        char *stop = skip_word_with(at + 1, text.end, "@_");
        if (stop > at + 1 && stop < text.end && is_one_of(*stop, "}:,"))
            return true;
    }
    return false;
}

static struct span program_of(struct span line)
{
    bool is_quoted = span_starts_with(line, "\"");
    struct span name = {NULL, skip_until(line.at + is_quoted, line.end, is_quoted ? "\"" : " ")};
    for (name.at = name.end; name.at > line.at && !is_one_of(name.at[-1], "/\\");)
        name.at--;
    return name;
}

static void learn_words(struct stand_ins *stand_ins, enum field_kind kind, struct span text)
{
    if (kind == KIND_CODE || (kind == KIND_TEMPLATE && has_holes(text)))
        stand_ins_learn_code(stand_ins, text);
    else if (kind == KIND_COMMAND)
        stand_ins_learn_code(stand_ins, program_of(text));
    else if (kind == KIND_PERSON)
        stand_ins_learn_private(stand_ins, text);
}

static void replace_words(struct stand_ins *stand_ins, enum field_kind kind, struct span text)
{
    if (kind == KIND_CODE || kind == KIND_LABEL || (kind == KIND_NUMBER && is_number_or_time(text)))
        return;
    if (kind == KIND_PERSON || kind == KIND_ADDRESS)
        stand_ins_replace_all(stand_ins, text);
    else if (kind == KIND_SQL)
        stand_ins_replace_in_sql(stand_ins, text);
    else if (kind == KIND_UNKNOWN || kind == KIND_NUMBER)
        stand_ins_replace_unknown(stand_ins, text);
    else
        stand_ins_replace_in_prose(stand_ins, text);
}

static void remove_query_values(struct cleaner *cleaner, struct span text)
{
    for (char *at = text.at; (at = skip_until(at, text.end, "=")) < text.end;) {
        struct span value = {at + 1, skip_until(at + 1, text.end, "&")};
        secrets_mask(&cleaner->secrets, value, SECRET_QUERY_VALUE);
        at = value.end;
    }
}

/* Event lines and a firing's evidence give bytes so. */
static bool is_hex_dump(struct span text)
{
    return span_size(text) >= SHORTEST_HEX_DUMP && span_size(text) % 2 == 0 &&
           skip_any(text.at, text.end, "0123456789abcdef") == text.end;
}

void clean_text(struct cleaner *cleaner, struct field_class class, struct span text)
{
    struct secrets *secrets = &cleaner->secrets;
    if (text.at == text.end)
        return;
    if (class.kind == KIND_WRITTEN) {
        secrets_mask(secrets, text, SECRET_WRITTEN);
        return;
    }
    if (class.kind == KIND_JSON)
        class.kind = KIND_PROSE;
    if ((class.kind == KIND_RAW ||
         (class.kind == KIND_UNKNOWN && !class.secrecy && !cleaner->redacts && is_hex_dump(text))) &&
        cleaner->depth + 2 <= CLEANER_DEPTH) {
        struct span bytes = cleaner_load(cleaner, FORM_HEX, (uint8_t *)text.at, span_size(text));
        clean_unknown_bytes(cleaner, (uint8_t *)bytes.at, span_size(bytes));
        cleaner_store(cleaner, FORM_HEX, (uint8_t *)text.at, span_size(text));
    }
    /* Names must survive, though `PermissionToken (int32)` looks like a secret, and `postgres` may be one. */
    if (class.kind != KIND_CODE && class.kind != KIND_LABEL) {
        if (!secrets_mask_value(secrets, text, class.secrecy))
            secrets_remove(secrets, text);
    } else if (memchr(text.at, '=', span_size(text)) || memchr(text.at, '@', span_size(text))) {
        secrets_remove_marked(secrets, text);
    }
    if (class.kind == KIND_QUERY)
        remove_query_values(cleaner, text);
    if (cleaner->redacts && class.kind != KIND_RAW)
        (secrets->is_learning ? learn_words : replace_words)(&cleaner->stand_ins, class.kind, text);
}

static bool is_a_name(struct span text)
{
    return span_size(text) < CLEANER_NAME_CAPACITY && skip_word_with(text.at, text.end, "_-.:{}") == text.end;
}

static void copy_name(char name[CLEANER_NAME_CAPACITY], struct span text)
{
    size_t size = LESSER(span_size(text), CLEANER_NAME_CAPACITY - 1);
    memcpy(name, text.end - size, size);
    name[size] = '\0';
}

void clean_field(struct cleaner *cleaner, struct field_run *run, const char *const *names, size_t depth,
                 struct span text)
{
    struct field_class class = cleaner_classify(cleaner, run, names, depth);
    const char *name = innermost(names, depth);
    class.secrecy = GREATER(class.secrecy, run->of_next);
    bool is_key = names_a_key(name) && is_a_name(text), is_option = span_starts_with(text, "-") && is_a_name(text);
    run->of_next = is_option ? secrecy_of_name(text) : SECRECY_NONE;
    copy_name(run->key, is_key ? text : (struct span){text.at, text.at});
    if (is_key && strcmp(name, "Key") == 0 && (cleaner->redacts ? provider_is_platforms(run->scope) : depth > 1))
        class = (struct field_class){KIND_LABEL, SECRECY_NONE};
    if (class.kind == KIND_JSON && cleaner->depth < 2)
        clean_json(cleaner, name, text);
    else
        clean_text(cleaner, class, text);
}

struct json_walk {
    struct field_run run;
    const char *scope;
    char keys[JSON_DEPTH][CLEANER_NAME_CAPACITY], provider[CLEANER_NAME_CAPACITY];
    const char *names[JSON_DEPTH];
    size_t depth, fields_depth; /* The second is that of an event's "fields" while the walk is in them, else 0. */
};

static size_t names_in(const struct json_walk *walk)
{
    return LESSER(walk->depth, JSON_DEPTH);
}

static void take_json_key(struct cleaner *cleaner, struct json_walk *walk, struct span key)
{
    size_t slot = GREATER(names_in(walk), 1) - 1;
    copy_name(walk->keys[slot], key);
    walk->names[slot] = walk->keys[slot];
    /* Deeper down, keys are a dictionary's, and so are data. */
    bool is_data = walk->fields_depth && walk->depth > walk->fields_depth && !span_is_in(key, "key value ");
    clean_text(cleaner, (struct field_class){is_data || !is_a_name(key) ? KIND_UNKNOWN : KIND_LABEL, SECRECY_NONE},
               key);
}

static char *take_json_string(struct cleaner *cleaner, struct json_walk *walk, char *at, char *end)
{
    char *close = ++at;
    while (close < end && *close != '"')
        close += *close == '\\' && close + 1 < end ? 2 : 1;
    char *next = close < end ? skip_any(close + 1, end, " \t\r\n") : end;
    struct span text = cleaner_load(cleaner, FORM_JSON, (uint8_t *)at, (size_t)(close - at));
    if (next < end && *next == ':') {
        take_json_key(cleaner, walk, text);
    } else {
        if (!walk->fields_depth && strcmp(innermost(walk->names, names_in(walk)), "provider") == 0)
            copy_name(walk->provider, text);
        clean_field(cleaner, &walk->run, walk->names, names_in(walk), text);
    }
    cleaner_store(cleaner, FORM_JSON, (uint8_t *)at, (size_t)(close - at));
    return next;
}

static void open_json(struct json_walk *walk)
{
    if (!walk->fields_depth && strcmp(walk->scope, SCOPE_DOCUMENT) == 0 &&
        strcmp(innermost(walk->names, names_in(walk)), "fields") == 0) {
        walk->fields_depth = walk->depth + 1;
        walk->run = field_run_begin(walk->provider);
    }
    if (walk->depth++ < JSON_DEPTH)
        walk->names[walk->depth - 1] = NULL;
}

static void close_json(struct json_walk *walk)
{
    if (walk->depth && walk->depth-- == walk->fields_depth) {
        walk->fields_depth = 0;
        walk->run = field_run_begin(walk->scope);
    }
}

static char *take_json_word(struct cleaner *cleaner, struct json_walk *walk, char *at, char *end)
{
    struct span word = {at, GREATER(skip_until(at, end, "\",]}"), at + 1)};
    if (!is_number_or_time(word) && !span_is_in(word, "true false null ")) {
        clean_text(cleaner, (struct field_class){KIND_PROSE, SECRECY_NONE}, word);
    } else if (is_digit(word.end[-1]) &&
               cleaner_classify(cleaner, &walk->run, walk->names, names_in(walk)).secrecy == SECRECY_PASSWORD) {
        secrets_mask(&cleaner->secrets, word, SECRET_NAMED);
        memset(word.at, ' ', span_size(word));
        *word.at = '0';
    }
    return word.end;
}

void clean_json(struct cleaner *cleaner, const char *scope, struct span text)
{
    struct json_walk walk;
    walk.run = field_run_begin(walk.scope = scope);
    walk.depth = walk.fields_depth = 0;
    *walk.provider = '\0';
    for (char *at = text.at; (at = skip_any(at, text.end, " \t\r\n,:")) < text.end;) {
        if (*at == '"')
            at = take_json_string(cleaner, &walk, at, text.end);
        else if (is_one_of(*at, "{[}]"))
            (is_one_of(*at++, "{[") ? open_json : close_json)(&walk);
        else
            at = take_json_word(cleaner, &walk, at, text.end);
    }
}

static bool is_printable(unsigned unit)
{
    return unit >= ' ' || (unit >= '\t' && unit <= '\r');
}

/* In a payload, a dictionary's key is the text just before its value. */
static void clean_embedded_text(struct cleaner *cleaner, struct span text, enum secrecy *of_next)
{
    enum secrecy secrecy = *of_next;
    /* Its first character may belong to what lies before it. */
    *of_next = is_a_name((struct span){text.at + 1, text.end}) ? secrecy_of_name(text) : SECRECY_NONE;
    if (!secrets_mask_value(&cleaner->secrets, text, secrecy))
        secrets_remove(&cleaner->secrets, text);
}

void clean_embedded_texts(struct cleaner *cleaner, uint8_t *bytes, size_t size)
{
    for (size_t form = 0; form < 3; form++) { /* UTF-8, then UTF-16 at even and at odd offsets. */
        size_t unit = form ? 2 : 1, last_end = 0;
        enum secrecy of_next = SECRECY_NONE;
        for (size_t at = form / 2, end; at + unit <= size; at = end + unit) {
            end = at;
            if (form && (bytes[at + 1] || bytes[at] >= 0x80))
                continue;
            while (end + unit <= size && is_printable(form ? load_u16(bytes + end) : bytes[end]))
                end += unit;
            if (end - at < SHORTEST_EMBEDDED * unit)
                continue;
            of_next = at == last_end + unit ? of_next : SECRECY_NONE;
            last_end = end;
            clean_embedded_text(cleaner,
                                form ? cleaner_load(cleaner, FORM_UTF16_LE, bytes + at, end - at)
                                     : (struct span){(char *)bytes + at, (char *)bytes + end},
                                &of_next);
            if (form)
                cleaner_store(cleaner, FORM_UTF16_LE, bytes + at, end - at);
        }
    }
}

void clean_unknown_bytes(struct cleaner *cleaner, uint8_t *bytes, size_t size)
{
    if (bytes_are_all(bytes, size, 0))
        return;
    clean_embedded_texts(cleaner, bytes, size);
    if (cleaner->redacts) {
        memset(bytes, 0, size);
        cleaner->emptied++;
    }
}
