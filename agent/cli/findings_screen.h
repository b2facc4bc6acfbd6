/* findings_screen.h: findings as people read them. */
#pragma once
#include "base/json.h"

/* Prints all that findings_make gave. */
void findings_screen_print(const json_t *document);
/* What to say when there is no finding. */
const char *findings_screen_nothing(const json_t *document);
