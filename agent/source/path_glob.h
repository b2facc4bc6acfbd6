/* path_glob.h: the paths that a glob names. A star stays within one name, and case is ignored in a name with one. */
#pragma once
#include "base/string_list.h"

#define PATH_GLOB_MOST 4096

/* Fills an empty list with candidates spelt as the glob is, up to PATH_GLOB_MOST; those with a plain last name may not
 * exist. Fails if a folder that exists cannot be listed, having added the rest. */
bool path_glob_expand(const char *glob, struct string_list *paths, struct error *err);
