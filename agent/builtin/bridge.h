/* bridge.h: the provider that forwards DiagnosticListener events, with the properties that its filter names.
 *
 * A filter must name no event that makes a library create an Activity (HttpRequestIn, HttpRequestOut, [AS]...), and no
 * property whose getter has an effect: either changes what the application sends and exports. */
#pragma once
#include "builtin/deriver.h"

#define BRIDGE_PROVIDER "Microsoft-Diagnostics-DiagnosticSource"
/* The keywords are for events, and against the filters that the provider would add itself. */
#define BRIDGE_SPEC(filters) BRIDGE_PROVIDER ":0x802:4:FilterAndPayloadSpecs=\"" filters "\""
#define BRIDGE_FILTER(listener, event, properties) listener "/" event ":-" properties "\n"
#define BRIDGE_MOST_TEXTS 128 /* Another listener may ask for more properties than ours. */

struct bridged {
    const struct stored_text *name; /* The listener's event's. */
    size_t count;
    struct stored_text texts[BRIDGE_MOST_TEXTS];
};

/* False for an event with no name. */
bool bridged_read(const struct event *event, struct bridged *out);
/* NULL when it is missing. */
const struct stored_text *bridged_property(const struct bridged *bridged, const char *ascii_key);
/* "" when it is missing. Text is cut to fit. */
void bridged_text(struct deriver *deriver, const struct bridged *bridged, const char *ascii_key, char *out,
                  size_t capacity);
int64_t bridged_integer(struct deriver *deriver, const struct bridged *bridged, const char *ascii_key);
