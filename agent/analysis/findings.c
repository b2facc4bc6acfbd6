#include "analysis/findings.h"
#include "analysis/documents.h"
#include "analysis/model_transfer.h"
#include "base/timestamp.h"
#include "base/units.h"
#include <math.h>

#define FURTHEST_SECONDS 9e9

static bool run_analyser(struct analyst *analyst, const struct analyser *analyser, struct error *err)
{
    uint32_t line;
    json_t *result =
        analyst_call(analyst, "run", json_pack("{so}", "text", json_repaired_string(analyser->text)), &line, err);
    if (result) {
        json_decref(result);
        return true;
    }
    err->cause = CAUSE_USAGE;
    return line ? error_wrap(err, "%s:%u", analyser->label, line) : error_wrap(err, "%s", analyser->label);
}

/* Analysers count in seconds from the focus, and people read times. */
static void restore_time(const struct walker *walker, json_t *object)
{
    double seconds = fmax(-FURTHEST_SECONDS, fmin(FURTHEST_SECONDS, json_number_value(json_object_get(object, "at"))));
    json_object_del(object, "at");
    json_object_set_new(object, "time", json_from_time(time_add(walker->focus, llround(seconds * (double)SECOND))));
}

/* Lua's tables have no order, and no nulls. */
static void put_in_order(json_t *object, const char *const *keys)
{
    for (; *keys; keys++) {
        json_t *member = json_incref(json_object_get(object, *keys));
        json_object_del(object, *keys);
        json_object_set_new(object, *keys, member ? member : json_null());
    }
}

#define PUT_IN_ORDER(object, ...) put_in_order(object, (const char *const[]){__VA_ARGS__, NULL})

static void finish_document(const struct walker *walker, json_t *document)
{
    size_t i, j;
    json_t *finding, *each, *symptom = json_object_get(document, "symptom");
    json_array_foreach (json_object_get(document, "findings"), i, finding) {
        PUT_IN_ORDER(finding, "kind", "culprit", "confidence", "share", "host", "container", "pod", "summary",
                     "details", "advice", "evidence");
        json_array_foreach (json_object_get(finding, "evidence"), j, each) {
            restore_time(walker, each);
            PUT_IN_ORDER(each, "time", "seconds", "kind", "name", "pid", "tid", "stack");
        }
    }
    restore_time(walker, symptom);
    PUT_IN_ORDER(symptom, "type", "name", "time", "seconds", "unfinished", "usual_seconds", "pid", "tid", "account");
    json_array_foreach (json_object_get(symptom, "account"), i, each)
        PUT_IN_ORDER(each, "state", "seconds", "share");
    PUT_IN_ORDER(document, "findings", "missing", "symptom");
    if (input_hosts(walker->input))
        json_object_set(document, "hosts", json_object_get(input_manifest(walker->input), "hosts"));
}

json_t *findings_make(struct walker *walker, const struct analyser *analysers, size_t analyser_count, struct error *err)
{
    struct model model;
    struct analyst *analyst = NULL;
    bool is_ready =
        model_build(&model, walker, err) && ((analyst_start(&analyst, err) && model_transfer(&model, analyst, err)) ||
                                             error_wrap(err, "running the analysers"));
    model_free(&model);
    for (size_t i = 0; is_ready && i < analyser_count; i++)
        is_ready = run_analyser(analyst, &analysers[i], err);
    uint32_t line;
    json_t *document = is_ready ? analyst_call(analyst, "conclude", json_object(), &line, err) : NULL;
    analyst_stop(analyst);
    if (document)
        finish_document(walker, document);
    return document;
}
