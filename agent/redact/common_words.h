/* common_words.h: the words that say what went wrong and not to whom. */
#pragma once

/* NULL-ended. Each is lower-case words with a space after each. None is a usual name of a person. */
extern const char *const common_words[];
