/* reader.h: what every log format offers: events in time order, in memory that does not grow with the log. */
#pragma once
#include "base/buffer.h"
#include "base/string_list.h"
#include "event/coverage.h"

/* Formats make no system calls; they read and write through these two. */
struct byte_source {
    const char *name; /* For messages. */
    uint64_t size;
    /* Reads exactly `size` bytes, which lie within the source. */
    bool (*read_at)(struct byte_source *source, uint64_t offset, void *data, size_t size, struct error *err);
};

struct byte_sink {
    bool (*write)(struct byte_sink *sink, const void *data, size_t size, struct error *err);
};

/* A source over bytes that the caller keeps. */
struct memory_source {
    struct byte_source source;
    const uint8_t *data;
};
struct memory_source memory_source_over(const char *name, const void *data, size_t size);

/* How many of a file's first bytes a format is shown, to recognise it. */
#define READER_HEAD_SIZE 512

enum read_result { READ_EVENT, READ_END, READ_FAILED };

struct reader;
struct reader_ops {
    /* Damage that can be stepped over goes to reader_note_damage, and reading goes on.
     * READ_FAILED is for what ends it: an I/O error, or no memory. */
    enum read_result (*next)(struct reader *reader, const struct event **event, struct error *err);
    /* Appends the name of one of the event's frames, where no event of the log tells it. False if none. May be NULL. */
    bool (*name_frame)(struct reader *reader, const struct event *event, uint64_t address, struct buffer *out);
    void (*close)(struct reader *reader); /* Frees all but `warnings`' content. Call reader_close instead. */
};

/* Each format's reader begins with this. Its sources outlive it. */
struct reader {
    const struct reader_ops *ops;
    /* Set before the first event. It may then leave out those that tell nothing new of processes and their code. */
    bool is_code_survey;
    /* These are complete at READ_END. */
    bool damaged;
    struct string_list warnings;
    uint64_t lost[SESSION_KIND_COUNT]; /* As the log itself tells. */
    /* When the log itself shows that it wrapped: the time from which it is complete. Else 0. */
    int64_t complete_from[SESSION_KIND_COUNT];
    uint64_t bytes_done; /* Roughly, for a progress bar. */
};

/* Adds "NAME: offset N: ..." to the warnings, of which only the first few dozen are kept. */
void reader_note_damage(struct reader *reader, const struct byte_source *source, uint64_t offset, const char *format,
                        ...) PRINTF_LIKE(4, 5);
void reader_close(struct reader *reader); /* Accepts NULL. */
