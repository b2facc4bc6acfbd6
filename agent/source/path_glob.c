#include "source/path_glob.h"

#include "base/text.h"
#include "os/platform.h"

#include <stdlib.h>

static size_t name_size(const char *path)
{
    size_t size = 0;
    while (path[size] && !path_is_separator(path[size]))
        size++;
    return size;
}

static bool is_folder(const char *path)
{
    struct file_info info;
    return path_describe(path, &info, NULL) && info.is_folder;
}

/* Adds `folder` + NAME + `suffix` for each of its names that `pattern` matches. */
static bool add_matches(const char *folder, const char *pattern, const char *suffix, struct string_list *out,
                        struct error *err)
{
    const char *listed = *folder ? folder : ".";
    struct string_list names = {0};
    bool ok = !is_folder(listed) || folder_list(listed, &names, err);
    /* Backwards, since dated names put the newest last. */
    for (size_t i = names.count; ok && i > 0 && out->count < PATH_GLOB_MOST; i--) {
        if (glob_match(pattern, names.items[i - 1]))
            ok = string_list_addf(out, "%s%s%s", folder, names.items[i - 1], suffix) || error_no_memory(err);
    }
    string_list_free(&names);
    return ok;
}

/* How much of the glob comes before its first name with a wildcard. */
static size_t plain_size(const char *glob)
{
    size_t size = strcspn(glob, "*?");
    while (glob[size] && size && !path_is_separator(glob[size - 1]))
        size--;
    return size;
}

/* Replaces each prefix by its matches for the name at *rest and the plain names after it, and moves *rest on. */
static bool expand_level(struct string_list *prefixes, const char **rest, struct error *err)
{
    size_t pattern_size = name_size(*rest), suffix_size = plain_size(*rest + pattern_size);
    char *pattern = text_copy_part(*rest, pattern_size), *suffix = text_copy_part(*rest + pattern_size, suffix_size);
    struct string_list matches = {0};
    bool ok = (pattern && suffix) || error_no_memory(err);
    for (size_t i = 0; pattern && suffix && i < prefixes->count; i++)
        ok = add_matches(prefixes->items[i], pattern, suffix, &matches, err) && ok;
    free(pattern);
    free(suffix);
    string_list_free(prefixes);
    *prefixes = matches;
    *rest += pattern_size + suffix_size;
    return ok;
}

bool path_glob_expand(const char *glob, struct string_list *paths, struct error *err)
{
    const char *rest = glob + plain_size(glob);
    bool ok = string_list_addf(paths, "%.*s", (int)(rest - glob), glob) || error_no_memory(err);
    while (*rest)
        ok = expand_level(paths, &rest, err) && ok;
    return ok;
}
