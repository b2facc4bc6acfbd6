#include "format/pe/image.h"

#include "base/array.h"
#include "base/cursor.h"

enum { PE_HEADER_AT = 0x3C, OPTIONAL_AT = 24, MAGIC_32 = 0x10B, MAGIC_64 = 0x20B };
enum { DIRECTORY_FUNCTIONS = 3, DIRECTORY_DEBUG = 6 };
enum { SECTION_SIZE = 40, DEBUG_ENTRY_SIZE = 28, FUNCTION_SIZE = 12, CODEVIEW_HEAD_SIZE = 24 };
enum { MOST_SECTIONS = 96, MOST_DEBUG_ENTRIES = 32, LONGEST_CHAIN = 32 };
#define DEBUG_CODEVIEW 2
#define UNWIND_IS_CHAINED 0x20

struct headers {
    uint8_t bytes[OPTIONAL_AT + 112 + 8 * (DIRECTORY_DEBUG + 1)];
    uint64_t sections_at;
    size_t directories_at;
};

struct extent_in_image {
    uint32_t address, size;
};

static bool read_bytes(struct byte_source *source, uint64_t offset, void *data, size_t size)
{
    return offset <= source->size && size <= source->size - offset && source->read_at(source, offset, data, size, NULL);
}

static bool read_headers(struct byte_source *source, uint64_t base, struct headers *out)
{
    uint32_t at;
    if (!read_bytes(source, base + PE_HEADER_AT, &at, sizeof at) ||
        !read_bytes(source, base + at, out->bytes, sizeof out->bytes) || memcmp(out->bytes, "PE\0\0", 4) != 0)
        return false;
    uint16_t magic = load_u16(out->bytes + OPTIONAL_AT);
    out->sections_at = base + at + OPTIONAL_AT + load_u16(out->bytes + 20);
    out->directories_at = OPTIONAL_AT + (magic == MAGIC_64 ? 112u : 96u);
    return magic == MAGIC_32 || magic == MAGIC_64;
}

static struct extent_in_image directory_of(const struct headers *headers, size_t index)
{
    const uint8_t *directories = headers->bytes + headers->directories_at;
    if (index >= load_u32(directories - 4))
        return (struct extent_in_image){0};
    return (struct extent_in_image){load_u32(directories + 8 * index), load_u32(directories + 8 * index + 4)};
}

static bool find_in_file(struct byte_source *file, const struct headers *headers, uint32_t address, uint64_t *offset)
{
    uint8_t section[SECTION_SIZE];
    for (size_t i = 0; i < LESSER(load_u16(headers->bytes + 6), MOST_SECTIONS); i++) {
        if (!read_bytes(file, headers->sections_at + i * sizeof section, section, sizeof section))
            return false;
        uint32_t within = address - load_u32(section + 12);
        *offset = (uint64_t)load_u32(section + 20) + within;
        if (within < load_u32(section + 16))
            return true;
    }
    return false;
}

static void read_codeview(struct byte_source *file, const uint8_t *entry, struct pe_identity *out)
{
    uint8_t record[CODEVIEW_HEAD_SIZE + sizeof out->pdb_path] = {0};
    size_t size = LESSER(load_u32(entry + 16), sizeof record - 1);
    out->has_pdb = load_u32(entry + 12) == DEBUG_CODEVIEW && size > CODEVIEW_HEAD_SIZE &&
                   read_bytes(file, load_u32(entry + 24), record, size) && memcmp(record, "RSDS", 4) == 0;
    if (!out->has_pdb)
        return;
    memcpy(&out->pdb_guid, record + 4, sizeof out->pdb_guid);
    out->pdb_age = load_u32(record + 20);
    memcpy(out->pdb_path, record + CODEVIEW_HEAD_SIZE, sizeof out->pdb_path);
}

bool pe_identify(struct byte_source *file, struct pe_identity *out)
{
    struct headers headers;
    if (!read_headers(file, 0, &headers))
        return false;
    *out = (struct pe_identity){.timestamp = load_u32(headers.bytes + 8),
                                .size = load_u32(headers.bytes + OPTIONAL_AT + 56),
                                .checksum = load_u32(headers.bytes + OPTIONAL_AT + 64)};
    struct extent_in_image debug = directory_of(&headers, DIRECTORY_DEBUG);
    uint64_t at = 0;
    uint8_t entry[DEBUG_ENTRY_SIZE];
    size_t count = find_in_file(file, &headers, debug.address, &at) ? debug.size / sizeof entry : 0;
    /* The first is the machine code's. A precompiled .NET image has a second, for its IL. */
    for (size_t i = 0; i < LESSER(count, MOST_DEBUG_ENTRIES) && !out->has_pdb; i++)
        if (read_bytes(file, at + i * sizeof entry, entry, sizeof entry))
            read_codeview(file, entry, out);
    return true;
}

struct function {
    uint32_t start, end, unwinding;
};

static bool find_function(struct byte_source *memory, uint64_t base, struct extent_in_image table, uint64_t address,
                          struct function *out)
{
    for (uint32_t low = 0, high = table.size / FUNCTION_SIZE; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (!read_bytes(memory, base + table.address + (uint64_t)middle * FUNCTION_SIZE, out, FUNCTION_SIZE))
            return false;
        if (address < out->start)
            high = middle;
        else if (address >= out->end)
            low = middle + 1;
        else
            return true;
    }
    return false;
}

enum operation { PUSH, ALLOCATE_LARGE, ALLOCATE_SMALL, SET_FRAME, SAVE, SAVE_FAR, MACHINE_FRAME = 10 };

struct unwinding {
    struct byte_source *memory;
    struct pe_registers *registers;
    uint64_t frame;
    bool is_done; /* The caller's ip is known already. */
};

static bool pop(struct unwinding *state, uint64_t *out)
{
    uint64_t at = state->registers->general[PE_STACK_POINTER];
    state->registers->general[PE_STACK_POINTER] += sizeof *out;
    return read_bytes(state->memory, at, out, sizeof *out);
}

static bool undo(struct unwinding *state, const uint8_t *code)
{
    unsigned detail = code[1] >> 4;
    uint64_t *general = state->registers->general, *stack = &general[PE_STACK_POINTER];
    uint64_t near_offset = 8u * load_u16(code + 2), far_offset = load_u32(code + 2);
    switch ((enum operation)(code[1] & 0xF)) {
    case PUSH:
        return pop(state, &general[detail]);
    case ALLOCATE_LARGE:
        *stack += detail ? far_offset : near_offset;
        break;
    case ALLOCATE_SMALL:
        *stack += 8 * detail + 8;
        break;
    case SET_FRAME:
        *stack = state->frame;
        break;
    case SAVE:
        return read_bytes(state->memory, state->frame + near_offset, &general[detail], sizeof *general);
    case SAVE_FAR:
        return read_bytes(state->memory, state->frame + far_offset, &general[detail], sizeof *general);
    case MACHINE_FRAME:
        state->is_done = true;
        *stack += detail ? 8 : 0;
        return pop(state, &state->registers->ip) && read_bytes(state->memory, *stack + 16, stack, sizeof *stack);
    }
    return true;
}

/* Undoes what the function's first `reached` bytes did. A chained one becomes the function that it continues. */
static bool undo_prologue(struct unwinding *state, uint64_t base, struct function *function, uint64_t reached,
                          bool *is_chained)
{
    static const uint8_t slots_of[16] = {1, 2, 1, 1, 2, 3, 2, 3, 2, 3, 1};
    uint8_t head[4], codes[2 * (UINT8_MAX + 3)] = {0};
    uint64_t at = base + function->unwinding;
    if (!read_bytes(state->memory, at, head, sizeof head) ||
        (head[2] && !read_bytes(state->memory, at + sizeof head, codes, 2u * head[2])))
        return false;
    const uint64_t *general = state->registers->general;
    bool has_frame = head[3] & 0xF && reached >= head[1];
    state->frame = has_frame ? general[head[3] & 0xF] - (head[3] & 0xF0u) : general[PE_STACK_POINTER];
    for (const uint8_t *code = codes; code < codes + 2 * head[2];) {
        unsigned operation = code[1] & 0xF;
        if (!slots_of[operation] || (code[0] <= reached && !undo(state, code)))
            return false;
        code += 2 * (slots_of[operation] + (operation == ALLOCATE_LARGE && code[1] >> 4));
    }
    *is_chained = head[0] & UNWIND_IS_CHAINED;
    return !*is_chained ||
           read_bytes(state->memory, at + sizeof head + 2 * ((head[2] + 1u) & ~1u), function, FUNCTION_SIZE);
}

bool pe_unwind(struct byte_source *memory, uint64_t base, struct pe_registers *registers)
{
    struct headers headers;
    if (!read_headers(memory, base, &headers))
        return false;
    struct unwinding state = {.memory = memory, .registers = registers};
    struct function function = {0};
    /* A function that is not listed has touched neither the stack nor a register that it must keep. */
    bool has_more =
        find_function(memory, base, directory_of(&headers, DIRECTORY_FUNCTIONS), registers->ip - base, &function);
    uint64_t reached = registers->ip - base - function.start;
    for (int links = 0; has_more; links++, reached = UINT64_MAX)
        if (links == LONGEST_CHAIN || !undo_prologue(&state, base, &function, reached, &has_more))
            return false;
    return state.is_done || pop(&state, &registers->ip);
}
