/* summary_screen.h: a summary (report/summary.h) as one screen of text. */
#pragma once
#include <jansson.h>

void summary_screen_print(const json_t *summary);
