/* formats.h: the way into each log format. A foreign or hopeless file fails with its name and the offset. */
#pragma once
#include "format/reader.h"

bool nettrace_recognise(const uint8_t *head, size_t size);
bool nettrace_open(struct byte_source *source, struct reader **out, struct error *err);

bool tracedat_recognise(const uint8_t *head, size_t size);
bool tracedat_open(struct byte_source *source, struct reader **out, struct error *err);

bool samples_recognise(const uint8_t *head, size_t size);
bool samples_open(struct byte_source *source, struct reader **out, struct error *err);

bool jsonl_recognise(const uint8_t *head, size_t size);
bool jsonl_open(struct byte_source *source, struct reader **out, struct error *err);

/* Several .etl files are one trace: each one's manifests and rundown serve the others.
 * `manifests` are the files named *.manifest.xml beside them, and the agent's trace.*.txt. */
bool etl_recognise(const uint8_t *head, size_t size);
bool etl_open(struct byte_source *const *logs, size_t log_count, struct byte_source *const *manifests,
              size_t manifest_count, struct reader **out, struct error *err);
