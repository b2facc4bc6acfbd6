/* recipes.h: the ready-made scripts of this folder, embedded at build time. */
#pragma once
#include "base/embedded.h"

/* Each is named by its file: "slow-request.lua". */
extern const struct embedded_file recipe_files[];
