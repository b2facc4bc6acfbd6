/* container.h: the constants of trace-cmd's file format, and of the one option that flightrec adds to it. */
#pragma once

#define TRACEDAT_MAGIC "\x17\x08\x44tracing"
#define TRACEDAT_MAGIC_SIZE 10
/* What can follow the CPU count. */
#define TRACEDAT_LABEL_OPTIONS "options  "
#define TRACEDAT_LABEL_PAGES "flyrecord"
#define TRACEDAT_LABEL_TEXT "latency  "
#define TRACEDAT_MAX_CPUS 8192u

enum tracedat_option {
    TRACEDAT_OPTION_END = 0,
    TRACEDAT_OPTION_DATE = 1,   /* Text: microseconds to add to every timestamp. */
    TRACEDAT_OPTION_BUFFER = 3, /* Where another instance's table of CPUs is. */
    TRACEDAT_OPTION_OFFSET = 7, /* Text: nanoseconds to add to every timestamp. */
    TRACEDAT_OPTION_TSC_TO_NS = 14,
    /* Ours, which other readers step over: u16 version, u8 session, then a thread log (thread_log.h). */
    TRACEDAT_OPTION_THREADS = 0x4652,
};

#define TRACEDAT_THREADS_VERSION 1
