/* manifest_chunks.h: joins the chunks in which each thread sends its manifest. A zeroed set is empty. */
#pragma once
#include "base/buffer.h"
#include "base/id_map.h"
#include "format/etl/record.h"

/* Beyond either limit, the manifests that have waited longest for a chunk are given up. */
#define ETL_MAX_UNFINISHED_BYTES (64u << 20)
#define ETL_MAX_UNFINISHED 1024

struct etl_chunks {
    struct id_map unfinished;
    size_t bytes;
    uint64_t count;
};

bool etl_is_manifest_chunk(const struct etl_record *record);
/* Sets the description's name and fields, which are static. */
void etl_describe_manifest_chunk(struct schema *description);

/* Takes a chunk. When it was the last of a whole manifest, returns true and gives the caller the XML to free. */
bool etl_chunks_add(struct etl_chunks *chunks, const struct etl_record *record, struct buffer *xml);
void etl_chunks_free(struct etl_chunks *chunks); /* Leaves the set empty and usable. */
