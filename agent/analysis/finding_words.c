#include "analysis/finding_words.h"
#include "base/array.h"
#include <math.h>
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

void findings_describe_clock(struct buffer *out, const json_t *hosts, size_t index)
{
    const json_t *host = json_array_get(hosts, index), *error = json_object_get(host, "error_seconds");
    const char *first = json_text_of(json_array_get(hosts, 0), "name");
    double offset = json_number_value(json_object_get(host, "offset_seconds"));
    buffer_clear(out);
    if (index == 0)
        buffer_append_text(out, "times are by its clock");
    else if (!json_is_number(error))
        buffer_printf(out, "its clock is taken to agree with that of %s, since no calls show it", first);
    else if (offset == 0)
        buffer_printf(out, "its clock agrees with that of %s", first);
    else
        buffer_printf(out, "its clock is %.4f s %s that of %s", fabs(offset), offset > 0 ? "ahead of" : "behind",
                      first);
    if (index > 0 && json_is_number(error))
        buffer_printf(out, ", to within %.4f s", ceil(json_number_value(error) * 1e4) / 1e4);
    buffer_printf(out, "; %lld of its calls and requests were matched", json_count_of(host, "matched_calls"));
}
