#include "cli/service_options.h"
#include "cli/output.h"

#define MAX_NAME_LENGTH 64
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

const char *service_name_of(const struct invocation *invocation, struct error *err)
{
    const char *name = invocation_option(invocation, "name");
    if (!name)
        return "flightrec";
    size_t length = strspn(name, NAME_CHARACTERS);
    if (length > 0 && length <= MAX_NAME_LENGTH && name[length] == '\0' && name[0] != '-')
        return name;
    error_set(err, CAUSE_USAGE, "--name %s: use up to %d letters, digits, '_' and inner '-'", name, MAX_NAME_LENGTH);
    return NULL;
}

int service_conclude(struct string_list *done, const struct error *failure)
{
    for (size_t i = 0; i < done->count; i++)
        output_line("%s", done->items[i]);
    string_list_free(done);
    return failure ? output_failure(failure) : EXIT_DONE;
}
