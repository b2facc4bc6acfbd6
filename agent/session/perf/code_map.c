#include "session/perf/code_map.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "os/file.h"
#include "os/linux/procfs.h"
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xxhash.h>

#define MAX_FILE_BYTES (96 * MEGABYTE) /* For all files together. */
#define MAX_MAPPINGS 16384
#define MAX_MAPS_TEXT (32 * MEGABYTE)
#define MAX_VDSO (64 * KILOBYTE)
#define VDSO "[vdso]"
#define DELETED " (deleted)"

void code_map_open(struct code_map *map, struct code_files *files, uint32_t pid)
{
    *map = (struct code_map){files, pid, open(procfs_path(pid, "root").text, O_PATH | O_CLOEXEC), NULL, 0, 0};
}

static void release_mapping(struct code_files *files, struct code_mapping *mapping)
{
    struct code_file *file = mapping->file;
    free(mapping->path);
    if (!file || --file->users > 0)
        return;
    id_map_remove(&files->by_identity, file->identity);
    files->bytes -= elf_image_footprint(&file->image);
    elf_image_free(&file->image);
    free(file);
    if (files->by_identity.count == 0)
        id_map_free(&files->by_identity, NULL);
}

/* The first that ends after the address. */
static size_t position_of(const struct code_map *map, uint64_t address)
{
    size_t low = 0, high = map->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (map->mappings[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void code_map_add(struct code_map *map, struct code_mapping mapping, const char *path)
{
    bool has_file = strcmp(path, VDSO) == 0 || (mapping.inode && path[0] == '/' && !text_starts_with(path, "/memfd:"));
    size_t first = position_of(map, mapping.start), end = first;
    for (; end < map->count && map->mappings[end].start < mapping.end; end++) {
        const struct code_mapping *old = &map->mappings[end];
        bool is_same = has_file ? old->path && old->inode == mapping.inode &&
                                      old->start - old->offset == mapping.start - mapping.offset
                                : !old->path;
        if (is_same && old->start <= mapping.start && mapping.end <= old->end)
            return;
    }
    /* A file whose code comes first, as on arm64, is announced at its whole size. Others then move into its gaps. */
    if (first < end && map->mappings[first].path && map->mappings[first].start < mapping.start)
        map->mappings[first++].end = mapping.start;
    if (mapping.end <= mapping.start || (end == first && map->count == MAX_MAPPINGS) ||
        !ARRAY_RESERVE(map->mappings, map->capacity, map->count + 1))
        return;
    for (size_t i = first; i < end; i++) {
        if (!has_file && !map->mappings[i].path) {
            mapping.start = LESSER(mapping.start, map->mappings[i].start);
            mapping.end = GREATER(mapping.end, map->mappings[i].end);
        }
        release_mapping(map->files, &map->mappings[i]);
    }
    if (has_file)
        mapping.path = text_copy_part(path, strlen(path) - (text_ends_with(path, DELETED) ? strlen(DELETED) : 0));
    memmove(map->mappings + first + 1, map->mappings + end, (map->count - end) * sizeof mapping);
    map->mappings[first] = mapping;
    map->count = map->count + 1 - (end - first);
}

/* A line is "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH". */
static void add_line(struct code_map *map, char *at)
{
    struct code_mapping mapping = {.start = strtoull(at, &at, 16)};
    mapping.end = strtoull(at + (*at != '\0'), &at, 16);
    if (strlen(at) < strlen(" r-xp") || at[3] != 'x')
        return;
    mapping.offset = strtoull(at + strlen(" r-xp"), &at, 16);
    at += strspn(at, " ");
    at += strcspn(at, " ");
    mapping.inode = strtoull(at, &at, 10);
    code_map_add(map, mapping, at + strspn(at, " "));
}

void code_map_add_lines(struct code_map *map, char *text)
{
    while (text)
        add_line(map, strsep(&text, "\n"));
}

void code_map_refresh(struct code_map *map)
{
    struct buffer text = {0};
    procfs_read_up_to(procfs_path(map->pid, "maps").text, MAX_MAPS_TEXT, &text, NULL);
    char *lines = buffer_take(&text);
    code_map_add_lines(map, lines);
    free(lines);
}

void code_map_clear(struct code_map *map)
{
    for (size_t i = 0; i < map->count; i++)
        release_mapping(map->files, &map->mappings[i]);
    map->count = 0;
}

void code_map_close(struct code_map *map)
{
    code_map_clear(map);
    free(map->mappings);
    if (map->root >= 0)
        close(map->root);
}

/* The process chooses what lies at a path, so nothing is opened until it is known to be a plain file, and the one that
 * is wanted. An `inode` of 0 takes any. */
static int open_plain_file(int folder, const char *path, uint64_t inode)
{
    int place = openat(folder, path, O_PATH | O_CLOEXEC), descriptor = -1;
    if (place < 0)
        return -1;
    struct stat status;
    char by_descriptor[32];
    snprintf(by_descriptor, sizeof by_descriptor, "/proc/self/fd/%d", place);
    if (fstat(place, &status) == 0 && S_ISREG(status.st_mode) && (!inode || status.st_ino == inode))
        descriptor = open(by_descriptor, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    close(place);
    return descriptor;
}

/* A process that changed its root without leaving the agent's mount namespace lists paths as the agent sees them. */
static int open_for_process(const struct code_map *map, const char *path, uint64_t inode)
{
    char inside[PATH_MAX + 32];
    snprintf(inside, sizeof inside, "%s%s", procfs_path(map->pid, "root").text, path);
    int descriptor = open_plain_file(AT_FDCWD, inside, inode);
    if (descriptor < 0)
        descriptor = open_plain_file(map->root, path + 1, inode);
    return descriptor >= 0 ? descriptor : open_plain_file(AT_FDCWD, path, inode);
}

/* Every 64-bit process has the same one as the agent. The kernel does the copying, and stops where it ends. */
static int open_vdso(size_t size)
{
    int copy = memfd_create("vdso", MFD_CLOEXEC);
    const void *own = (const void *)getauxval(AT_SYSINFO_EHDR); /* NOLINT(performance-no-int-to-ptr) */
    if (copy < 0 || syscall(SYS_write, copy, own, LESSER(size, MAX_VDSO)) > 0)
        return copy;
    close(copy);
    return -1;
}

static int open_mapped_file(const struct code_map *map, const struct code_mapping *mapping)
{
    if (strcmp(mapping->path, VDSO) == 0)
        return open_vdso(mapping->end - mapping->start);
    int descriptor = open_for_process(map, mapping->path, mapping->inode);
    /* This needs root, and also reaches a file that an upgrade has replaced. */
    char path[96];
    snprintf(path, sizeof path, "%s/%" PRIx64 "-%" PRIx64, procfs_path(map->pid, "map_files").text, mapping->start,
             mapping->end);
    return descriptor >= 0 ? descriptor : open_plain_file(AT_FDCWD, path, 0);
}

static size_t room_left(const struct code_files *files)
{
    return MAX_FILE_BYTES - LESSER(files->bytes, MAX_FILE_BYTES);
}

static void add_debug_symbols(const struct code_map *map, struct elf_image *image)
{
    char path[128];
    snprintf(path, sizeof path, "/usr/lib/debug/.build-id/%.2s/%s.debug", image->build_id, image->build_id + 2);
    int descriptor = open_for_process(map, path, 0);
    if (descriptor < 0)
        return;
    elf_image_read_debug_file(image, descriptor, room_left(map->files));
    close(descriptor);
}

static struct code_file *read_file(struct code_map *map, int descriptor, uint64_t identity)
{
    struct code_files *files = map->files;
    struct code_file *file = calloc(1, sizeof *file);
    if (!file)
        return NULL;
    if (!elf_image_read(descriptor, room_left(files), &file->image) ||
        !id_map_put(&files->by_identity, identity, file)) {
        elf_image_free(&file->image);
        free(file);
        return NULL;
    }
    if (!file->image.has_all_symbols && file->image.build_id[0])
        add_debug_symbols(map, &file->image);
    file->identity = identity;
    file->serial = ++files->serials;
    files->bytes += elf_image_footprint(&file->image);
    return file;
}

static void read_mapping(struct code_map *map, struct code_mapping *mapping)
{
    mapping->was_read = true;
    int descriptor = open_mapped_file(map, mapping);
    struct stat status;
    if (descriptor >= 0 && fstat(descriptor, &status) == 0) {
        uint64_t marks[] = {status.st_dev, status.st_ino, (uint64_t)status.st_ctim.tv_sec,
                            (uint64_t)status.st_ctim.tv_nsec};
        uint64_t identity = mapping->inode ? XXH3_64bits(marks, sizeof marks) : 1;
        if ((mapping->file = id_map_get(&map->files->by_identity, identity)) ||
            (mapping->file = read_file(map, descriptor, identity)))
            mapping->file->users++;
    }
    if (descriptor >= 0)
        close(descriptor);
    mapping->base = mapping->start -
                    (mapping->file ? elf_image_address_of(&mapping->file->image, mapping->offset) : mapping->offset);
}

const struct code_mapping *code_map_find(struct code_map *map, uint64_t address)
{
    size_t position = position_of(map, address);
    if (position == map->count || address < map->mappings[position].start)
        return NULL;
    struct code_mapping *mapping = &map->mappings[position];
    if (mapping->path && !mapping->was_read)
        read_mapping(map, mapping);
    return mapping;
}

static bool is_news(struct code_teller *teller, const struct code_map *map, const struct code_mapping *mapping,
                    enum sample_type type, uint64_t address)
{
    uint64_t marks[] = {map->pid, mapping->inode, type, address}, key = XXH3_64bits(marks, sizeof marks);
    return !id_map_get(&teller->told, key) && id_map_put(&teller->told, key, teller);
}

/* Begins the payload, unless this was told before. */
static bool begin_telling(struct code_teller *teller, const struct code_map *map, const struct code_mapping *mapping,
                          enum sample_type type, uint64_t start, uint64_t size)
{
    if (!is_news(teller, map, mapping, type, start))
        return false;
    buffer_clear(&teller->payload);
    buffer_append_u64(&teller->payload, start);
    buffer_append_u64(&teller->payload, size);
    return true;
}

static void finish_telling(struct code_teller *teller, enum sample_type type, const struct event *cause)
{
    buffer_append_u8(&teller->payload, '\0');
    struct event event = {.time = cause->time,
                          .payload = teller->payload.data,
                          .payload_size = (uint32_t)teller->payload.size,
                          .pid = cause->pid,
                          .tid = EVENT_NO_ID,
                          .cpu = EVENT_NO_ID,
                          .session = SESSION_USER,
                          .pointer_size = 8};
    if (!teller->payload.failed)
        teller->tell(teller, type, &event);
}

/* A program is the application even where a package has put it under /usr/lib. */
static bool is_system_library(const char *path)
{
    return (text_starts_with(path, "/lib") || text_starts_with(path, "/usr/lib")) && strstr(path_name(path), ".so");
}

void code_map_describe(struct code_map *map, const struct event *event, size_t first, struct code_teller *teller)
{
    struct buffer *payload = &teller->payload;
    for (size_t i = first; i < event->frame_count; i++) {
        uint64_t address = event->frames[i] - (i > first);
        const struct code_mapping *mapping = code_map_find(map, address);
        /* Most addresses recur, and finding their functions is the dear part. */
        if (!mapping || !mapping->path || !is_news(teller, map, mapping, SAMPLE_CPU, address))
            continue;
        if (begin_telling(teller, map, mapping, SAMPLE_MODULE, mapping->start, mapping->end - mapping->start)) {
            buffer_append_u64(payload, mapping->base);
            buffer_append_u8(payload, is_system_library(mapping->path));
            buffer_printf(payload, "%.*s%c%s", SAMPLES_MAX_NAME, path_name(mapping->path), '\0',
                          mapping->file ? mapping->file->image.build_id : "");
            finish_telling(teller, SAMPLE_MODULE, event);
        }
        struct elf_function function;
        if (mapping->file && elf_image_find(&mapping->file->image, address - mapping->base, &function) &&
            begin_telling(teller, map, mapping, SAMPLE_SYMBOL, mapping->base + function.start, function.size)) {
            elf_image_append_name(&mapping->file->image, &function, SAMPLES_MAX_NAME, payload);
            finish_telling(teller, SAMPLE_SYMBOL, event);
        }
    }
}
