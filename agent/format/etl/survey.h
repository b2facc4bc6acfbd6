/* survey.h: reads a set of .etl files back, to prove what a snapshot holds. */
#pragma once
#include "format/etl/decoder.h"
#include "format/reader.h"

#define ETL_SURVEY_MAX_PROVIDERS 4096

/* What one file says of itself. */
struct etl_log_summary {
    bool is_readable; /* If not, the rest is zero and a warning says why. */
    bool is_finalised, is_wrapped;
    enum session_kind session; /* The kernel's when it is a system logger's or holds kernel events. */
    int64_t start;             /* When the file was begun. */
    int64_t complete_from;     /* `start`, or after a wrap the latest of its CPUs' oldest times. */
    int64_t last;              /* Its newest record. */
    uint64_t records, events_lost, buffers_lost;
};

/* A provider other than the kernel that has records in the files. */
struct etl_provider_summary {
    struct guid guid;
    char name[128];     /* Its GUID's text when nothing names it. */
    uint64_t events;    /* Manifest chunks aside. */
    uint64_t undecoded; /* Those of `events` that nothing describes. */
    uint64_t manifests; /* Whole copies in the logs themselves. */
};

struct etl_survey {
    struct etl_log_summary *logs; /* One for each log, in the order given. */
    struct etl_provider_summary *providers;
    size_t provider_count;
    uint64_t rundown_processes; /* Process/DCStart and Process/DCStop records. */
    uint64_t unnamed_types;     /* Events of .NET's whose type nothing names. */
    bool damaged;
    struct string_list warnings;
    struct etl_decoder *decoder; /* With all that it learnt; only for etl_decoder_each_manifest. */
};

/* Decodes every record, as etl_open's reader would. `options` may be NULL. Free `out` after a failure too. */
bool etl_survey_logs(struct byte_source *const *logs, size_t log_count, struct byte_source *const *manifests,
                     size_t manifest_count, const struct etl_decoder_options *options, struct etl_survey *out,
                     struct error *err);
/* NULL when the provider has no record in the files. */
const struct etl_provider_summary *etl_survey_provider(const struct etl_survey *survey, const struct guid *provider);
void etl_survey_free(struct etl_survey *survey);

/* One file's summary alone, with no decoding: much quicker. */
bool etl_summarise_log(struct byte_source *log, struct etl_log_summary *out, struct error *err);
