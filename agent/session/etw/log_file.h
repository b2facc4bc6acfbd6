/* log_file.h: an .etl file that ETW has written, on its way into a snapshot. Every call blocks. */
#pragma once
#include "format/etl/survey.h"
#include "os/file.h"

/* A file as the readers take it. It must not move while it is open. */
struct log_file {
    struct byte_source source;
    struct file file;
};

bool log_file_open(const char *path, struct log_file *out, struct error *err);
void log_file_close(struct log_file *log); /* Accepts a zeroed one. */
bool log_file_summarise(const char *path, struct etl_log_summary *out, struct error *err);

/* Waits until nobody has the file open for writing. False when the deadline passes first. */
bool log_file_wait_released(const char *path, int64_t deadline);
/* Cuts off the preallocated room that was never written. */
bool log_file_trim(const char *path, struct error *err);
/* Moves the header's start time onto the agent's clock. ETW reads the wall clock anew for each file, so after weeks,
 * or a change of the clock, its files would disagree with each other and with the time of the firing. */
bool log_file_align_clock(const char *path, struct error *err);
/* Flushing a memory ring does not empty it. This removes the records that the flush before already had, which it
 * knows from the file `ledger`, and rewrites that for the next. */
bool log_file_drop_repeats(const char *path, const char *ledger, struct error *err);

/* Appends a small .etl file: the header, and at most `count` of the first `written` buffers, evenly spread. */
bool log_file_sample(const char *path, uint64_t written, size_t count, struct buffer *out, struct error *err);

/* A hard link where that is possible and `may_link` allows it, else a copy. */
bool log_file_place(const char *from, const char *to, bool may_link, struct error *err);

/* A new log of classic events, which are added in time order. Zero it first, and free `bytes` at the end. */
struct log_writer {
    struct buffer bytes;
    uint32_t buffer_size, used; /* `used` is of the last buffer. */
};
/* It takes its header, and so its clock, from a log that ETW wrote. */
bool log_writer_begin(struct log_writer *writer, struct byte_source *model, struct error *err);
/* One that no buffer could hold is left out. */
void log_writer_add(struct log_writer *writer, const struct guid *class, uint8_t opcode, int64_t raw_time, uint32_t pid,
                    const struct buffer *payload);
/* Writes nothing when nothing was added. */
bool log_writer_save(struct log_writer *writer, const char *path, struct error *err);

/* How raw timestamps map to event time. */
struct etl_clock etw_clock(void);
