/* code_names.h: names for the addresses in stacks, from .NET's method events and the kernel's image events.
 * A zeroed set is empty. */
#pragma once
#include "base/id_map.h"
#include "format/etl/log.h"

#define ETL_CODE_NAME_BYTES (256u << 20) /* Code beyond this stays unnamed. */

struct etl_code_names {
    struct id_map processes;
    size_t bytes;
};

/* Reads the logs through once. */
bool etl_code_names_gather(struct etl_code_names *names, const struct etl_log *logs, size_t count, struct error *err);
/* Appends a method's name, or IMAGE+0xOFFSET. False when the address is in neither. */
bool etl_code_name(struct etl_code_names *names, const struct event *event, uint64_t address, struct buffer *out);
void etl_code_names_free(struct etl_code_names *names);
