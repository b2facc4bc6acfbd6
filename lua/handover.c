#include "lua/handover.h"
#include "base/array.h"
#include "base/text.h"
#include "lua/event_object.h"
#include "lua/outbox.h"

#define PIECE_SIZE ((size_t)256 << 10)

/* A record is its tag (u8), its size (u32) and its body. A span belongs to the step and the schema before it. */
enum tag {
    TAG_DERIVER, /* The source's name as a text, then as deriver_save */
    TAG_STEP,    /* i64 first start, then two texts: the source and the wait */
    TAG_SCHEMA,  /* As wire_append_schema */
    TAG_SPAN,    /* i64 start, u32 size, the key as the library packed it, then as wire_append_event */
};

static struct buffer records;
static uint64_t latest_schema; /* The serial of the last that was written. */

static size_t begin_record(enum tag tag)
{
    buffer_append_u8(&records, (uint8_t)tag);
    buffer_append_u32(&records, 0);
    return records.size;
}

static void end_record(size_t start)
{
    if (!records.failed)
        store_u32(records.data + start - sizeof(uint32_t), (uint32_t)(records.size - start));
}

int handover_add_step(lua_State *lua)
{
    size_t start = begin_record(TAG_STEP);
    buffer_append_u64(&records, (uint64_t)luaL_checkinteger(lua, 3));
    wire_append_text(&records, luaL_checkstring(lua, 1));
    wire_append_text(&records, luaL_checkstring(lua, 2));
    end_record(start);
    return 0;
}

int handover_add_span(lua_State *lua)
{
    struct event event;
    size_t key_size;
    const char *key = luaL_checklstring(lua, 1, &key_size);
    int64_t started = luaL_checkinteger(lua, 2);
    if (!event_object_view(lua, 3, &event))
        return 0;
    if (event.schema->serial != latest_schema) {
        size_t start = begin_record(TAG_SCHEMA);
        wire_append_schema(&records, event.schema);
        end_record(start);
        latest_schema = event.schema->serial;
    }
    size_t start = begin_record(TAG_SPAN);
    buffer_append_u64(&records, (uint64_t)started);
    buffer_append_u32(&records, (uint32_t)key_size);
    buffer_append(&records, key, key_size);
    wire_append_event(&records, &event);
    end_record(start);
    return 0;
}

void handover_send(struct engine *engine)
{
    engine_release_spans(engine, TIME_NEVER);
    for (size_t i = 0; i < engine->subscription_count; i++) {
        const struct subscription *subscription = &engine->subscriptions[i];
        if (!subscription->span_name)
            continue;
        size_t start = begin_record(TAG_DERIVER);
        wire_append_text(&records, subscription->span_name);
        deriver_save(subscription->deriver, &records);
        end_record(start);
    }
    engine_prepare_call(engine, "hand_over");
    engine_call_library(0);
    if (records.failed)
        outbox_die(0, WIRE_NO_RULE, "the worker ran out of memory");
    for (size_t sent = 0, size = 1; size; sent += size) {
        size = LESSER(PIECE_SIZE, records.size - sent);
        struct buffer *body = outbox_begin(WIRE_HANDED);
        if (size)
            buffer_append(body, records.data + sent, size);
        outbox_finish();
    }
    buffer_free(&records);
}

static bool inherit_deriver(const struct engine *engine, struct cursor body)
{
    const char *name = cursor_text(&body);
    for (size_t i = 0; i < engine->subscription_count; i++) {
        const struct subscription *subscription = &engine->subscriptions[i];
        if (subscription->span_name && text_same(subscription->span_name, name) &&
            !deriver_restore(subscription->deriver, body))
            return false;
    }
    return true;
}

static bool inherit_step(struct engine *engine, struct cursor body)
{
    lua_State *thread = engine_prepare_call(engine, "inherit_step");
    int64_t first_start = (int64_t)cursor_u64(&body);
    lua_pushstring(thread, cursor_text(&body));
    lua_pushstring(thread, cursor_text(&body));
    lua_pushinteger(thread, first_start);
    engine_call_library(3);
    return true;
}

static bool inherit_span(struct engine *engine, struct schema *schema, struct cursor body)
{
    int64_t started = (int64_t)cursor_u64(&body);
    uint32_t key_size = cursor_u32(&body);
    const uint8_t *key = cursor_take(&body, key_size);
    if (body.failed || !schema)
        return false;
    lua_State *thread = engine_prepare_call(engine, "inherit_span");
    lua_pushlstring(thread, (const char *)key, key_size);
    lua_pushinteger(thread, started);
    event_object_push(thread, schema, body.at, cursor_left(&body));
    engine_call_library(3);
    return true;
}

static bool inherit_records(struct engine *engine, struct cursor rest)
{
    struct schema *schema = NULL;
    bool ok = true;
    while (ok && cursor_left(&rest) > 0) {
        enum tag tag = (enum tag)cursor_u8(&rest);
        uint32_t size = cursor_u32(&rest);
        const uint8_t *bytes = cursor_take(&rest, size);
        if (rest.failed)
            break;
        struct cursor body = cursor_over(bytes, size);
        if (tag == TAG_SCHEMA) {
            schema_release(schema);
            ok = (schema = wire_read_schema(&body, NULL)) != NULL;
        } else {
            ok = tag == TAG_DERIVER ? inherit_deriver(engine, body)
                 : tag == TAG_STEP  ? inherit_step(engine, body)
                                    : inherit_span(engine, schema, body);
        }
    }
    schema_release(schema);
    return ok && !rest.failed;
}

void handover_receive(struct engine *engine, struct cursor body)
{
    if (cursor_left(&body) > 0) {
        buffer_append(&records, body.at, cursor_left(&body));
        return;
    }
    if (records.failed || !inherit_records(engine, cursor_over(records.data, records.size)))
        outbox_die(0, WIRE_NO_RULE, "the spans that were open at the reload could not be taken over");
    buffer_free(&records);
    for (size_t step = 1; engine_resume_step(engine, step); step++)
        ;
}
