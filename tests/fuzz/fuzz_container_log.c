/* A container's log file. What it wrote is never longer than the log. */
#include "format/container_log.h"
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer errors = {0}, both = {0};
    container_log_decode((const char *)data, size, false, &errors);
    container_log_decode((const char *)data, size, true, &both);
    if (errors.size > both.size || both.size > size)
        abort();
    buffer_free(&errors);
    buffer_free(&both);
    return 0;
}
