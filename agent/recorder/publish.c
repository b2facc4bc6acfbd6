#include "base/log.h"
#include "event/own.h"
#include "os/clock.h"
#include "recorder/state.h"

void recorder_publish(struct recorder *recorder, const struct event *event)
{
    recorder->is_publishing = true;
    session_set_record(&recorder->sessions, event);
    router_publish(recorder->router, event);
    recorder->is_publishing = false;
    recorder->has_progressed = true;
}

void recorder_publish_text(struct recorder *recorder, const char *name, const char *text, const char *script)
{
    struct error err;
    builder_begin(&recorder->builder, OWN_PROVIDER, name);
    builder_text(&recorder->builder, "text", text);
    if (script)
        builder_text(&recorder->builder, "script", script);
    const struct event *event = builder_finish(&recorder->builder, clock_now(), &err);
    if (event)
        recorder_publish(recorder, event);
    else
        log_error("recording a %s: %s", name, err.message);
}
