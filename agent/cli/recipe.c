#include "cli/recipe.h"

#include "base/string_list.h"
#include "base/text.h"

#include <string.h>

#define COMMENT "-- "
#define PARAM_CALL "= param(\""

static size_t stem_size(const struct embedded_file *file)
{
    return strcspn(file->name, ".");
}

static json_t *describe_param(const char *name)
{
    size_t name_size = strcspn(name, "\"");
    const char *value = name + name_size + strspn(name + name_size, "\", {}");
    const char *help = strstr(value, COMMENT);
    help = help ? help + strlen(COMMENT) : "";
    return json_pack("{s:s%, s:s%, s:s%}", "name", name, name_size, "default", value, strcspn(value, "\")"), "help",
                     help, strcspn(help, "\n"));
}

json_t *recipe_describe(const struct embedded_file *file)
{
    json_t *params = json_array();
    for (const char *at = file->text; params && (at = strstr(at, PARAM_CALL));) {
        at += strlen(PARAM_CALL);
        if (json_array_append_new(params, describe_param(at)) != 0) {
            json_decref(params);
            return NULL;
        }
    }
    const char *summary = file->text + strlen(COMMENT);
    return json_pack("{s:s%, s:s%, s:o}", "name", file->name, stem_size(file), "summary", summary,
                     strcspn(summary, "\n"), "params", params);
}

const struct embedded_file *recipe_find(const char *name, struct error *err)
{
    struct string_list stems = {0};
    struct suggestion suggestion = {.wanted = name};
    const struct embedded_file *file = recipe_files;
    for (; file->name && !text_same(name, file->name); file++) {
        if (!string_list_addf(&stems, "%.*s", (int)stem_size(file), file->name))
            continue;
        if (text_same(name, stems.items[stems.count - 1]))
            break;
        suggestion_offer(&suggestion, stems.items[stems.count - 1]);
    }
    if (!file->name) {
        error_set(err, CAUSE_USAGE, "there is no recipe named \"%s\"", name);
        if (suggestion.best)
            error_advise(err, "did you mean %s?", suggestion.best);
        else
            error_advise(err, "`flightrec recipes` lists them");
    }
    string_list_free(&stems);
    return file->name ? file : NULL;
}
