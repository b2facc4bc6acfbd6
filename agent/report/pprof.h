/* pprof.h: CPU samples as pprof's profile.proto, gzipped. */
#pragma once
#include "snapshot/input.h"

/* It fails when the input has no samples. */
bool pprof_write(struct input *input, struct byte_sink *sink, struct error *err);
