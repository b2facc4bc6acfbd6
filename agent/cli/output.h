/* output.h: what commands print. Results go to standard output, all else to standard error. */
#pragma once
#include "base/json.h"

/* Prints the error and returns the exit status that its cause calls for. */
int output_failure(const struct error *err);
/* Prints one line of results. Control characters in it become visible, so text from events is safe to pass. */
void output_line(const char *format, ...) PRINTF_LIKE(1, 2);
/* Prints a document on one line, or indented on a terminal. */
void output_json(const json_t *document);
bool output_is_terminal(void);
/* On a terminal, unless NO_COLOR is set. */
bool output_has_colour(void);
