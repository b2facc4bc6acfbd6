#include "lua/outbox.h"
#include "base/array.h"
#include "base/timestamp.h"
#include "base/unicode.h"
#include "os/worker_process.h"
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define FLUSH_SIZE ((size_t)64 << 10)

struct wire_state outbox_state = {.deadline = TIME_NEVER, .first_held = TIME_NEVER, .shed_from = TIME_NEVER};

static struct buffer waiting;
static size_t finished_size;
static atomic_bool is_writing;

/* The counts that have grown since the last state message, and where each is among them (from 1). */
static struct wire_count increases[COUNTER_KIND_COUNT * WIRE_MAX_SUBSCRIPTIONS];
static uint16_t increase_positions[COUNTER_KIND_COUNT][WIRE_MAX_SUBSCRIPTIONS];
static uint16_t increase_count;

struct buffer *outbox_begin(enum wire_type type)
{
    waiting.size = finished_size;
    wire_begin(&waiting, type);
    return &waiting;
}

void outbox_finish(void)
{
    if (waiting.failed)
        outbox_die_at_once(0, WIRE_NO_RULE, "the worker ran out of memory");
    wire_end(&waiting, finished_size);
    finished_size = waiting.size;
    if (finished_size >= FLUSH_SIZE)
        outbox_flush();
}

void outbox_flush(void)
{
    is_writing = true;
    if (!worker_pipe_write(waiting.data, finished_size))
        _Exit(EXIT_SUCCESS);
    is_writing = false;
    waiting.size = finished_size = 0;
}

void outbox_append_text(struct buffer *body, const char *text, size_t size)
{
    size_t start = body->size;
    utf8_append_repaired(body, text, LESSER(size, WIRE_MAX_TEXT));
    if (body->failed)
        return;
    char *added = (char *)body->data + start;
    body->size = start + utf8_valid_prefix(added, LESSER(body->size - start, WIRE_MAX_TEXT));
    for (size_t i = 0; i < body->size - start; i++)
        if (added[i] == '\0')
            added[i] = ' ';
    buffer_append_u8(body, 0);
}

void outbox_count(enum wire_counter counter, uint32_t index, uint64_t increase)
{
    if (index >= WIRE_MAX_SUBSCRIPTIONS)
        return;
    uint16_t *position = &increase_positions[counter][index];
    if (!*position) {
        increases[increase_count] = (struct wire_count){counter, index, 0};
        *position = ++increase_count;
    }
    increases[*position - 1].increase += increase;
}

void outbox_send_state(void)
{
    struct buffer *body = outbox_begin(WIRE_STATE);
    buffer_append(body, &outbox_state, sizeof outbox_state);
    outbox_state.shed_from = TIME_NEVER;
    buffer_append(body, increases, increase_count * sizeof *increases);
    for (; increase_count > 0; increase_count--)
        increase_positions[increases[increase_count - 1].counter][increases[increase_count - 1].index] = 0;
    outbox_finish();
}

static void send_fault(struct wire_fault fault, const char *text)
{
    struct buffer *body = outbox_begin(WIRE_FAULT);
    buffer_append(body, &fault, sizeof fault);
    outbox_append_text(body, text, strlen(text));
    outbox_finish();
}

void outbox_send_fault(uint32_t line, uint16_t rule, const char *text)
{
    send_fault((struct wire_fault){line, rule, false}, text);
}

void outbox_die(uint32_t line, uint16_t rule, const char *format, ...)
{
    char text[WIRE_MAX_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    outbox_send_state();
    send_fault((struct wire_fault){line, rule, true}, text);
    outbox_flush();
    _Exit(EXIT_FAILURE);
}

void outbox_die_at_once(uint32_t line, uint16_t rule, const char *text)
{
    struct wire_fault fault = {line, rule, true};
    uint8_t header[WIRE_HEADER_SIZE] = {[sizeof(uint32_t)] = WIRE_FAULT};
    size_t text_size = strlen(text) + 1;
    store_u32(header, (uint32_t)(sizeof fault + text_size));
    if (!is_writing && worker_pipe_write(waiting.data, finished_size) && worker_pipe_write(header, sizeof header) &&
        worker_pipe_write(&fault, sizeof fault))
        worker_pipe_write(text, text_size);
    _Exit(EXIT_FAILURE);
}
