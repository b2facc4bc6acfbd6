/* input_place.h: where an INPUT's name leads, and whether a snapshot there is as it was written. */
#pragma once
#include "snapshot/bundle.h"
#include <jansson.h>

/* A path as it is, else the folder of the snapshot with that id, or `latest`. A new string. */
char *input_locate(const char *name, const char *agent_dir, struct error *err);
/* *out stays NULL when the bundle is no snapshot. A newer format is CAUSE_TOO_NEW. */
bool input_load_manifest(const struct bundle *bundle, json_t **out, struct error *err);
/* Adds a sentence for each listed file that is missing or differs from its size or checksum. */
bool input_check_files(const struct bundle *bundle, const char *path, const json_t *manifest,
                       struct string_list *faults, struct error *err);
