#include "format/tracedat/writer.h"
#include "format/tracedat/container.h"
#include <inttypes.h>

static void append_label(struct buffer *out, const char *label)
{
    buffer_append(out, label, strlen(label) + 1);
}

static void append_text64(struct buffer *out, const char *text)
{
    buffer_append_u64(out, strlen(text));
    buffer_append_text(out, text);
}

static void append_text32(struct buffer *out, const char *text)
{
    buffer_append_u32(out, (uint32_t)strlen(text));
    buffer_append_text(out, text);
}

/* Leaves room for a size of `width` bytes, which end_sized fills in with what was appended in between. */
static size_t begin_sized(struct buffer *out, size_t width)
{
    uint64_t zero = 0;
    buffer_append(out, &zero, width);
    return out->size;
}

static void end_sized(struct buffer *out, size_t start, size_t width)
{
    uint64_t size = out->size - start;
    if (!out->failed)
        memcpy(out->data + start - width, &size, width);
}

static void append_system(const struct tracedat_description *description, const char *system, struct buffer *out)
{
    uint32_t count = 0;
    for (size_t i = 0; i < description->format_count; i++)
        count += strcmp(description->formats[i].system, system) == 0;
    buffer_append_u32(out, count);
    for (size_t i = 0; i < description->format_count; i++)
        if (strcmp(description->formats[i].system, system) == 0)
            append_text64(out, description->formats[i].text);
}

/* The system "ftrace" has a section of its own. */
static bool opens_system(const struct tracedat_description *description, size_t index)
{
    const char *system = description->formats[index].system;
    for (size_t i = index; i-- > 0;)
        if (strcmp(description->formats[i].system, system) == 0)
            return false;
    return strcmp(system, "ftrace") != 0;
}

static void append_formats(const struct tracedat_description *description, struct buffer *out)
{
    append_system(description, "ftrace", out);
    uint32_t count = 0;
    for (size_t i = 0; i < description->format_count; i++)
        count += opens_system(description, i);
    buffer_append_u32(out, count);
    for (size_t i = 0; i < description->format_count; i++) {
        if (opens_system(description, i)) {
            append_label(out, description->formats[i].system);
            append_system(description, description->formats[i].system, out);
        }
    }
}

static void append_options(const struct tracedat_description *description, struct buffer *out)
{
    append_label(out, TRACEDAT_LABEL_OPTIONS);
    buffer_append_u16(out, TRACEDAT_OPTION_OFFSET);
    size_t start = begin_sized(out, 4);
    buffer_printf(out, "%" PRId64, description->clock_offset);
    buffer_append_u8(out, 0);
    end_sized(out, start, 4);

    buffer_append_u16(out, TRACEDAT_OPTION_THREADS);
    start = begin_sized(out, 4);
    buffer_append_u16(out, TRACEDAT_THREADS_VERSION);
    buffer_append_u8(out, (uint8_t)description->session);
    thread_log_store(description->threads, out);
    end_sized(out, start, 4);
    buffer_append_u16(out, TRACEDAT_OPTION_END);
}

static void append_cpu_table(const struct tracedat_description *description, struct buffer *out)
{
    append_label(out, TRACEDAT_LABEL_PAGES);
    size_t page_size = description->layout.size;
    size_t head_size = (out->size + description->cpu_count * 16 + page_size - 1) / page_size * page_size;
    uint64_t offset = head_size;
    for (uint32_t cpu = 0; cpu < description->cpu_count; cpu++) {
        buffer_append_u64(out, offset);
        buffer_append_u64(out, description->page_counts[cpu] * page_size);
        offset += description->page_counts[cpu] * page_size;
    }
    while (!out->failed && out->size < head_size)
        buffer_append_u8(out, 0);
}

bool tracedat_write_head(const struct tracedat_description *description, struct buffer *out, struct error *err)
{
    append_label(out, TRACEDAT_MAGIC "6");
    buffer_append_u8(out, 0); /* Little-endian. */
    buffer_append_u8(out, (uint8_t)description->layout.long_size);
    buffer_append_u32(out, description->layout.size);
    append_label(out, "header_page");
    append_text64(out, description->header_page);
    append_label(out, "header_event");
    append_text64(out, description->header_event);
    append_formats(description, out);
    append_text32(out, description->kallsyms);
    append_text32(out, description->printk_formats);
    size_t start = begin_sized(out, 8);
    thread_log_store_comms(description->threads, out);
    end_sized(out, start, 8);
    buffer_append_u32(out, description->cpu_count);
    append_options(description, out);
    append_cpu_table(description, out);
    return !out->failed || error_no_memory(err);
}
