/* payload.h: cleans an event's payload where it lies, field by field. Its size and its layout stay as they are. */
#pragma once
#include "event/event.h"
#include "redact/cleaner.h"

void clean_payload(struct cleaner *cleaner, struct schema *schema, uint8_t *payload, size_t size, uint8_t pointer_size);
/* A Windows security identifier. Those of built-in accounts stay. */
void clean_sid(struct cleaner *cleaner, uint8_t *sid, size_t size);
