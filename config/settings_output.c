/* The settings in force, written out. */
#include "base/json.h"
#include "base/text.h"
#include "config/keys.h"
#include "config/quoting.h"

#include <stdlib.h>

extern const struct embedded_file config_files[];

const struct embedded_file *settings_example(void)
{
    return embedded_find(config_files, "flightrec.ini");
}

static void append_key(struct buffer *out, const struct key *key, const void *record)
{
    struct string_list texts = {0};
    if (!key_texts(key, record, &texts))
        out->failed = true;
    buffer_printf(out, "; %s\n", key->help);
    if (!texts.count)
        buffer_printf(out, "%s%s =\n", *key->initial ? "" : ";", key->name);
    for (size_t i = 0; i < texts.count; i++)
        buffer_printf(out, "%s = %s\n", key->name, texts.items[i]);
    string_list_free(&texts);
}

void settings_append_ini(const struct settings *settings, struct buffer *out)
{
    const struct key *key = keys;
    for (; !key_is_of_hook(key); key++) {
        if (key == keys || strcmp(key[-1].section, key->section) != 0)
            buffer_printf(out, "%s[%s]\n", key == keys ? "" : "\n", key->section);
        append_key(out, key, settings);
    }
    for (size_t i = 0; i < settings->hook_count; i++) {
        buffer_printf(out, "\n[" HOOK_SECTION " %s]\n", settings->hooks[i].name);
        for (const struct key *own = key; own < keys + key_count; own++)
            append_key(out, own, &settings->hooks[i]);
    }
}

static json_t *key_to_json(const struct key *key, const void *record)
{
    if (key->type >= KEY_COMMAND)
        return json_from_list((const void *)((const char *)record + key->offset));
    struct string_list texts = {0};
    json_t *value = NULL;
    if (key_texts(key, record, &texts))
        value = json_repaired_string(texts.count ? quoting_unwrap(texts.items[0]) : "");
    string_list_free(&texts);
    return value;
}

static bool add_key(json_t *document, const char *section, const struct key *key, const void *record)
{
    if (!section || (!json_object_get(document, section) && json_object_set_new(document, section, json_object())))
        return false;
    return json_object_set_new(json_object_get(document, section), key->name, key_to_json(key, record)) == 0;
}

json_t *settings_to_json(const struct settings *settings)
{
    json_t *document = json_object();
    bool ok = true;
    for (const struct key *key = keys; ok && key < keys + key_count; key++) {
        ok = key_is_of_hook(key) || add_key(document, key->section, key, settings);
        for (size_t i = 0; ok && key_is_of_hook(key) && i < settings->hook_count; i++) {
            char *section = text_format(HOOK_SECTION " %s", settings->hooks[i].name);
            ok = add_key(document, section, key, &settings->hooks[i]);
            free(section);
        }
    }
    if (ok)
        return document;
    json_decref(document);
    return NULL;
}
