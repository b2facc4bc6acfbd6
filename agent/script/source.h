/* source.h: from SCRIPT arguments and -e texts to the text of each script. */
#pragma once
#include "base/string_list.h"
#include <stdint.h>

#define SCRIPT_FAULT_CAPACITY 1024

enum script_origin { SCRIPT_FILE, SCRIPT_RECIPE, SCRIPT_INLINE };

struct script_source {
    enum script_origin origin;
    char *label; /* For messages: the path as given, the recipe's name, or "-e". */
    char *stem;  /* Names its rules; unique among the scripts of one agent. */
    char *text;  /* UTF-8. */
};

struct script_sources {
    struct script_source *items;
    size_t count, capacity;
};

/* Each name is a file or else a recipe. It blocks. Failures are CAUSE_USAGE. On failure too, the caller frees *out. */
bool script_sources_read(const struct string_list *names, const struct string_list *inline_texts,
                         struct script_sources *out, struct error *err);
void script_sources_free(struct script_sources *sources);

/* "LABEL:LINE: TEXT", or without the line when it is 0. */
void script_source_locate(const struct script_source *source, uint32_t line, const char *text,
                          char out[SCRIPT_FAULT_CAPACITY]);
