#include "os/boot.h"
#include <stdio.h>
#include <windows.h>

#define BOOT_COUNT_KEY L"SYSTEM\\CurrentControlSet\\Control\\Session Manager\\Memory Management\\PrefetchParameters"

struct boot_id boot_id(void)
{
    struct boot_id id = {0};
    DWORD count, size = sizeof count;
    if (RegGetValueW(HKEY_LOCAL_MACHINE, BOOT_COUNT_KEY, L"BootId", RRF_RT_REG_DWORD, NULL, &count, &size) ==
        ERROR_SUCCESS)
        snprintf(id.text, sizeof id.text, "%lu", (unsigned long)count);
    return id;
}
