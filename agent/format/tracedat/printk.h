/* printk.h: the events of trace_printk. The kernel stores a format's address and its packed arguments, and leaves the
 * printing to the reader. A zeroed value has no formats. */
#pragma once
#include "event/builder.h"
#include "format/tracedat/kallsyms.h"

struct printk {
    struct id_map formats; /* By address, in the parsed text. */
    struct event_builder builder;
    struct buffer text, scratch;
};

/* Takes the text of printk_formats, which it changes and which must outlive it. False when out of memory. */
bool printk_parse_formats(struct printk *printk, char *text);
bool printk_is_its_event(const struct schema *schema);
/* The event with `ip` as its function's name, and with `text` where its format is known. It lasts until the next call.
 * NULL when out of memory. */
const struct event *printk_expand(struct printk *printk, const struct event *event, const struct kallsyms *symbols,
                                  struct error *err);
void printk_free(struct printk *printk);
