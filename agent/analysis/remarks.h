/* remarks.h: the findings that a single event makes: moments, readings and losses. */
#pragma once
#include "analysis/field_text.h"
#include "analysis/observer.h"

/* These two take the derived events of dotnet.exception and process.exit. */
struct moment moment_of_exception(const struct event *event, struct text_scratch *scratch);
struct moment moment_of_exit(const struct event *event, struct text_scratch *scratch);
/* Tells the observer what an event with ROLE_METRIC, ROLE_COUNTER, ROLE_LOSS or ROLE_REMARK says. */
void remarks_tell(const struct observer *observer, enum type_role role, const struct event *event, int64_t offset,
                  struct text_scratch *scratch);
