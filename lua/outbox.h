/* outbox.h: all that a worker tells the agent. There is one in the process. When the agent has gone, the process ends.
 */
#pragma once
#include "lua/wire.h"

/* Starts a message, and returns the buffer to append its body to. One that is never finished is left out. */
struct buffer *outbox_begin(enum wire_type type);
void outbox_finish(void);
void outbox_flush(void);
/* Appends any bytes as a text of at most WIRE_MAX_TEXT. */
void outbox_append_text(struct buffer *body, const char *text, size_t size);

/* What the next state message will say. */
extern struct wire_state outbox_state;
void outbox_count(enum wire_counter counter, uint32_t index, uint64_t increase);
void outbox_send_state(void);

void outbox_send_fault(uint32_t line, uint16_t rule, const char *text);
/* Sends what is waiting and then a fatal fault, and ends the process. */
_Noreturn void outbox_die(uint32_t line, uint16_t rule, const char *format, ...) PRINTF_LIKE(3, 4);
/* The same from the watchdog's tick: it allocates nothing, and sends no state. */
_Noreturn void outbox_die_at_once(uint32_t line, uint16_t rule, const char *text);
