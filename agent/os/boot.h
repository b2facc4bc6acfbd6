/* boot.h: this run of the machine, for measuring time across restarts of the agent without the wall clock. */
#pragma once

struct boot_id {
    char text[40]; /* Empty when the system does not tell. */
};

struct boot_id boot_id(void);
