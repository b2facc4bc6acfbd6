/* Windows' containers are not told apart: their processes count as the machine's. */
#include "os/container.h"

void container_identify(uint32_t pid, char id[CONTAINER_ID_LENGTH + 1])
{
    (void)pid;
    *id = '\0';
}

void container_look_up(struct container *container)
{
    (void)container;
}

bool container_confines_agent(void)
{
    return false;
}
