/* folded.h: CPU samples as flame graph tools read them. */
#pragma once
#include "snapshot/input.h"

/* A line for each stack, sorted: "outer;inner COUNT". Where there are several processes, each is its stacks' root.
 * It fails when the input has no samples. */
bool folded_write(struct input *input, struct byte_sink *sink, struct error *err);
