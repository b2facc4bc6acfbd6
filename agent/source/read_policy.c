#include "source/read_policy.h"
#include "base/text.h"
#include "os/platform.h"
#include <stdlib.h>
#include <string.h>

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

bool read_policy_merge(struct read_policy *policy, const struct read_policy *other)
{
    return string_list_merge(&policy->allowed, &other->allowed) && string_list_merge(&policy->typed, &other->typed);
}

void read_policy_free(struct read_policy *policy)
{
    string_list_free(&policy->allowed);
    string_list_free(&policy->typed);
}

bool read_policy_allow(struct read_policy *policy, const struct string_list *globs)
{
    bool ok = true;
    for (size_t i = 0; ok && i < globs->count; i++) {
        char *resolved = resolve_folders(globs->items[i]);
        ok = resolved && string_list_add(&policy->allowed, resolved);
        free(resolved);
    }
    return ok;
}

bool read_policy_overlaps(const struct read_policy *policy, const char *glob)
{
    char *resolved = resolve_folders(glob);
    bool overlaps = false;
    for (size_t i = 0; resolved && !overlaps && i < policy->allowed.count; i++)
        overlaps = path_matches(policy->allowed.items[i], resolved) || path_matches(resolved, policy->allowed.items[i]);
    free(resolved);
    return overlaps;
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

bool read_policy_allows(const struct read_policy *policy, const char *path)
{
    char *plain = with_plain_slashes(text_copy(path));
    bool may = false;
    for (size_t i = 0; plain && !may && i < policy->allowed.count; i++)
        may = path_matches(policy->allowed.items[i], plain);
    /* As typed first: resolving the other globs would wait for their disks. */
    for (size_t i = 0; plain && !may && i < policy->typed.count; i++)
        may = matches_name_for_name(policy->typed.items[i], plain);
    for (size_t i = 0; plain && !may && i < policy->typed.count; i++)
        may = typed_glob_covers(policy->typed.items[i], plain);
    free(plain);
    return may;
}
