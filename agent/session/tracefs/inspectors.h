/* inspectors.h: what check, doctor, sessions and cleanup know of the kernel's feed and of USDT probes. */
#pragma once
#include "session/inspector.h"

extern const struct inspector tracefs_inspector, usdt_inspector;
