/* log_file.h: follows one log file, known by its identity rather than its name, through growth and truncation. */
#pragma once
#include "os/file.h"
#include "source/line_splitter.h"

/* A few of a file's bytes, to know them again. */
struct excerpt {
    uint8_t bytes[64];
    size_t size;
};

struct log_file {
    char *path;      /* As the glob last matched it. */
    char *real_path; /* With links resolved; NULL until it has been opened. */
    struct file_info info;
    struct file file;
    uint64_t offset;
    bool has_encoding;
    bool is_ignored;            /* Compressed, or a copy of another: its lines are not new. */
    struct excerpt head, last;  /* Its first bytes, and those before `offset`. */
    struct excerpt former_head; /* Its head before it was last truncated. */
    struct line_splitter splitter;

    /* For the owner. */
    uint64_t matched_in;
    int64_t last_active;
    bool is_allowed; /* Cleared when real_path changes. */
};

/* NULL when out of memory. */
struct log_file *log_file_create(const char *path, const struct file_info *info, bool from_end);
void log_file_free(struct log_file *log);

/* Opens it if need be, and learns its size and head. CAUSE_MISSING when its path now leads elsewhere. */
bool log_file_inspect(struct log_file *log, struct error *err);
/* After log_file_inspect: gives the splitter up to `budget` new bytes. */
bool log_file_read(struct log_file *log, size_t budget, struct error *err);
/* Whether it looks like what a rotation by copying made of `original`. */
bool log_file_is_copy_of(const struct log_file *log, const struct log_file *original);
