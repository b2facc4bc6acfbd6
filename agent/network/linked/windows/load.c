#include "network/libraries.h"

bool libraries_load_curl(struct error *err)
{
    (void)err;
    return true;
}

bool libraries_load_nats(struct error *err)
{
    (void)err;
    return true;
}
