/* fault_guard.h: survives a library's division or read that goes wrong on a file that it trusted. */
#pragma once
#include <stdbool.h>

/* False when `work` was left at a fault, so it must hold no lock there. A fault elsewhere does what it did before. */
bool fault_guard_run(void (*work)(void *context), void *context);
