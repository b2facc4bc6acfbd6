/* record_trace LIBRARY OPTIONS COMMAND: records the whole machine while a shell runs COMMAND, with the library behind
 * `dotnet-trace collect-linux`, which writes version 6 of nettrace. For a guest only. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MESSAGE_STARTED 4

typedef int listener(uint32_t kind, const char *text, size_t size);
typedef int recorder(const char *options, size_t size, listener *listen);

static const char *command;
static bool has_run, has_failed;

/* A result other than 0 ends the recording. */
static int on_message(uint32_t kind, const char *text, size_t size)
{
    if (size)
        fprintf(stderr, "%.*s\n", (int)size, text);
    if (kind != MESSAGE_STARTED)
        return has_run;
    has_failed = system(command) != 0; /* NOLINT(cert-env33-c) */
    has_run = true;
    return 0;
}

int main(int count, char **arguments)
{
    void *library = count == 4 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    recorder *record = library ? (recorder *)dlsym(library, "RecordTrace") : NULL;
    if (!record) {
        fprintf(stderr, "%s\n", count == 4 ? dlerror() : "usage: record_trace LIBRARY OPTIONS COMMAND");
        return 2;
    }
    command = arguments[3];
    return record(arguments[2], strlen(arguments[2]), on_message) != 0 || !has_run || has_failed;
}
