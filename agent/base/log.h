/* log.h: messages for the operator, on standard error. Any thread may log; text is made safe for a terminal. */
#pragma once
#include "base/error.h"

enum log_level { LOG_LEVEL_INFO, LOG_LEVEL_WARNING, LOG_LEVEL_ERROR };

void log_info(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
void log_error(const char *format, ...) PRINTF_LIKE(1, 2);

/* Sends lines to `sink` instead; NULL restores standard error. Call it while no other thread logs. */
void log_redirect(void (*sink)(void *context, enum log_level level, const char *line), void *context);
/* "", "warning: " or "error: ". */
const char *log_level_prefix(enum log_level level);
