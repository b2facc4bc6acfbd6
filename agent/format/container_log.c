#include "format/container_log.h"
#include "base/json.h"

#define LINE_MEMORY ((uint64_t)16 << 20)

static bool is_wanted(const char *stream, size_t size, bool both_streams)
{
    return size == strlen("stderr") &&
           (memcmp(stream, "stderr", size) == 0 || (both_streams && memcmp(stream, "stdout", size) == 0));
}

/* {"log":"TEXT\n","stream":"stderr","time":"..."} */
static void decode_json(const char *line, const char *end, bool both_streams, struct buffer *text)
{
    struct error ignored;
    json_t *entry = json_parse(line, (size_t)(end - line), LINE_MEMORY, &ignored);
    const char *stream = json_text_of(entry, "stream");
    if (is_wanted(stream, strlen(stream), both_streams))
        buffer_append_text(text, json_text_of(entry, "log"));
    json_decref(entry);
}

static const char *after_word(const char *at, const char *end)
{
    const char *space = memchr(at, ' ', (size_t)(end - at));
    return space ? space + 1 : end;
}

/* TIME STREAM TAGS TEXT, where the first tag is F for a line's end and P for a part. */
static void decode_cri(const char *line, const char *end, bool both_streams, struct buffer *text)
{
    const char *stream = after_word(line, end), *tags = after_word(stream, end), *content = after_word(tags, end);
    if (tags == end || !is_wanted(stream, (size_t)(tags - 1 - stream), both_streams))
        return;
    buffer_append(text, content, (size_t)(end - content));
    if (*tags != 'P')
        buffer_append_u8(text, '\n');
}

void container_log_decode(const char *log, size_t size, bool both_streams, struct buffer *text)
{
    for (size_t at = 0; at < size;) {
        const char *line = log + at, *end = memchr(line, '\n', size - at);
        if (!end)
            return; /* It is still being written. */
        (*line == '{' ? decode_json : decode_cri)(line, end, both_streams, text);
        at = (size_t)(end + 1 - log);
    }
}
