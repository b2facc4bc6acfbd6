/* type_names.h: the names of .NET's types, for events that give only a TypeID. The runtime describes a type in a
 * BulkType event, once, and cannot be asked again. A zeroed set is empty.
 *
 * Saved names are text: ETL_TYPE_NAMES_HEADER, then lines of pid, id, time and name with tabs between them. */
#pragma once
#include "base/buffer.h"
#include "base/id_map.h"
#include "format/etl/record.h"

#define ETL_TYPE_NAMES_FILE "trace.clrTypes.txt"
#define ETL_TYPE_NAMES_HEADER "flightrec-clr-types 1\n"
#define ETL_TYPE_NAME_BYTES (64u << 20) /* Types beyond this stay unnamed. */
#define ETL_BULK_TYPE_ID 15

struct etl_type_names {
    struct id_map types;   /* From a process and an id to the latest of a list of names. */
    struct id_map schemas; /* From a schema's serial to its copy with a TypeName. */
    size_t bytes;
    struct buffer scratch;
};

/* Takes any record. Appends a line for each name that is new to `lines`, which may be NULL.
 * False when out of memory. */
bool etl_type_names_learn(struct etl_type_names *names, const struct etl_record *record, struct buffer *lines);
/* Adds saved names. Text that is not such fails with CAUSE_DAMAGED, and the lines before the fault are kept. */
bool etl_type_names_load(struct etl_type_names *names, const void *data, size_t size, struct error *err);
/* Adds the field TypeName to an event that lacks it, if its type is known. That lasts until the next call on the set.
 * False when out of memory. */
bool etl_type_names_apply(struct etl_type_names *names, struct event *event);
void etl_type_names_free(struct etl_type_names *names); /* Leaves it empty and usable. */
