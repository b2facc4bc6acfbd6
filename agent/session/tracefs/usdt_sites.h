/* usdt_sites.h: the places in a program where a user.probe setting's probes are, from the program's ELF notes. */
#pragma once
#include "base/string_list.h"

struct usdt_site {
    char *path;      /* The program. */
    char *name;      /* PROVIDER:NAME, as the note spells it. */
    char *placement; /* What follows the path in a uprobe's definition: "0xOFFSET(0xSEMAPHORE) ARGUMENTS". */
};

/* A zeroed list is empty. */
struct usdt_sites {
    struct usdt_site *items;
    size_t count, capacity;
    struct string_list notes; /* Sentences on arguments that are left out. */
};

/* Adds the sites of each FILE:PROVIDER:NAME or FILE:PROVIDER:NAME(ARGUMENT, ...), where PROVIDER and NAME are globs.
 * A file that cannot be read, or that lacks the probe, is CAUSE_USAGE. */
bool usdt_sites_find(const struct string_list *probes, struct usdt_sites *sites, struct error *err);
void usdt_sites_free(struct usdt_sites *sites);
