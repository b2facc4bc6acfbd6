/* scope.h: which records of a trace are the targets'. ETW's kernel records the whole machine, so a snapshot says whom
 * it was meant for, and what is handed over leaves the others out. A zeroed scope keeps everything.
 *
 * It is saved as text: ETL_SCOPE_HEADER, then lines of one of the words below, a tab and a value. */
#pragma once
#include "base/buffer.h"
#include "base/id_map.h"
#include "base/string_list.h"
#include "format/etl/record.h"

#define ETL_SCOPE_FILE "trace.targets.txt"
#define ETL_SCOPE_HEADER "flightrec-targets 1\n"
#define ETL_SCOPE_NAME "name\t"         /* A glob for processes and application pools. */
#define ETL_SCOPE_PID "pid\t"           /* A process. */
#define ETL_SCOPE_FAMILY "family\t"     /* A process and its descendants. */
#define ETL_SCOPE_PROVIDER "provider\t" /* The GUID of one that was asked for, whoever writes its events. */

struct etl_scope {
    bool is_given;
    struct string_list names;
    struct id_map holders; /* By pid: who had it when. */
    struct id_map listed, family, providers;
    struct id_map pids, tids, processes, files; /* What the targets are seen to have had. */
    struct buffer scratch;
};

/* Text that is not such fails with CAUSE_DAMAGED, and the lines before the fault are kept. */
bool etl_scope_load(struct etl_scope *scope, const void *data, size_t size, struct error *err);
/* Show it every event of the trace, in time order, before asking. False when out of memory. */
bool etl_scope_learn(struct etl_scope *scope, const struct event *event);
/* An id that a target once had counts as the target's throughout, but for the records of processes themselves. */
bool etl_scope_keeps(const struct etl_scope *scope, const struct etl_record *record, const struct event *event);
void etl_scope_free(struct etl_scope *scope);
