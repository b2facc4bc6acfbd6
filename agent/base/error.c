#include "base/error.h"
#include "base/text.h"
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Longer than a message, so that text_put makes the cut, between characters. */
#define DRAFT_CAPACITY 2200

static void join(struct error *err, const char *first, const char *separator, const char *second)
{
    char draft[2 * DRAFT_CAPACITY];
    snprintf(draft, sizeof draft, "%s%s%s", first, separator, second);
    text_put(err->message, sizeof err->message, draft);
}

#define FORMAT_DRAFT(draft, format)                                                                                    \
    do {                                                                                                               \
        va_list arguments;                                                                                             \
        va_start(arguments, format);                                                                                   \
        vsnprintf(draft, sizeof(draft), format, arguments);                                                            \
        va_end(arguments);                                                                                             \
    } while (0)

bool error_set(struct error *err, enum cause cause, const char *format, ...)
{
    if (!err)
        return false;
    char draft[DRAFT_CAPACITY];
    FORMAT_DRAFT(draft, format);
    err->cause = cause;
    text_put(err->message, sizeof err->message, draft);
    return false;
}

bool error_wrap(struct error *err, const char *format, ...)
{
    if (!err)
        return false;
    char draft[DRAFT_CAPACITY];
    FORMAT_DRAFT(draft, format);
    join(err, draft, ": ", err->message);
    return false;
}

bool error_advise(struct error *err, const char *format, ...)
{
    if (!err)
        return false;
    char draft[DRAFT_CAPACITY];
    FORMAT_DRAFT(draft, format);
    join(err, err->message, "; ", draft);
    return false;
}

static enum cause cause_of_errno(int number)
{
    switch (number) {
    case ENOMEM:
        return CAUSE_MEMORY;
    case ENOENT:
    case ESRCH:
        return CAUSE_MISSING;
    case EEXIST:
        return CAUSE_EXISTS;
    case EACCES:
    case EPERM:
    case EROFS:
        return CAUSE_DENIED;
    case ENOSPC:
        return CAUSE_NO_SPACE;
    case ETIMEDOUT:
        return CAUSE_TIMEOUT;
    default:
        return CAUSE_FAILED;
    }
}

bool error_from_errno(struct error *err, int number, const char *format, ...)
{
    if (!err)
        return false;
    char draft[DRAFT_CAPACITY];
    FORMAT_DRAFT(draft, format);
    err->cause = cause_of_errno(number);
    join(err, draft, ": ", strerror(number));
    return false;
}

bool error_no_memory(struct error *err)
{
    return error_set(err, CAUSE_MEMORY, "out of memory");
}
