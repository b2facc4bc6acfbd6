/* Which files a script may have the agent read. The agent may be root, and a script may come from anyone. */
#include "base/text.h"
#include "os/platform.h"
#include "recorder/script_state.h"
#include <stdlib.h>

#define MOST_TYPED_GLOBS 256

static size_t count_separators(const char *path)
{
    size_t count = 0;
    for (; *path; path++)
        count += path_is_separator(*path);
    return count;
}

/* Windows takes either slash, and a glob knows only one. */
static char *with_plain_slashes(char *path)
{
    for (char *at = path; at && *at; at++)
        if (path_is_separator(*at))
            *at = '/';
    return path;
}

/* The glob with the links resolved in the folders before its first wildcard, since paths are judged resolved. */
static char *resolve_folders(const char *glob)
{
    size_t fixed = strcspn(glob, "*?");
    while (fixed > 0 && !path_is_separator(glob[fixed - 1]))
        fixed--;
    char *folder = text_copy_part(glob, fixed);
    char *resolved = folder ? path_resolve(folder, NULL) : NULL;
    char *result = resolved ? path_join(resolved, glob + fixed) : text_copy(glob);
    free(resolved);
    free(folder);
    return with_plain_slashes(result);
}

static bool path_matches(const char *glob, const char *path)
{
    bool minds_case = this_platform == PLATFORM_LINUX;
    return glob_match(glob, path) && (!minds_case || strncmp(glob, path, strcspn(glob, "*?")) == 0);
}

/* They are resolved once, so that a link planted later does not move what is allowed. */
static bool resolve_allowed_globs(struct script *script)
{
    const struct string_list *globs = &script->host->settings->triggers.allow_read;
    bool ok = true;
    for (size_t i = script->allowed_globs.count; ok && i < globs->count; i++) {
        char *resolved = resolve_folders(globs->items[i]);
        ok = resolved && string_list_add(&script->allowed_globs, resolved);
        free(resolved);
    }
    return ok;
}

static bool is_within_typed_folder(const char *glob, const char *folder)
{
    size_t length = strlen(folder);
    return length > 1 && !strpbrk(folder, "*?") && text_starts_with(glob, folder) && !strstr(glob + length, "..") &&
           (path_is_separator(glob[length]) || path_is_separator(folder[length - 1]));
}

static bool is_quoted_in(const char *text, const char *glob)
{
    size_t length = strlen(glob);
    for (const char *at = text; length && (at = strstr(at, glob)); at++)
        if (at > text && strchr("\"'[", at[-1]) && at[length] && strchr("\"']", at[length]))
            return true;
    return false;
}

/* Once a script typed with -e runs, a path may come from an event; so it must then stand in the text. */
static bool is_typed(const struct script *script, const char *glob)
{
    if (script->source.origin == SCRIPT_INLINE && (!script->description || is_quoted_in(script->source.text, glob)))
        return true;
    const struct string_list *params = script->host->params;
    for (size_t i = 0; params && i < params->count; i++) {
        const char *value = strchr(params->items[i], '=');
        if (value && (strcmp(value + 1, glob) == 0 || is_within_typed_folder(glob, value + 1)))
            return true;
    }
    return false;
}

/* Either glob may be the wider one. Each file is judged again when it is read. */
static bool meets_allowed_glob(const struct script *script, const char *absolute)
{
    char *resolved = resolve_folders(absolute);
    bool meets = false;
    for (size_t i = 0; resolved && !meets && i < script->allowed_globs.count; i++)
        meets = path_matches(script->allowed_globs.items[i], resolved) ||
                path_matches(resolved, script->allowed_globs.items[i]);
    free(resolved);
    return meets;
}

bool script_permit_glob(struct script *script, const char *glob, struct error *err)
{
    if (script->host->is_replay)
        return true;
    char *absolute = path_absolute(NULL, glob);
    bool ok = (absolute && resolve_allowed_globs(script)) || error_no_memory(err);
    if (ok && is_typed(script, glob) && script->typed_globs.count < MOST_TYPED_GLOBS)
        ok = string_list_add_once(&script->typed_globs, absolute) || error_no_memory(err);
    else if (ok && !meets_allowed_glob(script, absolute))
        ok = error_set(err, CAUSE_USAGE,
                       "this script may not read %s%s; allow it with the setting triggers.allow_read, or pass the path "
                       "with --set",
                       absolute, path_is_absolute(glob) ? "" : " (a relative path starts at the working folder)");
    free(absolute);
    return ok;
}

static bool matches_name_for_name(const char *glob, const char *path)
{
    return count_separators(glob) == count_separators(path) && path_matches(glob, path);
}

/* A typed name may itself be a link. A wildcard does not extend that trust to whatever link it happens to match. */
static bool typed_glob_covers(const char *glob, const char *path)
{
    char *resolved = strpbrk(glob, "*?") ? resolve_folders(glob) : with_plain_slashes(path_resolve(glob, NULL));
    bool covers = resolved && matches_name_for_name(resolved, path);
    free(resolved);
    return covers;
}

bool script_may_read(const struct script *script, const char *path)
{
    char *plain = with_plain_slashes(text_copy(path));
    bool may = false;
    for (size_t i = 0; plain && !may && i < script->allowed_globs.count; i++)
        may = path_matches(script->allowed_globs.items[i], plain);
    /* As typed first: resolving the other globs would wait for their disks, on the loop's thread. */
    for (size_t i = 0; plain && !may && i < script->typed_globs.count; i++)
        may = matches_name_for_name(script->typed_globs.items[i], plain);
    for (size_t i = 0; plain && !may && i < script->typed_globs.count; i++)
        may = typed_glob_covers(script->typed_globs.items[i], plain);
    free(plain);
    return may;
}
