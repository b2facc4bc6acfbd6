/* model.h: what an input shows around its firing, as records: spans, samples, exceptions and the rest, each with its
 * thread, its request and its stack. docs/explain.md lists the kinds of record.
 *
 * Each pile has a fixed size. It keeps the longest, the failed and those nearest the firing, and the work of the 200
 * chief requests. Samples and allocations are thinned at random instead, least near the firing, and their weights make
 * up for it. */
#pragma once
#include "analysis/records.h"
#include "analysis/survey.h"

enum pile_kind {
    PILE_SPANS,
    PILE_WORK, /* What the followed requests did. */
    PILE_SAMPLES,
    PILE_ALLOCATIONS,
    PILE_MOMENTS,
    PILE_SIGHTINGS,
    PILE_READINGS,
    PILE_OUTPUT,
    PILE_UNFREED,
    PILE_COUNT
};

struct model {
    struct walker *walker;
    struct survey survey;
    struct pile piles[PILE_COUNT];
    struct stack_table stacks;
};

/* Walks the input twice. The model lasts no longer than the walker. On failure too, the caller frees it. */
bool model_build(struct model *model, struct walker *walker, struct error *err);
void model_free(struct model *model);
