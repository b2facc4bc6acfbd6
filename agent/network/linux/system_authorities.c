#include "network/credentials.h"

void system_authorities_append(struct buffer *out)
{
    (void)out; /* OpenSSL reads the system's own. */
}
