#include "report/incident_scope.h"
#include "base/json.h"
#include "base/timestamp.h"
#include "base/units.h"
#include <math.h>
#include <stdlib.h>

#define LEAD_UP (2 * SECOND)
#define LONGEST_SECONDS 9e9
#define REQUEST_NUMBERS 999999999989u

struct incident_scope incident_scope_of(const struct walker *walker, const json_t *summary)
{
    const json_t *symptom = json_object_get(summary, "symptom"), *pid = json_object_get(symptom, "pid");
    struct incident_scope incident = {.began = walker->focus,
                                      .pid = json_is_integer(pid) ? (uint32_t)json_integer_value(pid) : EVENT_NO_ID};
    bool has_symptom = manifest_time(symptom, "time", &incident.began);
    double seconds = fmax(0, fmin(json_number_value(json_object_get(symptom, "seconds")), LONGEST_SECONDS));
    incident.from = incident.began;
    incident.to = time_add(incident.began, llround(seconds * (double)SECOND));
    if (!has_symptom && !walker->has_firing)
        incident.from = walker->first;
    else if (seconds == 0 || strcmp(json_text_of(symptom, "type"), "failure") == 0)
        incident.from = time_add(incident.began, -LEAD_UP);
    return incident;
}

void incident_scope_learn(struct incident_scope *incident, const struct event *event, uint64_t request)
{
    /* The symptom's time has been through floating point. */
    int64_t distance = llabs(time_between(incident->began, event->time));
    if (request && event->pid == incident->pid && (distance == 0 || (!incident->request && distance < MICROSECOND)))
        incident->request = request;
}

bool incident_scope_is_near(const struct incident_scope *incident, int64_t time)
{
    return time_between(time, incident->from) < SECOND && time_between(incident->to, time) < SECOND;
}

json_int_t request_number(uint64_t request)
{
    return request ? 1 + (json_int_t)(request % REQUEST_NUMBERS) : 0;
}
