/* file.h: blocking file access by UTF-8 path, from any thread. Errors name the path.
 * What is created is for its owner alone, unless said otherwise. */
#pragma once
#include "base/buffer.h"
#include "base/string_list.h"

struct file {
    int descriptor; /* A libuv file. */
    char *path;     /* NULL when closed, so a zeroed file is a closed one. */
};

enum file_mode {
    FILE_MODE_READ,
    FILE_MODE_PEEK,    /* Read, without waiting for a pipe that someone has put in a file's place. */
    FILE_MODE_UPDATE,  /* Read and write; created if missing. */
    FILE_MODE_NEW,     /* Read and write; fails if it exists. */
    FILE_MODE_REPLACE, /* Write; created or emptied. */
};

struct file_info {
    uint64_t size, device, inode;
    int64_t modified;
    bool is_folder, is_regular;
};

/* The three writing modes refuse a path that ends in a symbolic link. */
bool file_open(const char *path, enum file_mode mode, struct file *out, struct error *err);
void file_close(struct file *file); /* Accepts a closed file. */
/* Reads until `size` bytes or the end of the file; *got says how many. */
bool file_read_at(struct file *file, uint64_t offset, void *data, size_t size, size_t *got, struct error *err);
bool file_write_at(struct file *file, uint64_t offset, const void *data, size_t size, struct error *err);
bool file_write(struct file *file, const void *data, size_t size, struct error *err); /* At the current position. */
bool file_sync(struct file *file, struct error *err);
bool file_truncate(struct file *file, uint64_t size, struct error *err);
bool file_describe(struct file *file, struct file_info *out, struct error *err);

/* Appends a whole file or pipe to `out`. More than `limit` bytes is refused, with CAUSE_USAGE. */
bool file_read_whole(const char *path, size_t limit, struct buffer *out, struct error *err);
bool file_write_whole(const char *path, const void *data, size_t size, struct error *err);
/* Writes beside `path`, syncs and renames: after a crash the old or the new content is there. */
bool file_replace_whole(const char *path, const void *data, size_t size, struct error *err);

bool path_describe(const char *path, struct file_info *out, struct error *err); /* Follows links. */
bool path_exists(const char *path);
/* Passes over a file that another program has closed to writers, which Windows cannot sync. */
bool path_sync(const char *path, struct error *err);
/* Windows refuses to rename what a virus scanner has open, so these try again: for `patience`, or for a moment. */
bool path_rename_within(const char *from, const char *to, int64_t patience, struct error *err);
bool path_rename(const char *from, const char *to, struct error *err);
/* Removes a file, or a folder with all in it, following no link. A missing path is success. */
bool path_remove(const char *path, struct error *err);
/* These return a new string, or NULL. */
char *path_join(const char *folder, const char *name);
char *path_resolve(const char *path, struct error *err); /* Absolute with links resolved; must exist. */
char *path_absolute(const char *base, const char *path); /* base may be NULL for the working folder. */
char *path_folder(const char *path);                     /* "." when path has none. */
char *path_of_program(struct error *err);
const char *path_name(const char *path); /* The last part, in place. */

bool folder_create(const char *path, struct error *err);                          /* With its parents; it may exist. */
bool folder_list(const char *path, struct string_list *names, struct error *err); /* Sorted. */
bool folder_free_space(const char *path, uint64_t *bytes, struct error *err);

/* A libuv status as an error: "CONTEXT: reason". Returns false. */
bool error_from_uv(struct error *err, int status, const char *format, ...) PRINTF_LIKE(3, 4);
