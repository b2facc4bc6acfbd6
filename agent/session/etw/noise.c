#include "session/etw/noise.h"

#include "base/array.h"
#include "base/text.h"
#include "format/formats.h"
#include "session/etw/log_file.h"

#define SAMPLED_BUFFERS 16
#define MOST_MAKERS 128
#define USUAL_HEADER_SIZE 48 /* A record's is 16 to 80 bytes. */

struct makers {
    size_t count;
    struct {
        char name[sizeof((struct traffic *)NULL)->noisiest];
        uint64_t bytes;
    } items[MOST_MAKERS];
};

static const char *maker_of(const struct event *event, const struct etw_profile *profile)
{
    if (event->session == SESSION_KERNEL)
        return event->schema->name;
    const struct etw_provider *known = profile_find_provider(profile, &event->schema->guid);
    return known ? known->name : event->schema->provider;
}

static void add_event(struct makers *makers, const char *name, uint64_t bytes, struct traffic *out)
{
    size_t index = 0;
    while (index < makers->count && strcmp(makers->items[index].name, name) != 0)
        index++;
    out->bytes += bytes;
    if (index == MOST_MAKERS)
        return;
    if (index == makers->count)
        text_put(makers->items[makers->count++].name, sizeof makers->items[index].name, name);
    makers->items[index].bytes += bytes;
    if (makers->items[index].bytes > out->noisiest_bytes) {
        out->noisiest_bytes = makers->items[index].bytes;
        text_put(out->noisiest, sizeof out->noisiest, name);
    }
}

void noise_sample(const char *path, uint64_t written, const struct etw_profile *profile, struct traffic *out)
{
    *out = (struct traffic){0};
    struct buffer sample = {0};
    struct reader *reader = NULL;
    bool is_sampled = log_file_sample(path, written, SAMPLED_BUFFERS, &sample, NULL);
    struct memory_source memory = memory_source_over(path, sample.data, sample.size);
    struct byte_source *sources[] = {&memory.source};
    struct error err;
    if (is_sampled && etl_open(sources, 1, NULL, 0, &reader, &err)) {
        struct makers makers = {0};
        for (const struct event *event; reader->ops->next(reader, &event, &err) == READ_EVENT;)
            add_event(&makers, maker_of(event, profile),
                      USUAL_HEADER_SIZE + event->payload_size + event->frame_count * sizeof *event->frames, out);
    }
    reader_close(reader);
    buffer_free(&sample);
}
