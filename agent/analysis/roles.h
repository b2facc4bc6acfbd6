/* roles.h: what an event type means to a reader, judged by its name. */
#pragma once
#include "analysis/field_text.h"
#include "analysis/observer.h"

enum type_role role_of(const struct schema *schema);
/* For ROLE_START and ROLE_STOP: "PROVIDER/Stem", the name that the two share. */
void role_span_name(const struct schema *schema, char name[NAME_CAPACITY]);
/* Whether the provider itself declares it a start or a stop. */
bool role_is_declared(const struct schema *schema);
/* DiagnosticSource carries many kinds of work in one type of start. For those: "SOURCE/Work". */
bool role_work_name(const struct event *event, struct text_scratch *scratch, char name[NAME_CAPACITY]);
