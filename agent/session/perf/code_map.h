/* code_map.h: where one process's code lies, and the files that it came from. Calls block, so keep it off the loop. */
#pragma once
#include "base/id_map.h"
#include "format/samples/events.h"
#include "session/perf/elf_image.h"

/* The files that maps have read, each kept once, while some map uses it. A zeroed set is empty; it is bounded. */
struct code_files {
    struct id_map by_identity;
    size_t bytes;
    uint32_t serials;
};

struct code_file {
    struct elf_image image;
    uint32_t serial; /* Never that of another file of the set. */
    uint64_t identity;
    size_t users;
};

struct code_mapping {
    uint64_t start, end, offset, inode;
    char *path; /* NULL for code that was made at run time. */

    /* Set by code_map_find. */
    bool was_read;
    struct code_file *file; /* NULL unless it is an ELF file that could be read. */
    uint64_t base;          /* An address in the process, less the file's own for it. */
};

struct code_map {
    struct code_files *files;
    uint32_t pid;
    int root; /* The process's root folder, for its files once it has ended; or -1. */
    struct code_mapping *mappings;
    size_t count, capacity;
};

void code_map_open(struct code_map *map, struct code_files *files, uint32_t pid);
/* Adds the executable mappings of a text like /proc/PID/maps, which it cuts up. Accepts NULL. */
void code_map_add_lines(struct code_map *map, char *text);
/* Adds what /proc lists now. */
void code_map_refresh(struct code_map *map);
/* Adds an executable mapping, by its first four members, in place of any that it overlaps. A file that begins lower
 * keeps that part. */
void code_map_add(struct code_map *map, struct code_mapping mapping, const char *path);
void code_map_clear(struct code_map *map);
void code_map_close(struct code_map *map);
/* NULL where there is no code. It lasts until the map changes. */
const struct code_mapping *code_map_find(struct code_map *map, uint64_t address);

/* Tells of each module and function once, until `told` is emptied. */
struct code_teller {
    void (*tell)(struct code_teller *teller, enum sample_type type, const struct event *event);
    struct id_map told;
    struct buffer payload;
};

/* Tells what the event's frames lie in, as events of its time and process. Frames before `first` are the kernel's. */
void code_map_describe(struct code_map *map, const struct event *event, size_t first, struct code_teller *teller);
