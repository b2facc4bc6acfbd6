/* finding_words.h: what the terminal and the report both say around the findings that findings_make gives. */
#pragma once
#include "base/json.h"

/* The first finding's summary, or else a sentence that says why there is none. */
const char *findings_verdict(const json_t *document);
/* For a part of a symptom's account: "waiting for a CPU". */
const char *findings_phrase(const json_t *part);
/* Replaces the text with what is known of a host's clock. `hosts` is as `explain` and `show` give it. */
void findings_describe_clock(struct buffer *out, const json_t *hosts, size_t index);
