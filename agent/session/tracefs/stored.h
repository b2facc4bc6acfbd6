/* stored.h: how a tracefs feed's data lies in its ring. Integers are little-endian.
 *
 * A chunk holds all CPUs' records for a stretch of time, and names every thread in them, so it needs no older chunk:
 *     any number of { u16 cpu; a kernel page without its unused end }
 *     a thread log (format/tracedat/thread_log.h)
 *     u32 the size of that log
 *
 * The kept store has, under the feed's name and these endings:
 *     head      u16 version; i64 clock offset; u32 CPU count; header_page, header_event, printk_formats, NUL-ended
 *     formats   any number of { system; format text }, NUL-ended
 *     symbols   the kernel's functions, as in /proc/kallsyms; only with stacks
 */
#pragma once
#include "session/feed.h"
#include <stdio.h>

#define STORED_VERSION 1

struct stored_feed {
    const struct feed_type *type;
    enum session_kind session;
    const char *log_name;
};

struct stored_key {
    char text[64];
};

static inline struct stored_key stored_key(const struct stored_feed *feed, const char *ending)
{
    struct stored_key key;
    snprintf(key.text, sizeof key.text, "%s.%s", feed->type->name, ending);
    return key;
}

/* Writes the feed's trace.dat, unless the feed never ran. */
bool stored_write_log(const struct stored_feed *feed, struct ring_view *view, struct feed_output *output,
                      struct error *err);
