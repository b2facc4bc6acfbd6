#include "script/source.h"
#include "base/array.h"
#include "base/encoding.h"
#include "base/text.h"
#include "base/unicode.h"
#include "os/file.h"
#include "triggers/recipes.h"
#include <stdlib.h>
#include <string.h>

#define LARGEST_SCRIPT ((size_t)1 << 20)
#define MOST_SCRIPTS 256
#define STEM_CAPACITY 81
#define EXTENSION ".lua"

static bool has_stem(const struct script_sources *sources, const char *stem)
{
    for (size_t i = 0; i < sources->count; i++)
        if (strcmp(sources->items[i].stem, stem) == 0)
            return true;
    return false;
}

static char *printable(const char *text, size_t size)
{
    struct buffer out = {0};
    utf8_append_printable(&out, text, size);
    return buffer_take(&out);
}

static char *unique_stem(const struct script_sources *sources, const char *file_name)
{
    const char *dot = strrchr(file_name, '.');
    char *whole = printable(file_name, dot && dot > file_name ? (size_t)(dot - file_name) : strlen(file_name));
    char base[STEM_CAPACITY];
    text_put(base, sizeof base, whole ? whole : "script");
    free(whole);
    char *stem = text_copy(base);
    for (unsigned number = 2; stem && has_stem(sources, stem); number++) {
        free(stem);
        stem = text_format("%s-%u", base, number);
    }
    return stem;
}

static bool add_source(struct script_sources *sources, enum script_origin origin, const char *label, const void *data,
                       size_t size, struct error *err)
{
    if (sources->count == MOST_SCRIPTS)
        return error_set(err, CAUSE_USAGE, "an agent runs at most %d scripts; put more rules in each", MOST_SCRIPTS);
    if (size > 0 && *(const char *)data == '\x1b')
        return error_set(err, CAUSE_USAGE, "%s: this is Lua bytecode; give the script's text instead", label);
    struct buffer text = {0};
    if (!text_decode_file(data, size, &text, err)) {
        buffer_free(&text);
        return error_wrap(err, "%s", label);
    }
    struct script_source source = {origin, printable(label, strlen(label)),
                                   unique_stem(sources, origin == SCRIPT_INLINE ? "inline" : path_name(label)),
                                   buffer_take(&text)};
    if (source.label && source.stem && source.text &&
        ARRAY_RESERVE(sources->items, sources->capacity, sources->count + 1)) {
        sources->items[sources->count++] = source;
        return true;
    }
    free(source.label);
    free(source.stem);
    free(source.text);
    return error_no_memory(err);
}

static bool add_recipe(struct script_sources *sources, const char *name, struct error *err)
{
    char *file_name = text_format("%s%s", name, EXTENSION);
    if (!file_name)
        return error_no_memory(err);
    struct suggestion suggestion = {.wanted = text_ends_with(name, EXTENSION) ? name : file_name};
    for (const struct embedded_file *each = recipe_files; each->name; each++)
        suggestion_offer(&suggestion, each->name);
    const struct embedded_file *recipe = embedded_find(recipe_files, file_name);
    free(file_name);
    if (recipe)
        return add_source(sources, SCRIPT_RECIPE, name, recipe->text, recipe->size, err);

    error_set(err, CAUSE_USAGE, "%s: there is no such file or recipe", name);
    if (strchr(name, '('))
        return error_advise(err, "a rule typed in place needs -e before it");
    if (suggestion.best)
        return error_advise(err, "did you mean the recipe %.*s?", (int)(strlen(suggestion.best) - strlen(EXTENSION)),
                            suggestion.best);
    return error_advise(err, "`flightrec recipes` lists the recipes");
}

static bool add_named(struct script_sources *sources, const char *name, struct error *err)
{
    struct file_info info;
    struct error why = {0};
    bool exists = path_describe(name, &info, &why);
    if (exists ? info.is_folder && !strpbrk(name, "/\\") : why.cause == CAUSE_MISSING)
        return add_recipe(sources, name, err);
    struct buffer data = {0};
    bool ok = file_read_whole(name, LARGEST_SCRIPT, &data, err) &&
              add_source(sources, SCRIPT_FILE, name, buffer_text(&data), data.size, err);
    buffer_free(&data);
    return ok;
}

bool script_sources_read(const struct string_list *names, const struct string_list *inline_texts,
                         struct script_sources *out, struct error *err)
{
    *out = (struct script_sources){0};
    bool ok = true;
    for (size_t i = 0; ok && names && i < names->count; i++)
        ok = add_named(out, names->items[i], err);
    for (size_t i = 0; ok && inline_texts && i < inline_texts->count; i++)
        ok = add_source(out, SCRIPT_INLINE, "-e", inline_texts->items[i], strlen(inline_texts->items[i]), err);
    if (!ok && err)
        err->cause = CAUSE_USAGE;
    return ok;
}

void script_sources_free(struct script_sources *sources)
{
    for (size_t i = 0; i < sources->count; i++) {
        free(sources->items[i].label);
        free(sources->items[i].stem);
        free(sources->items[i].text);
    }
    free(sources->items);
    *sources = (struct script_sources){0};
}

void script_source_locate(const struct script_source *source, uint32_t line, const char *text,
                          char out[SCRIPT_FAULT_CAPACITY])
{
    struct buffer located = {0};
    buffer_append_text(&located, source->label);
    if (line)
        buffer_printf(&located, ":%u", (unsigned)line);
    buffer_printf(&located, ": %s", text);
    text_put(out, SCRIPT_FAULT_CAPACITY, buffer_text(&located));
    buffer_free(&located);
}
