/* findings.h: the likely causes of what an input shows. `explain`, `show`, the report and hooks all say this. */
#pragma once
#include "analysis/walker.h"

#define FINDINGS_PASSES 2

/* A user's own, as source text. */
struct analyser {
    const char *label, *text;
};

/* {"findings", "missing", "symptom"}, as docs/explain.md describes them. It walks the input twice, before or after any
 * other walk, and blocks on a worker process. NULL on failure; a fault in one of `analysers` is CAUSE_USAGE. */
json_t *findings_make(struct walker *walker, const struct analyser *analysers, size_t analyser_count,
                      struct error *err);
