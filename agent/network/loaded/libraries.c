#include "network/libraries.h"
#include <dlfcn.h>
#include <string.h>

struct curl_functions curl;
struct nats_functions nats;

/* `table` has one pointer for each of the names, which end with NULL. */
static bool load(const char *file, const char *const *names, void *table, struct error *err)
{
    void *library = dlopen(file, RTLD_NOW), *function = NULL;
    for (size_t i = 0; library && names[i] && (function = dlsym(library, names[i])); i++)
        memcpy((char *)table + i * sizeof function, &function, sizeof function);
    return function || error_set(err, CAUSE_MISSING, "%s; install the package that holds %s", dlerror(), file);
}

#define NAME_OF(name) #name,

bool libraries_load_curl(struct error *err)
{
    return load(CURL_LIBRARY_FILE, (const char *[]){CURL_FUNCTIONS(NAME_OF) NULL}, &curl, err);
}

bool libraries_load_nats(struct error *err)
{
    return load(NATS_LIBRARY_FILE, (const char *[]){NATS_FUNCTIONS(NAME_OF) NULL}, &nats, err);
}
