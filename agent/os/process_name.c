#include "base/text.h"
#include "base/unicode.h"
#include "os/process.h"

/* Either platform's paths, since a trace of one is read on the other. */
static void put_stem(const char *path, const char *extension_glob, char name[PROCESS_NAME_CAPACITY])
{
    const char *end = path + strlen(path), *start = end;
    while (start > path && start[-1] != '/' && start[-1] != '\\')
        start--;
    if (glob_match(extension_glob, start))
        end -= strlen(".exe");
    struct buffer stem = {0};
    utf8_append_repaired(&stem, start, (size_t)(end - start));
    text_put(name, PROCESS_NAME_CAPACITY, buffer_text(&stem));
    buffer_free(&stem);
}

void process_name_from_command(const char *program, const char *arguments, size_t size,
                               char name[PROCESS_NAME_CAPACITY])
{
    put_stem(program, "?*.exe", name);
    if (!text_same(name, "dotnet"))
        return;
    /* The host's own options each take a value. Any other word first is an SDK command. */
    bool is_value = false;
    for (const char *nul; size && (nul = memchr(arguments, 0, size));
         size -= (size_t)(nul + 1 - arguments), arguments = nul + 1) {
        if (is_value || text_starts_with(arguments, "--")) {
            is_value = !is_value;
        } else if (strcmp(arguments, "exec") != 0) {
            if (glob_match("?*.dll", arguments) || glob_match("?*.exe", arguments))
                put_stem(arguments, "?*.???", name);
            return;
        }
    }
}
