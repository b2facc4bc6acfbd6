/* causes.h: what explains each symptom, what each cause turns on, and what its events cost. */
#pragma once
#include "event/needs.h"
#include "event/schema.h"

/* RECORD_BIT of what explains a symptom that this built-in source shows. */
unsigned causes_explaining(const char *source_name);
/* Adds the providers and metrics of needs->causes. Call it last. */
bool causes_add_needs(struct needs *needs, struct error *err);
/* Which cause turns on events of this type, and about how long one keeps the application's thread. False when none
 * does, and for the events of requests, which several causes and the rules share. */
bool cause_of_event(const struct schema *schema, enum record_kind *kind, uint32_t *nanoseconds);

/* For users: what each cause records, and what that costs the application. By kind. */
extern const struct cause_summary {
    const char *what, *cost;
} cause_summaries[RECORD_KIND_COUNT];
