/* Any settings file either is refused, or is written out as one that loads to the same values. */
#include "config/settings.h"
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static bool load_and_write(const void *data, size_t size, struct buffer *written)
{
    int file = memfd_create("settings", 0);
    if (file < 0 || write(file, data, size) != (ssize_t)size)
        abort();
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct error err;
    struct settings settings;
    bool ok = settings_load(&(struct settings_input){.file = path}, &settings, &err);
    if (ok)
        settings_append_ini(&settings, written);
    settings_free(&settings);
    close(file);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer first = {0}, second = {0};
    if (load_and_write(data, size, &first) &&
        (!load_and_write(first.data, first.size, &second) || strcmp(buffer_text(&first), buffer_text(&second)) != 0))
        abort();
    buffer_free(&first);
    buffer_free(&second);
    return 0;
}
