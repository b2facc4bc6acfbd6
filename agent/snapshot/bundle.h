/* bundle.h: the files of an INPUT, whether it is a folder, a zip, one file or a pipe. */
#pragma once
#include "format/reader.h"
#include "os/file.h"

struct bundle_file {
    struct byte_source source; /* Named by its path, for messages. */
    char *name;                /* Within the bundle, with '/' between folders. */

    /* Private. */
    struct bundle *bundle;
    char *path;
    struct file file;
    uint64_t zip_index, spool_offset;
    bool is_spooled;
};

struct zip;

struct bundle {
    struct bundle_file **files;
    size_t count, capacity;
    bool is_one_log; /* The first file is what was named; any others are the manifests beside it. */

    /* Private. */
    struct zip *zip;
    struct file spool; /* A nameless temporary file for what cannot be read at random. */
    uint64_t spool_size;
    size_t open_files;
};

/* Of a folder it holds the files at the top, and a snapshot's manifests, scripts and attachments. "-" is standard
 * input. */
bool bundle_open(const char *path, struct bundle **out, struct error *err);
void bundle_close(struct bundle *bundle); /* Accepts NULL. */
struct bundle_file *bundle_find(const struct bundle *bundle, const char *name);
bool bundle_name_is_log(const char *name); /* By its extension. */
/* A manifest, or the names of types, for the .etl files beside it. */
bool bundle_name_describes_etl(const char *name);

/* For bundle_zip.c. The file's source is left without `read_at`. NULL when out of memory. */
struct bundle_file *bundle_add(struct bundle *bundle, const char *name, const char *path, uint64_t size);
void bundle_file_free(struct bundle_file *file);
bool bundle_spool_append(struct bundle *bundle, const void *data, size_t size, struct error *err);
bool bundle_read_spooled(struct byte_source *source, uint64_t offset, void *data, size_t size, struct error *err);
