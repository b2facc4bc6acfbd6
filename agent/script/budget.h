/* budget.h: keeps the causes within causes.budget, and any one of them from flooding the user ring. A cause that
 * passes a limit pauses for every target, and resumes by itself. Use from the loop's thread. */
#pragma once
#include "config/settings.h"
#include "script/router.h"

struct budget;

/* `needs` are those in force at any time. `changed` is called from a timer, with a sentence, once a cause has paused
 * or resumed. NULL when out of memory. */
struct budget *budget_create(uv_loop_t *loop, const struct settings *settings, const struct needs *needs,
                             void (*changed)(void *context, const char *sentence), void *context);
void budget_close(struct budget *budget); /* Accepts NULL. The loop must run on to free it. */

/* Charges each event of a cause that is on. */
struct tap_listener *budget_listener(struct budget *budget);
/* For a cost that no event shows. */
void budget_charge(struct budget *budget, enum record_kind kind, uint32_t pid, int64_t cpu_time);
void budget_forget(struct budget *budget, uint32_t pid); /* The process has ended. */

unsigned budget_paused(const struct budget *budget); /* RECORD_BIT of each. */
/* A new array of the latest pauses, oldest first: {"cause", "from", "to", "text"}. One in force has no "to". */
json_t *budget_pauses(const struct budget *budget);
/* Adds a sentence for each pause in force, and one for each other cause that has paused before. */
void budget_status(const struct budget *budget, struct string_list *notes);
