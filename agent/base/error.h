/* error.h: a failure with its cause, and the chain of what was being done. */
#pragma once
#include <stdbool.h>

#if defined(__clang__)
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))
#elif defined(__GNUC__)
#define PRINTF_LIKE(text, first) __attribute__((format(gnu_printf, text, first)))
#else
#define PRINTF_LIKE(text, first)
#endif

enum cause {
    CAUSE_NONE,
    CAUSE_FAILED,
    CAUSE_MEMORY,
    CAUSE_USAGE,   /* Bad arguments, settings or script: exit status 2. */
    CAUSE_DAMAGED, /* Input that is torn, foreign or past a limit. */
    CAUSE_TOO_NEW, /* A format from a later release: keep it untouched. */
    CAUSE_MISSING,
    CAUSE_EXISTS,
    CAUSE_DENIED,
    CAUSE_NO_SPACE,
    CAUSE_TIMEOUT,
    CAUSE_NO_AGENT, /* Exit status 3. */
};

struct error {
    enum cause cause;
    char message[1024];
};

/* All of these return false, for `return error_set(...)`, and accept a NULL err. */
bool error_set(struct error *err, enum cause cause, const char *format, ...) PRINTF_LIKE(3, 4);
/* Puts "CONTEXT: " before the message. */
bool error_wrap(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* Puts "; ADVICE" after the message. */
bool error_advise(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* "CONTEXT: the C library's text for number", with the cause that number implies. */
bool error_from_errno(struct error *err, int number, const char *format, ...) PRINTF_LIKE(3, 4);
bool error_no_memory(struct error *err);
