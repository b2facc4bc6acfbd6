#include "format/etl/kernel.h"
#include "base/text.h"
#include "event/value.h"
#include "os/process.h"

#define MOST_ADDED_FIELDS 2
#define INTERVAL_TICK 100
#define USUAL_INTERVAL 10000

void etl_kernel_init(struct etl_kernel *kernel)
{
    *kernel = (struct etl_kernel){
        .processes.limit = 4u << 20, .threads.limit = 16u << 20, .files.limit = 32u << 20, .keys.limit = 16u << 20};
}

void etl_kernel_free(struct etl_kernel *kernel)
{
    etl_names_free(&kernel->processes);
    etl_names_free(&kernel->threads);
    etl_names_free(&kernel->files);
    etl_names_free(&kernel->keys);
    buffer_free(&kernel->payload);
    buffer_free(&kernel->scratch);
    buffer_free(&kernel->text);
}

static struct etl_kernel_type find_fields(const struct etl_kernel_layout *layout, const struct schema *description)
{
    bool names_its_file = schema_find_field(description, "FileName") >= 0;
    bool names_its_key = schema_find_field(description, "KeyName") >= 0;
    int tid = schema_find_field(description, "ThreadID");
    return (struct etl_kernel_type){
        .layout = layout,
        .pid = schema_find_field(description, "ProcessID"),
        .tid = tid >= 0 ? tid : schema_find_field(description, "NewThreadID"),
        .duration = schema_find_field(description, "HighResResponseTime"),
        .start_time = schema_find_field(description, "InitialTime"),
        .file_key = names_its_file ? -1 : schema_find_field(description, "FileKey"),
        .file_object = schema_find_field(description, "FileObject"),
        .key_handle = names_its_key ? -1 : schema_find_field(description, "KeyHandle"),
        .relative_name = schema_find_field(description, "RelativeName"),
        .is_sample = strcmp(layout->name, "PerfInfo/Sample") == 0,
    };
}

static bool is_timed(const struct etl_kernel_type *type)
{
    return type->duration >= 0 || type->start_time >= 0;
}

bool etl_kernel_describe(const struct etl_kernel_layout *layout, uint8_t pointer_size, struct etl_arena *arena,
                         struct schema *description, struct etl_kernel_type *type)
{
    struct field *fields = etl_arena_take(arena, layout->field_count + MOST_ADDED_FIELDS, sizeof *fields);
    if (!fields)
        return false;
    for (uint32_t i = 0; i < layout->field_count; i++) {
        fields[i] = layout->fields[i];
        if (fields[i].type == FIELD_UINT && fields[i].size == ETL_POINTER_WIDE)
            fields[i].size = pointer_size;
    }
    description->name = layout->name;
    description->fields = fields;
    description->field_count = layout->field_count;
    *type = find_fields(layout, description);
    if (type->is_sample)
        fields[description->field_count++] = (struct field){.name = "period", .type = FIELD_INT, .size = 8};
    if (is_timed(type))
        fields[description->field_count++] = (struct field){.name = "ElapsedTimeMSec", .type = FIELD_FLOAT, .size = 8};
    if (type->file_key >= 0 || type->key_handle >= 0)
        fields[description->field_count++] =
            (struct field){.name = type->file_key >= 0 ? "FileName" : "KeyName", .type = FIELD_UTF8};
    return true;
}

static bool read_integer(const struct event *event, int index, int64_t *out)
{
    return index >= 0 && event_integer_at(event, (uint32_t)index, out);
}

static void append_field(struct etl_kernel *kernel, const struct event *event, const char *name, struct buffer *out)
{
    struct value value;
    if (event_field(event, name, &kernel->scratch, &value) && value.kind == VALUE_TEXT)
        buffer_append(out, value.text.data, value.text.size);
}

/* Turns a command line into its words, each ended by a NUL. Quotes only group here: no path holds one. */
static void split_words(struct buffer *line)
{
    size_t size = 0;
    bool is_quoted = false;
    for (size_t i = 0; i < line->size; i++) {
        uint8_t byte = line->data[i];
        bool is_gap = !is_quoted && (byte == ' ' || byte == '\t');
        if (byte == '"')
            is_quoted = !is_quoted;
        else if (!is_gap || (size && line->data[size - 1]))
            line->data[size++] = is_gap ? 0 : byte;
    }
    line->size = size;
    buffer_append_u8(line, 0);
}

static const char *base_name(const char *path)
{
    const char *name = path + strlen(path);
    while (name > path && name[-1] != '\\' && name[-1] != '/')
        name--;
    return name;
}

static bool name_process(struct etl_kernel *kernel, const struct event *event, char name[PROCESS_NAME_CAPACITY])
{
    const size_t shortest_cut_name = 14;
    struct buffer *words = &kernel->payload;
    buffer_clear(words);
    buffer_clear(&kernel->text);
    append_field(kernel, event, "ImageFileName", &kernel->text);
    append_field(kernel, event, "CommandLine", words);
    split_words(words);
    const char *image = buffer_text(&kernel->text);
    if (words->failed || kernel->text.failed)
        return false;
    /* Older kernels keep only the first characters of the image's name. */
    const char *program = (const char *)words->data;
    if (kernel->text.size >= shortest_cut_name && !text_ends_with(image, ".exe") &&
        text_starts_with(base_name(program), image))
        image = program;
    size_t program_size = strlen(program) + 1;
    process_name_from_command(image, program + program_size, words->size - program_size, name);
    return true;
}

struct lesson {
    struct etl_name_table *table;
    const char *id_field, *text_field;
};

static struct lesson lesson_of(struct etl_kernel *kernel, enum etl_lesson kind)
{
    switch (kind) {
    case LESSON_PROCESS:
        return (struct lesson){&kernel->processes, "ProcessID", NULL};
    case LESSON_THREAD:
        return (struct lesson){&kernel->threads, "ThreadID", NULL};
    case LESSON_FILE_KEY:
        return (struct lesson){&kernel->files, "FileKey", "FileName"};
    case LESSON_FILE_OBJECT:
        return (struct lesson){&kernel->files, "FileObject", "FileName"};
    case LESSON_REGISTRY:
        return (struct lesson){&kernel->keys, "KeyHandle", "KeyName"};
    default:
        return (struct lesson){0};
    }
}

/* What held before a change, or until the end, is the old interval. */
static void learn_sampling(struct etl_kernel *kernel, const struct event *event, enum etl_moment moment,
                           bool is_preview)
{
    bool wants_old = moment == MOMENT_END || (is_preview && moment == MOMENT_DURING);
    int64_t source, interval;
    if (event_integer(event, "SampleSource", &source) && source == 0 && !(is_preview && kernel->sample_interval) &&
        event_integer(event, wants_old ? "OldInterval" : "NewInterval", &interval) && interval > 0)
        kernel->sample_interval = interval;
}

bool etl_kernel_learn(struct etl_kernel *kernel, const struct etl_kernel_type *type, const struct event *event,
                      bool is_preview)
{
    const struct etl_kernel_layout *layout = type->layout;
    if (layout->lesson == LESSON_SAMPLING)
        learn_sampling(kernel, event, layout->moment, is_preview);
    struct lesson lesson = lesson_of(kernel, layout->lesson);
    int64_t id, pid = EVENT_NO_ID;
    if (!lesson.table || !event_integer(event, lesson.id_field, &id))
        return true;
    if (is_preview && (etl_names_get(lesson.table, (uint64_t)id) || etl_names_are_full(lesson.table)))
        return true;
    if (is_preview && layout->moment == MOMENT_START) /* Who had the id before is not known. */
        return etl_names_put(lesson.table, (uint64_t)id, EVENT_NO_ID, "", true);

    char name[PROCESS_NAME_CAPACITY] = "";
    read_integer(event, type->pid, &pid);
    if (layout->lesson == LESSON_PROCESS && !name_process(kernel, event, name))
        return false;
    buffer_clear(&kernel->text);
    if (lesson.text_field)
        append_field(kernel, event, lesson.text_field, &kernel->text);
    return etl_names_put(lesson.table, (uint64_t)id, (uint32_t)pid,
                         lesson.text_field ? buffer_text(&kernel->text) : name,
                         !is_preview && layout->moment == MOMENT_END);
}

static const char *text_of(struct etl_name_table *table, uint64_t id)
{
    const struct etl_name *name = etl_names_get(table, id);
    return name && *name->text ? name->text : NULL;
}

const char *etl_kernel_process_name(struct etl_kernel *kernel, uint32_t pid)
{
    return text_of(&kernel->processes, pid);
}

static void set_subject(struct etl_kernel *kernel, const struct etl_kernel_type *type, struct event *event)
{
    int64_t pid, tid;
    bool has_pid = read_integer(event, type->pid, &pid), has_tid = read_integer(event, type->tid, &tid);
    if (has_tid && !has_pid && (uint32_t)tid != event->tid) {
        const struct etl_name *thread = etl_names_get(&kernel->threads, (uint32_t)tid);
        event->pid = thread ? thread->number : EVENT_NO_ID;
    }
    if (has_pid && ((uint32_t)pid != event->pid || type->layout->lesson == LESSON_PROCESS))
        event->tid = EVENT_NO_ID;
    event->pid = has_pid ? (uint32_t)pid : event->pid;
    event->tid = has_tid ? (uint32_t)tid : event->tid;
}

static double elapsed_milliseconds(const struct etl_kernel_type *type, const struct etl_record *record,
                                   const struct event *event)
{
    const struct etl_clock *clock = record->clock;
    int64_t ticks = 0, start;
    if (read_integer(event, type->duration, &ticks))
        return (double)ticks * 1000 / (double)(clock->counter_frequency ? clock->counter_frequency : clock->frequency);
    if (read_integer(event, type->start_time, &start) && start > 0 && start <= record->raw_time)
        ticks = record->raw_time - start;
    return (double)ticks * 1000 / (double)clock->frequency;
}

static const char *named_by(struct etl_name_table *table, const struct event *event, int index)
{
    int64_t id;
    return read_integer(event, index, &id) ? text_of(table, (uint64_t)id) : NULL;
}

static void append_subject_name(struct etl_kernel *kernel, const struct etl_kernel_type *type,
                                const struct event *event)
{
    const char *name = type->key_handle >= 0 ? named_by(&kernel->keys, event, type->key_handle)
                                             : named_by(&kernel->files, event, type->file_key);
    if (!name)
        name = named_by(&kernel->files, event, type->file_object);
    buffer_append_text(&kernel->payload, name ? name : "");
    struct value relative;
    if (type->relative_name >= 0 && event_field_at(event, (uint32_t)type->relative_name, &kernel->scratch, &relative) &&
        relative.text.size) {
        buffer_append_text(&kernel->payload, name ? "\\" : "");
        buffer_append(&kernel->payload, relative.text.data, relative.text.size);
    }
    buffer_append_u8(&kernel->payload, 0);
}

/* Copies the layout's own fields, less whatever a later version put after them. The kernel leaves out a last
 * string that is empty, so that is supplied. False when the payload is too short even so. */
static bool copy_own_fields(struct etl_kernel *kernel, const struct etl_kernel_type *type, const struct event *event)
{
    const struct etl_kernel_layout *layout = type->layout;
    struct schema own = *event->schema;
    own.field_count = layout->field_count;
    buffer_clear(&kernel->payload);
    buffer_append(&kernel->payload, event->payload, event->payload_size);
    if (layout->fields[layout->field_count - 1].type == FIELD_UTF16)
        buffer_append_u16(&kernel->payload, 0);
    struct event copy = {.schema = &own,
                         .payload = kernel->payload.data,
                         .payload_size = (uint32_t)kernel->payload.size,
                         .pointer_size = event->pointer_size};
    return event_measure(&copy, &kernel->payload.size);
}

bool etl_kernel_complete(struct etl_kernel *kernel, const struct etl_kernel_type *type, const struct etl_record *record,
                         struct event *event)
{
    set_subject(kernel, type, event);
    bool has_additions = event->schema->field_count > type->layout->field_count;
    if (!has_additions && type->layout->lesson != LESSON_THREAD)
        return true;
    if (!copy_own_fields(kernel, type, event))
        return !kernel->payload.failed;
    if (type->is_sample)
        buffer_append_u64(&kernel->payload, INTERVAL_TICK * (uint64_t)(kernel->sample_interval ? kernel->sample_interval
                                                                                               : USUAL_INTERVAL));
    if (is_timed(type)) {
        double elapsed = elapsed_milliseconds(type, record, event);
        buffer_append(&kernel->payload, &elapsed, sizeof elapsed);
    }
    if (type->file_key >= 0 || type->key_handle >= 0)
        append_subject_name(kernel, type, event);
    event->payload = kernel->payload.data;
    event->payload_size = (uint32_t)kernel->payload.size;
    return !kernel->payload.failed;
}
