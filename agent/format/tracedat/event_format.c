#include "format/tracedat/event_format.h"
#include "base/array.h"
#include "base/string_list.h"
#include "base/text.h"
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#define LINE_CAPACITY 512
#define MAX_FIELDS 512

/* One line such as "field:char comm[16]; offset:8; size:16; signed:0;", cut into its parts. */
struct declaration {
    char line[LINE_CAPACITY];
    const char *type, *name;
    enum field_place place;
    bool is_array, is_pointer, is_signed;
    uint32_t count, offset, size; /* A count of 0 is one that the text does not give as a number. */
};

struct c_type {
    const char *name;
    uint8_t size; /* 0 for as wide as a long. */
    bool is_signed;
};

static const struct c_type c_types[] = {
    {"int", 4, true},
    {"unsigned int", 4, false},
    {"unsigned", 4, false},
    {"long", 0, true},
    {"unsigned long", 0, false},
    {"short", 2, true},
    {"unsigned short", 2, false},
    {"u16", 2, false},
    {"s16", 2, true},
    {"u32", 4, false},
    {"s32", 4, true},
    {"u64", 8, false},
    {"s64", 8, true},
    {"pid_t", 4, true},
    {"uid_t", 4, false},
    {"gid_t", 4, false},
    {"umode_t", 2, false},
    {"off_t", 0, true},
    {"loff_t", 8, true},
    {"clockid_t", 4, true},
    {"timer_t", 4, true},
    {"key_t", 4, true},
    {"mqd_t", 4, true},
    {"key_serial_t", 4, true},
};

static const char *without_prefix(const char *text, const char *prefix)
{
    return text_starts_with(text, prefix) ? text + strlen(prefix) : text;
}

static const struct c_type *find_c_type(const char *name)
{
    name = without_prefix(name, "__");
    for (size_t i = 0; i < COUNT_OF(c_types); i++)
        if (strcmp(c_types[i].name, name) == 0)
            return &c_types[i];
    return NULL;
}

static bool read_number(const char *text, const char *label, uint32_t *out)
{
    const char *at = strstr(text, label);
    if (!at)
        return false;
    char *end;
    unsigned long long value = strtoull(at + strlen(label), &end, 10);
    *out = (uint32_t)value;
    return end != at + strlen(label) && value <= PAGE_MAX_SIZE;
}

/* Copies the line at *text, cut to fit, and moves to the next. */
static bool next_line(const char **text, char line[LINE_CAPACITY])
{
    if (!**text)
        return false;
    *text += strspn(*text, " \t");
    size_t length = strcspn(*text, "\n"), kept = LESSER(length, LINE_CAPACITY - 1u);
    memcpy(line, *text, kept);
    line[kept] = '\0';
    *text += length + ((*text)[length] == '\n');
    return true;
}

/* Cuts "TYPE NAME", "TYPE NAME[COUNT]" or "TYPE[] NAME" in place. */
static bool split_declarator(char *start, struct declaration *out)
{
    char *bracket = strchr(start, '['), *end = start + strlen(start);
    out->is_array = bracket != NULL;
    if (bracket && end[-1] == ']') {
        if (!read_number(bracket, "[", &out->count))
            out->count = 0;
        *(end = bracket) = '\0';
    }
    char *name = end;
    while (name > start && (isalnum((unsigned char)name[-1]) || name[-1] == '_'))
        name--;
    if (name == start || name == end)
        return false;
    out->is_pointer = memchr(start, '*', (size_t)(name - start)) != NULL;
    name[-1] = '\0';
    start[strcspn(start, "[")] = '\0';
    out->name = name;
    out->place = text_starts_with(start, "__data_loc ")  ? PLACE_DATA_LOC
                 : text_starts_with(start, "__rel_loc ") ? PLACE_REL_LOC
                                                         : PLACE_OFFSET;
    out->type = without_prefix(out->place == PLACE_OFFSET ? start : strchr(start, ' ') + 1, "const ");
    return true;
}

static bool parse_declaration(struct declaration *out)
{
    char *start = out->line + strlen("field:"), *end = strchr(start, ';');
    if (!end || !read_number(end, "offset:", &out->offset) || !read_number(end, "size:", &out->size))
        return false;
    out->is_signed = strstr(end, "signed:1") != NULL;
    out->count = 0;
    *end = '\0';
    return split_declarator(start + strspn(start, " "), out);
}

static bool is_integer_size(uint32_t size)
{
    return size == 1 || size == 2 || size == 4 || size == 8;
}

static void describe_integer(const struct declaration *declared, uint32_t size, struct field *field)
{
    const struct c_type *known = find_c_type(declared->type);
    field->size = (uint8_t)size;
    if (declared->is_pointer && size >= 4) {
        field->type = FIELD_POINTER;
    } else if (strcmp(declared->type, "bool") == 0) {
        field->type = FIELD_BOOL;
    } else {
        field->type = (known ? known->is_signed : declared->is_signed) ? FIELD_INT : FIELD_UINT;
        /* A system call's arguments are all declared as unsigned registers, whose upper bits mean nothing. */
        if (known && known->size && known->size < size && !declared->is_array)
            field->size = known->size;
    }
}

static uint32_t element_size(const struct declaration *declared)
{
    if (declared->place == PLACE_OFFSET && declared->count && declared->size)
        return declared->size % declared->count ? 0 : declared->size / declared->count;
    const struct c_type *known = find_c_type(declared->type);
    return known ? known->size : 0;
}

static void describe_sequence(const struct declaration *declared, struct field *field)
{
    bool is_fixed = declared->place == PLACE_OFFSET && declared->size > 0;
    uint32_t element = element_size(declared);
    bool is_address = is_fixed && element == 1 && (strstr(declared->name, "addr") || strstr(declared->name, "_v6"));
    if (strcmp(declared->type, "char") == 0 && !declared->is_pointer) {
        field->type = FIELD_UTF8;
        field->length = (struct extent){is_fixed ? EXTENT_FIXED : EXTENT_REST, is_fixed ? declared->size : 0};
    } else if (is_address && (declared->size == 4 || declared->size == 16)) {
        field->type = declared->size == 4 ? FIELD_IPV4 : FIELD_IPV6;
    } else if (element > 1 && is_integer_size(element)) {
        describe_integer(declared, element, field);
        field->count = (struct extent){is_fixed ? EXTENT_FIXED : EXTENT_REST, is_fixed ? declared->size / element : 0};
    } else {
        field->type = FIELD_BYTES;
        field->length = (struct extent){is_fixed ? EXTENT_FIXED : EXTENT_REST, is_fixed ? declared->size : 0};
    }
}

static struct field describe_field(const struct declaration *declared, const char *name)
{
    struct field field = {.name = name, .place = declared->place, .offset = declared->offset};
    if (declared->place == PLACE_OFFSET && !declared->is_array && is_integer_size(declared->size))
        describe_integer(declared, declared->size, &field);
    else
        describe_sequence(declared, &field);
    return field;
}

struct draft {
    char name[LINE_CAPACITY];
    uint32_t id;
    bool has_id;
    const char *hidden; /* One more field to leave out. */
    struct field *fields;
    size_t field_capacity;
    struct string_list field_names;
};

static bool draft_add_field(struct draft *draft, struct declaration *declared, struct error *err)
{
    size_t index = draft->field_names.count;
    if (!parse_declaration(declared) || index == MAX_FIELDS)
        return error_set(err, CAUSE_DAMAGED, "field %zu of an event's format cannot be read", index + 1);
    if (text_starts_with(declared->name, "common_") || strcmp(declared->name, draft->hidden) == 0)
        return true;
    if (!ARRAY_RESERVE(draft->fields, draft->field_capacity, index + 1) ||
        !string_list_add(&draft->field_names, declared->name))
        return error_no_memory(err);
    draft->fields[index] = describe_field(declared, draft->field_names.items[index]);
    return true;
}

static bool draft_read(struct draft *draft, const char *text, struct error *err)
{
    struct declaration declared;
    while (next_line(&text, declared.line) && !text_starts_with(declared.line, "print fmt:")) {
        if (text_starts_with(declared.line, "name: "))
            text_put(draft->name, sizeof draft->name, declared.line + strlen("name: "));
        else if (text_starts_with(declared.line, "ID:"))
            draft->has_id = read_number(declared.line, "ID:", &draft->id) && draft->id <= UINT16_MAX;
        else if (text_starts_with(declared.line, "field:") && !draft_add_field(draft, &declared, err))
            return false;
    }
    return (draft->name[0] && draft->has_id) || error_set(err, CAUSE_DAMAGED, "an event's format lacks its name or id");
}

struct schema *event_format_parse(const char *system, const char *text, enum session_kind session, struct error *err)
{
    struct draft draft = {.hidden = session == SESSION_USER ? "__probe_ip" : ""};
    struct schema *schema = NULL;
    if (draft_read(&draft, text, err)) {
        char qualified[2 * LINE_CAPACITY];
        snprintf(qualified, sizeof qualified, "%.255s:%s", system, draft.name);
        bool is_kernel = session == SESSION_KERNEL || strcmp(system, "ftrace") == 0;
        struct schema description = {.provider = is_kernel ? KERNEL_PROVIDER : system,
                                     .name = is_kernel ? qualified : draft.name,
                                     .id = (int32_t)draft.id,
                                     .fields = draft.fields,
                                     .field_count = (uint32_t)draft.field_names.count};
        schema = schema_create(&description, err);
    }
    free(draft.fields);
    string_list_free(&draft.field_names);
    return schema;
}

bool page_layout_parse(const char *text, struct page_layout *out, struct error *err)
{
    struct declaration declared;
    *out = (struct page_layout){0};
    while (next_line(&text, declared.line)) {
        if (!text_starts_with(declared.line, "field:") || !parse_declaration(&declared))
            continue;
        if (strcmp(declared.name, "commit") == 0)
            out->long_size = declared.size;
        else if (strcmp(declared.name, "data") == 0 && declared.offset == 8 + out->long_size)
            out->size = declared.offset + declared.size;
    }
    if ((out->long_size != 4 && out->long_size != 8) || out->size < PAGE_MIN_SIZE || out->size > PAGE_MAX_SIZE)
        return error_set(err, CAUSE_DAMAGED, "the description of the kernel's pages cannot be read");
    return true;
}

struct stack_format stack_format_of(const struct schema *schema)
{
    enum stack_kind kind = strcmp(schema->name, "ftrace:kernel_stack") == 0 ? STACK_KERNEL
                           : strcmp(schema->name, "ftrace:user_stack") == 0 ? STACK_USER
                                                                            : STACK_NONE;
    int frames = kind == STACK_NONE ? -1 : schema_find_field(schema, "caller");
    return frames < 0 ? (struct stack_format){0} : (struct stack_format){kind, schema->fields[frames].offset};
}

/* The record's own size gives the depth: the format's array length is only nominal. */
size_t stack_read_frames(struct stack_format format, uint32_t long_size, const struct page_walk *walk, uint64_t *frames,
                         size_t capacity)
{
    uint64_t end_mark = long_size == 8 ? UINT64_MAX : UINT32_MAX;
    size_t count = 0;
    for (uint32_t at = format.frames_offset; count < capacity && at + long_size <= walk->record_size; at += long_size) {
        uint64_t address = long_size == 8 ? load_u64(walk->record + at) : load_u32(walk->record + at);
        if (address == 0 || address == end_mark)
            break;
        frames[count++] = address;
    }
    return count;
}
