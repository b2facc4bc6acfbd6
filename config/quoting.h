/* quoting.h: quotes and comments in a setting's value. There are no backslash escapes, so Windows paths stay as they
 * are; inside quotes, a doubled quote stands for one. */
#pragma once
#include "base/buffer.h"
#include "base/string_list.h"

/* These three change the text in place, and return what is left of it. */
char *quoting_trim(char *text);
/* A comment begins with ; or # at the start or after white space, outside quotes. */
char *quoting_cut_comment(char *text);
/* Removes one pair of quotes if it encloses the whole text. */
char *quoting_unwrap(char *text);

/* Adds the words of `text`, which any of `separators` divide outside quotes, trimmed and with their quotes removed. */
bool quoting_split(const char *text, const char *separators, struct string_list *words, struct error *err);
/* Appends one word, in quotes if it would otherwise be divided or cut. */
void quoting_append(struct buffer *out, const char *word);
