/* selection.h: the tracefs events that a feed enables. A zeroed selection is empty. */
#pragma once
#include "base/string_list.h"
#include "event/needs.h"

struct chosen_event {
    char *name;         /* SYSTEM:NAME */
    char *shown_as;     /* Another SYSTEM:NAME for rules and files to know it by, or NULL. */
    bool is_recorded;   /* Otherwise it only keeps the table of threads. */
    bool is_unfiltered; /* It runs in other threads than those it concerns. */
};

struct selection {
    struct chosen_event *events;
    size_t count, capacity;
    struct string_list notes; /* Sentences on what was asked for and is left out. */
};

/* Finds the event, or adds it as not recorded. NULL when out of memory. */
struct chosen_event *selection_add(struct selection *selection, const char *name);
const struct chosen_event *selection_find(const struct selection *selection, const char *name);
/* Adds the events that the table of threads follows. */
bool selection_add_bookkeeping(struct selection *selection, struct error *err);
bool selection_has_unfiltered(const struct selection *selection);
void selection_free(struct selection *selection); /* Leaves it empty and usable. */

enum reach {
    REACH_MACHINE,
    REACH_FAMILIES, /* Targets that are known at the start, and their descendants. */
    REACH_NAMES,    /* Also targets that any process may start at any time. */
};

/* Resolves the needs' groups, names and globs among the `available` events; with NULL for those, it checks only what
 * can be known without tracefs. An unknown name is CAUSE_USAGE, with a suggestion. */
bool selection_add_needs(struct selection *selection, const struct needs *needs, const struct string_list *available,
                         enum reach reach, struct error *err);
