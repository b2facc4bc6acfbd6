/* cautions.h: settings that are each valid, and yet would miss the incident. */
#pragma once
#include "config/settings.h"

/* The bytes of a snapshot whose rings are full. */
uint64_t settings_ring_bytes(const struct settings *settings);
/* Adds a sentence, with its remedy, for each. Fails only for lack of memory. */
bool settings_list_cautions(const struct settings *settings, struct string_list *cautions, struct error *err);
