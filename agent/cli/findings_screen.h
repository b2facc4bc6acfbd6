/* findings_screen.h: findings as people read them. */
#pragma once
#include "base/json.h"

/* Prints all that findings_make gave. */
void findings_screen_print(const json_t *document);
