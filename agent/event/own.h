/* own.h: the events that the agent itself adds to the user session. */
#pragma once

#define OWN_PROVIDER "flightrec"
#define EVENT_LOG_PROVIDER "eventlog" /* Its events are named after their log. */

#define OWN_STARTED "started"             /* version. Event time begins here for a live run and its replay. */
#define OWN_MARK "mark"                   /* text */
#define OWN_NOTE "note"                   /* text, script */
#define OWN_LOSS "loss"                   /* session, where, count (0: unknown), from, to (ns); pid when one's own */
#define OWN_METRIC "metric"               /* name, value; pid and process for a process's */
#define OWN_LINE "line"                   /* path, line */
#define OWN_PROCESS_START "process.start" /* parent */
#define OWN_PROCESS_EXIT "process.exit"   /* cause, code, signal */
