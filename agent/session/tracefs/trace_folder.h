/* trace_folder.h: tracefs, or one of its instances, as an open folder. It need not be mounted at any path.
 * All calls block, and may be made from any thread. */
#pragma once
#include "base/buffer.h"
#include "base/string_list.h"

struct trace_folder {
    int descriptor;
    char name[96]; /* For messages; "" when closed, so a zeroed folder is a closed one. */
};

/* Uses the mounted tracefs, or else a mount that no process can see and that ends with its last descriptor. */
bool trace_folder_open_root(struct trace_folder *out, struct error *err);
bool trace_folder_open(const struct trace_folder *parent, const char *path, struct trace_folder *out,
                       struct error *err);
void trace_folder_close(struct trace_folder *folder);

bool trace_folder_can_read(const struct trace_folder *folder, const char *path); /* Lockdown shows only at an open. */
/* Appends a file's text to `out`. */
bool trace_folder_read(const struct trace_folder *folder, const char *path, struct buffer *out, struct error *err);
bool trace_folder_read_number(const struct trace_folder *folder, const char *path, uint64_t *out);
/* Never truncates: to tracefs that means "remove every filter" or "remove everyone's probes". */
bool trace_folder_write(const struct trace_folder *folder, const char *path, const char *text, struct error *err);
bool trace_folder_list(const struct trace_folder *folder, const char *path, struct string_list *names,
                       struct error *err);
/* Appends the lines of a file that are not empty. */
bool trace_folder_read_lines(const struct trace_folder *folder, const char *path, struct string_list *lines,
                             struct error *err);
