#include "format/tracedat/head.h"
#include "format/tracedat/container.h"
#include "format/tracedat/head_parts.h"
#include <inttypes.h>
#include <stdlib.h>

static bool read_version(struct head_input *in, bool *has_sections)
{
    char magic[TRACEDAT_MAGIC_SIZE], version[HEAD_MAX_LABEL];
    if (!head_read_bytes(in, magic, sizeof magic) || memcmp(magic, TRACEDAT_MAGIC, sizeof magic) != 0) {
        in->offset = 0;
        return head_damaged(in, "this is not a trace.dat file");
    }
    if (!head_read_label(in, version))
        return false;
    *has_sections = strcmp(version, "7") == 0;
    if (*has_sections || strcmp(version, "6") == 0)
        return true;
    in->offset = TRACEDAT_MAGIC_SIZE;
    return error_set(in->err, CAUSE_DAMAGED,
                     "this is version %ld of trace.dat, and only 6 and 7 are read; convert it with: "
                     "trace-cmd convert --file-version 7 -i FILE -o NEW.dat",
                     strtol(version, NULL, 10));
}

static bool read_machine(struct head_input *in, struct page_layout *layout)
{
    uint64_t is_big_endian, user_long_size, page_size;
    if (!head_read_number(in, 1, &is_big_endian))
        return false;
    if (is_big_endian)
        return head_damaged(in, "the trace is from a big-endian machine; read it with trace-cmd report");
    if (!head_read_number(in, 1, &user_long_size) || !head_read_number(in, 4, &page_size))
        return false;
    layout->size = (uint32_t)page_size;
    return (page_size >= PAGE_MIN_SIZE && page_size <= PAGE_MAX_SIZE) ||
           head_damaged(in, "the page size is impossible");
}

/* Another tool's file knows only each thread's last name, so the thread stands in for its process. */
static bool adopt_comms(struct head_parser *parser)
{
    buffer_text(&parser->comms);
    for (char *line = (char *)parser->comms.data, *end; line && (end = strchr(line, '\n')); line = end + 1) {
        char *comm;
        *end = '\0';
        uint32_t tid = (uint32_t)strtoul(line, &comm, 10);
        if (*comm == ' ' &&
            !thread_log_add(&parser->head->threads, &(struct thread_identity){0, tid, tid, comm + 1, comm + 1}))
            return error_no_memory(parser->in.err);
    }
    return thread_log_add(&parser->head->threads, &(struct thread_identity){0, 0, 0, IDLE_NAME, IDLE_NAME}) ||
           error_no_memory(parser->in.err);
}

static bool read_head(struct head_parser *parser)
{
    bool has_sections = false;
    return read_version(&parser->in, &has_sections) && read_machine(&parser->in, &parser->head->layout) &&
           (has_sections ? head_read_version_7 : head_read_version_6)(parser) &&
           (parser->head->is_ours || adopt_comms(parser));
}

bool tracedat_read_head(struct byte_source *source, struct reader *reader, struct tracedat_head *head,
                        struct error *err)
{
    struct head_parser parser = {.in = {.source = source, .err = err}, .file = source, .reader = reader, .head = head};
    bool ok = read_head(&parser);
    buffer_free(&parser.text);
    buffer_free(&parser.comms);
    return ok || error_wrap(err, "%s: offset %" PRIu64, source->name, parser.in.offset);
}

void tracedat_head_free(struct tracedat_head *head)
{
    for (size_t id = 0; id < head->type_capacity; id++)
        schema_release(head->types[id].schema);
    free(head->types);
    free(head->runs);
    thread_log_free(&head->threads);
    buffer_free(&head->kallsyms);
    buffer_free(&head->printk_formats);
    expander_free(&head->expander);
}
