/* survey.h: a first pass over a nettrace file. Its names come last and its events are grouped by thread, so this
 * finds what the second pass needs to give whole events in time order. All damage and loss is noted here. */
#pragma once
#include "format/nettrace/processes.h"
#include "format/nettrace/v6/translator.h"

/* A position among a file's objects. */
struct nettrace_walk {
    struct byte_source *source;
    struct reader *told;              /* Of damage; or NULL. */
    struct v6_translator *translator; /* NULL before version 6. */
    uint64_t offset, object_offset;
    bool has_ended;
    struct buffer window;
    uint64_t window_offset;
};

/* The next object, which lasts until the next call. Steps over damage. READ_FAILED for a foreign file. */
enum read_result nettrace_walk_next(struct nettrace_walk *walk, struct nettrace_object *out, struct error *err);

struct nettrace_survey {
    struct nettrace_decoder decoder; /* With every type of the file. */
    struct nettrace_processes processes;
    bool is_version_6;
    struct v6_translator translator; /* Ready for the second pass. */
    uint64_t lost;
    uint64_t *earliest; /* For each stretch of the file, the oldest event from there on. */
};

/* On failure too, the caller frees the survey. */
bool nettrace_survey_run(struct nettrace_survey *survey, struct byte_source *source, struct reader *told,
                         struct error *err);
/* No block at or after this offset has an event older than the result. */
uint64_t nettrace_survey_earliest(const struct nettrace_survey *survey, uint64_t offset);
void nettrace_survey_free(struct nettrace_survey *survey);

static inline uint32_t nettrace_survey_pid(const struct nettrace_survey *survey, const struct nettrace_record *record)
{
    return survey->is_version_6 ? (uint32_t)(record->thread >> 32) : survey->decoder.trace.pid;
}
