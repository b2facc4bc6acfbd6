#include "format/etl/code_names.h"
#include "base/array.h"
#include "base/text.h"
#include "event/value.h"
#include "format/clr/methods.h"
#include "format/etl/kernel_layouts.h"
#include "format/etl/merge.h"
#include <inttypes.h>
#include <stdlib.h>

#define DRIVERS_PID 0
#define MAX_IMAGES 16384 /* In one process. */

struct image {
    uint64_t base, size;
    int64_t loaded; /* INT64_MIN when only a rundown or an unload tells of it. */
    char name[64];
};

struct process_code {
    struct clr_methods methods;
    struct image *images;
    size_t image_count, image_capacity;
};

static size_t footprint_of(const struct process_code *code)
{
    return sizeof *code + code->image_capacity * sizeof *code->images + code->methods.names.capacity +
           code->methods.capacity * sizeof *code->methods.items;
}

static struct process_code *code_of(struct etl_code_names *names, uint32_t pid)
{
    struct process_code *code = id_map_get(&names->processes, pid);
    if (code)
        return code;
    if (!(code = calloc(1, sizeof *code)) || !id_map_put(&names->processes, pid, code)) {
        free(code);
        return NULL;
    }
    names->bytes += footprint_of(code);
    return code;
}

static bool learn_image(struct process_code *code, const struct event *event, struct buffer *scratch)
{
    int64_t base, size;
    struct value path;
    if (code->image_count == MAX_IMAGES || !event_integer(event, "ImageBase", &base) ||
        !event_integer(event, "ImageSize", &size) || !event_field(event, "FileName", scratch, &path))
        return true;
    if (!ARRAY_RESERVE(code->images, code->image_capacity, code->image_count + 1))
        return false;
    struct image *image = &code->images[code->image_count++];
    *image = (struct image){(uint64_t)base, (uint64_t)size,
                            strcmp(event->schema->name, "Image/Load") == 0 ? event->time : INT64_MIN, ""};
    size_t start = path.text.size;
    while (start && path.text.data[start - 1] != '\\')
        start--;
    char *name = text_copy_part(path.text.data + start, path.text.size - start);
    if (name)
        text_put(image->name, sizeof image->name, name);
    free(name);
    return name != NULL;
}

static bool learn(struct etl_code_names *names, const struct event *event, struct buffer *scratch)
{
    const struct schema *schema = event->schema;
    bool is_image = text_starts_with(schema->name, "Image/") && strcmp(schema->provider, ETL_KERNEL_PROVIDER) == 0;
    if ((!is_image && !clr_names_a_method(schema)) || names->bytes > ETL_CODE_NAME_BYTES)
        return true;
    struct process_code *code = code_of(names, event->pid);
    if (!code)
        return false;
    names->bytes -= footprint_of(code);
    bool ok = is_image ? learn_image(code, event, scratch) : clr_methods_learn(&code->methods, event);
    names->bytes += footprint_of(code);
    return ok;
}

bool etl_code_names_gather(struct etl_code_names *names, const struct etl_log *logs, size_t count, struct error *err)
{
    struct etl_decoder *decoder = etl_decoder_create(NULL, err);
    struct etl_merge *merge = decoder ? etl_merge_create(logs, count, err) : NULL;
    enum read_result result = merge ? READ_EVENT : READ_FAILED;
    struct buffer scratch = {0};
    struct etl_record record;
    const struct etl_log *log;
    while (result == READ_EVENT && (result = etl_merge_next(merge, &record, &log, err)) == READ_EVENT) {
        const struct event *event = etl_decode(decoder, &record, err);
        if (!event || !(learn(names, event, &scratch) || error_no_memory(err)))
            result = READ_FAILED;
    }
    buffer_free(&scratch);
    etl_merge_free(merge);
    etl_decoder_free(decoder);
    return result == READ_END;
}

/* Of the images that were ever at the address: the one loaded last before `time`, else the first one told of. */
static const struct image *find_image(const struct process_code *code, uint64_t address, int64_t time)
{
    const struct image *found = NULL;
    for (size_t i = 0; code && i < code->image_count; i++) {
        const struct image *image = &code->images[i];
        if (address - image->base < image->size && (!found || (image->loaded > found->loaded && image->loaded <= time)))
            found = image;
    }
    return found;
}

bool etl_code_name(struct etl_code_names *names, const struct event *event, uint64_t address, struct buffer *out)
{
    struct process_code *code = id_map_get(&names->processes, event->pid);
    if (code && clr_methods_name(&code->methods, address, out))
        return true;
    const struct image *image = find_image(code, address, event->time);
    if (!image)
        image = find_image(id_map_get(&names->processes, DRIVERS_PID), address, event->time);
    if (image)
        buffer_printf(out, "%s+0x%" PRIx64, image->name, address - image->base);
    return image != NULL;
}

static void free_code(void *value)
{
    struct process_code *code = value;
    clr_methods_free(&code->methods);
    free(code->images);
    free(code);
}

void etl_code_names_free(struct etl_code_names *names)
{
    id_map_free(&names->processes, free_code);
    names->bytes = 0;
}
