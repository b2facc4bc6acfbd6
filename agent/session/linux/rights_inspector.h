/* rights_inspector.h: for doctor, the capabilities, mounts and seccomp rules that a container may lack. */
#pragma once
#include "session/inspector.h"

extern const struct inspector rights_inspector;
