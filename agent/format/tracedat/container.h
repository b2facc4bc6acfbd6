/* container.h: the constants of trace-cmd's file format, and of the one option that flightrec adds to it. */
#pragma once

#define TRACEDAT_MAGIC "\x17\x08\x44tracing"
#define TRACEDAT_MAGIC_SIZE 10
/* What can follow the CPU count. */
#define TRACEDAT_LABEL_OPTIONS "options  "
#define TRACEDAT_LABEL_PAGES "flyrecord"
#define TRACEDAT_LABEL_TEXT "latency  "
#define TRACEDAT_MAX_CPUS 8192u
#define TRACEDAT_MAX_INSTANCES 64

enum tracedat_option {
    TRACEDAT_OPTION_END = 0,
    TRACEDAT_OPTION_DATE = 1,           /* Text: microseconds to add to every timestamp. */
    TRACEDAT_OPTION_CPU_STATISTICS = 2, /* Text: one CPU's `stats` file. */
    TRACEDAT_OPTION_BUFFER = 3,         /* Where an instance's pages are. */
    TRACEDAT_OPTION_OFFSET = 7,         /* Text: nanoseconds to add to every timestamp. */
    TRACEDAT_OPTION_TSC_TO_NS = 14,
    /* Version 7: each gives the offset of a section. */
    TRACEDAT_OPTION_PAGE_LAYOUT = 16,
    TRACEDAT_OPTION_FTRACE_FORMATS = 17,
    TRACEDAT_OPTION_EVENT_FORMATS = 18,
    TRACEDAT_OPTION_KALLSYMS = 19,
    TRACEDAT_OPTION_PRINTK_FORMATS = 20,
    TRACEDAT_OPTION_CMDLINES = 21,
    TRACEDAT_OPTION_LATENCY_TEXT = 22,
    /* Ours, which other readers step over: u16 version, u8 session, then a thread log (thread_log.h). */
    TRACEDAT_OPTION_THREADS = 0x4652,
};

#define TRACEDAT_THREADS_VERSION 1
