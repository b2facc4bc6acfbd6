/* inspector.h: what check, doctor, sessions and cleanup know about .NET processes. */
#pragma once
#include "session/inspector.h"

extern const struct inspector eventpipe_inspector;
