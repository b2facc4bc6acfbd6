/* trace_events.h: an input as Trace Event JSON, which Perfetto, Chromium's tracing page and speedscope open. */
#pragma once
#include "snapshot/input.h"

/* Walks the input once. */
bool trace_events_write(struct input *input, struct byte_sink *sink, struct error *err);
