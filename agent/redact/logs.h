/* logs.h: writes a log again in its own format, with each payload cleaned. Bytes that belong to no event, such as the
 * slack of a buffer or a damaged stretch, are blanked; what was damaged still reads as damaged.
 *
 * Each fails with CAUSE_DAMAGED for a file that cannot be read at all, and with CAUSE_TOO_NEW for one that can be read
 * but not written again. */
#pragma once
#include "format/etl/trace.h"
#include "redact/cleaner.h"

bool clean_nettrace(struct cleaner *cleaner, struct byte_source *source, struct byte_sink *sink, struct error *err);
bool clean_tracedat(struct cleaner *cleaner, struct byte_source *source, struct byte_sink *sink, struct error *err);
/* One of the trace's logs. A compressed one comes out expanded. */
bool clean_etl(struct cleaner *cleaner, struct etl_trace *trace, const struct etl_log *log, struct byte_sink *sink,
               struct error *err);
/* Writes any reader's events as event lines. */
bool clean_as_lines(struct cleaner *cleaner, struct reader *reader, struct byte_sink *sink, struct error *err);
