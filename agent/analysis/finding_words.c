#include "analysis/finding_words.h"
#include "base/array.h"
#include <string.h>

const char *findings_verdict(const json_t *document)
{
    const json_t *first = json_array_get(json_object_get(document, "findings"), 0);
    if (first)
        return json_text_of(first, "summary");
    return json_is_object(json_object_get(document, "symptom"))
               ? "The recording does not show the cause."
               : "Nothing is blamed: the recording shows no slow or failing request, stuck or spinning thread, or "
                 "crash.";
}

const char *findings_phrase(const json_t *part)
{
    static const char *const phrases[][2] = {{"runnable", "waiting for a CPU"},
                                             {"lock", "locks"},
                                             {"wait", "other waits"},
                                             {"call", "calls"},
                                             {"query", "queries"},
                                             {"connection", "waiting for a connection"},
                                             {"file", "files"},
                                             {"gc", "GC pauses"},
                                             {"await", "awaiting something else"}};
    const char *state = json_text_of(part, "state");
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (strcmp(state, phrases[i][0]) == 0)
            return phrases[i][1];
    return state;
}
