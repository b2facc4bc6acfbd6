/* merge.h: the records of several indexed logs, in time order. Only buffers whose times overlap are held at once,
 * which is about one for each CPU and log. */
#pragma once
#include "format/etl/log.h"

struct etl_merge;

/* The logs outlive the merge. */
struct etl_merge *etl_merge_create(const struct etl_log *logs, size_t count, struct error *err);
void etl_merge_free(struct etl_merge *merge); /* Accepts NULL. */

/* The record and its bytes last until the next call. */
enum read_result etl_merge_next(struct etl_merge *merge, struct etl_record *record, const struct etl_log **log,
                                struct error *err);
/* The record that lies `ahead` places (from 0) after the last one given, in the same buffer. False at its end. */
bool etl_merge_peek(const struct etl_merge *merge, size_t ahead, struct etl_record *record);
/* The same for those before it: 0 is the one just before. */
bool etl_merge_recall(const struct etl_merge *merge, size_t behind, struct etl_record *record);

uint64_t etl_merge_bytes_done(const struct etl_merge *merge);
/* Whether far more buffers overlapped than a session writes at once, so that some records came late. */
bool etl_merge_lost_order(const struct etl_merge *merge);
