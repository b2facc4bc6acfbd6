/* libunwind is given one frame at a time, with its file placed at an address that the file's serial number decides. So
 * what it says serves every process, and never goes stale. It takes microseconds a frame, so it is asked once for each
 * address, with a made-up stack, and the answer is kept as a recipe. Only a frame that no recipe fits, such as a
 * signal's, is stepped by libunwind itself. */
#include "session/perf/unwind.h"
#include "base/array.h"
#include "base/text.h"
#include "os/linux/fault_guard.h"
#include "os/linux/machine.h"
#include <libunwind.h>
#include <stdlib.h>
#include <sys/uio.h>

#define FILE_SPAN (UINT64_C(1) << 36)
#define FIRST_PLACE (UINT64_C(1) << 60)
#define MAX_READS 20000      /* In one step: a file's rules may loop. */
#define FRAME_RECORD_SIZE 16 /* The caller's frame pointer, and the return address. */
#define MAX_FRAME_SIZE 8192  /* When looking for that. */
#define SITE_BITS 13
#define RECIPE_BITS 12
/* The made-up registers. Each word of the made-up stack holds its own address, plus PROBE_READ. */
#define PROBE_SP (UINT64_C(1) << 40)
#define PROBE_FP (UINT64_C(2) << 40)
#define PROBE_LINK (UINT64_C(3) << 40)
#define PROBE_READ (UINT64_C(1) << 44)
#define GOLDEN UINT64_C(0x9E3779B97F4A7C15)

/* libunwind exports this for callers that supply their own tables, and has no header for it. */
int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
                                       unw_proc_info_t *out, int needs_rules, void *context);

enum step { STEP_MADE, STEP_WAS_LAST, STEP_FAILED, STEP_NEEDS_FRAME_POINTER };

/* The caller's stack begins `size` bytes above one of the two pointers. Its registers were saved so many bytes below
 * that, or with 0 are where they were. */
struct recipe {
    uint64_t address;
    uint32_t size;
    uint16_t ip_below, fp_below;
    enum { FROM_SP, FROM_FP, IS_LAST, HAS_NO_RULES, NEEDS_LIBUNWIND } kind;
};

struct unwinder {
    unw_addr_space_t space;

    /* One step's. */
    const struct thread_state *state;
    const struct elf_image *image;
    uint64_t place;
    struct registers registers;
    unw_cursor_t cursor;
    int result;
    unsigned reads;
    bool lacks_rules, is_probing;

    struct recipe recipes[1 << RECIPE_BITS];

    /* What was read of code that has no rules. It may have been replaced since, so the stack must bear it out. */
    struct site {
        uint32_t mark, frame_size;
    } sites[1 << SITE_BITS];
};

size_t read_process_memory(uint32_t pid, uint64_t address, void *out, size_t size)
{
    struct iovec local = {out, size},
                 remote = {(void *)(uintptr_t)address, size}; /* NOLINT(performance-no-int-to-ptr) */
    ssize_t got = process_vm_readv((pid_t)pid, &local, 1, &remote, 1, 0);
    return got > 0 ? (size_t)got : 0;
}

static bool read_stack(const struct thread_state *state, uint64_t address, uint64_t *out)
{
    uint64_t offset = address - state->registers.sp;
    if (offset > state->stack_size || state->stack_size - offset < sizeof *out)
        return false;
    *out = load_u64(state->stack + offset);
    return true;
}

/* libunwind reads aligned words, which may reach past either end. */
static void overlay_part(const struct elf_part *part, uint64_t address, uint8_t word[sizeof(unw_word_t)])
{
    for (size_t i = 0; i < sizeof(unw_word_t); i++)
        if (address + i - part->address < part->size)
            word[i] = part->bytes[address + i - part->address];
}

/* The rest of a file reads as zeros, since the rules point at exception handlers that are of no use here. */
static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int is_write, void *context)
{
    (void)space;
    struct unwinder *self = context;
    if (is_write || ++self->reads > MAX_READS)
        return -UNW_EINVAL;
    *value = address + PROBE_READ;
    if (address - self->place >= FILE_SPAN)
        return self->is_probing || read_stack(self->state, address, value) ? 0 : -UNW_EINVAL;
    *value = 0;
    overlay_part(&self->image->index, address - self->place, (uint8_t *)value);
    overlay_part(&self->image->frames, address - self->place, (uint8_t *)value);
    return 0;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int is_write, void *context)
{
    (void)space;
    const struct registers *registers = &((struct unwinder *)context)->registers;
    if (is_write)
        return -UNW_EREADONLYREG;
    if (number == MACHINE_DWARF_FRAME_POINTER && registers->knows_fp)
        *value = registers->fp;
    else if (number == MACHINE_DWARF_LINK && registers->link)
        *value = registers->link;
    else if (number == UNW_REG_SP)
        *value = registers->sp;
    else if (number == MACHINE_UNWIND_IP)
        *value = registers->ip;
    else
        return -UNW_EBADREG;
    return 0;
}

/* UNW_ENOINFO would have libunwind guess. */
static int find_rules(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *out, int needs_rules, void *context)
{
    struct unwinder *self = context;
    uint64_t index = self->place + self->image->index.address;
    unw_dyn_info_t table = {
        .start_ip = self->place,
        .end_ip = self->place + FILE_SPAN,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = index, .table_len = self->image->index_count, .table_data = index + ELF_INDEX_AT},
    };
    self->lacks_rules = ip - self->place >= FILE_SPAN ||
                        UNW_OBJ(dwarf_search_unwind_table)(space, ip, &table, out, needs_rules, context) < 0;
    return self->lacks_rules ? -UNW_EUNSPEC : 0;
}

static void put_rules(unw_addr_space_t space, unw_proc_info_t *rules, void *context)
{
    (void)space, (void)rules, (void)context;
}

static int find_no_dynamic_rules(unw_addr_space_t space, unw_word_t *list, void *context)
{
    (void)space, (void)context;
    *list = 0;
    return -UNW_ENOINFO;
}

static int access_no_float(unw_addr_space_t space, unw_regnum_t number, unw_fpreg_t *value, int is_write, void *context)
{
    (void)space, (void)number, (void)is_write, (void)context;
    *value = 0;
    return -UNW_EBADREG;
}

struct unwinder *unwinder_create(void)
{
    unw_accessors_t accessors = {.find_proc_info = find_rules,
                                 .put_unwind_info = put_rules,
                                 .get_dyn_info_list_addr = find_no_dynamic_rules,
                                 .access_mem = access_memory,
                                 .access_reg = access_register,
                                 .access_fpreg = access_no_float};
    struct unwinder *self = calloc(1, sizeof *self);
    if (!self || !(self->space = unw_create_addr_space(&accessors, 0))) {
        free(self);
        return NULL;
    }
    unw_set_caching_policy(self->space, UNW_CACHE_NONE);
    return self;
}

void unwinder_free(struct unwinder *unwinder)
{
    if (unwinder)
        unw_destroy_addr_space(unwinder->space);
    free(unwinder);
}

static void step_cursor(void *context)
{
    struct unwinder *self = context;
    self->result = unw_init_remote(&self->cursor, self->space, self) < 0 ? -UNW_EUNSPEC : unw_step(&self->cursor);
}

/* libunwind does whatever arithmetic a file's rules ask, and takes a register's number from them unchecked. */
static enum step step_by_libunwind(struct unwinder *self, uint64_t placed, struct registers *registers)
{
    self->registers = *registers;
    self->registers.ip = placed;
    self->reads = 0;
    self->lacks_rules = false;
    unw_cursor_t *cursor = &self->cursor;
    int result = fault_guard_run(step_cursor, self) ? self->result : -UNW_EUNSPEC;
    if (self->lacks_rules || result == -UNW_EBADREG)
        return STEP_NEEDS_FRAME_POINTER;
    if (result == 0)
        return STEP_WAS_LAST;
    unw_word_t ip, sp, fp;
    if (result < 0 || unw_get_reg(cursor, UNW_REG_IP, &ip) < 0 || unw_get_reg(cursor, UNW_REG_SP, &sp) < 0)
        return STEP_FAILED;
    registers->ip = ip;
    registers->sp = sp;
    if (unw_get_reg(cursor, MACHINE_DWARF_FRAME_POINTER, &fp) == 0) {
        registers->fp = fp;
        registers->knows_fp = true;
    }
    return STEP_MADE;
}

static struct recipe probe(struct unwinder *self, uint64_t placed)
{
    struct registers caller = {.sp = PROBE_SP, .fp = PROBE_FP, .link = PROBE_LINK, .knows_fp = true};
    self->is_probing = true;
    enum step step = step_by_libunwind(self, placed, &caller);
    self->is_probing = false;
    bool is_from_fp = caller.sp >= PROBE_FP;
    uint64_t size = caller.sp - (is_from_fp ? PROBE_FP : PROBE_SP);
    uint64_t ip_below = caller.ip == PROBE_LINK ? 0 : caller.sp + PROBE_READ - caller.ip;
    uint64_t fp_below = caller.fp == PROBE_FP ? 0 : caller.sp + PROBE_READ - caller.fp;
    bool fits = step == STEP_MADE && size <= UINT32_MAX && ip_below <= UINT16_MAX && fp_below <= UINT16_MAX;
    return (struct recipe){placed, (uint32_t)size, (uint16_t)ip_below, (uint16_t)fp_below,
                           fits                               ? (is_from_fp ? FROM_FP : FROM_SP)
                           : step == STEP_WAS_LAST            ? IS_LAST
                           : step == STEP_NEEDS_FRAME_POINTER ? HAS_NO_RULES
                                                              : NEEDS_LIBUNWIND};
}

/* `address` is within the instruction that the frame is at. */
static enum step step_by_rules(struct unwinder *self, const struct code_mapping *mapping, uint64_t address,
                               struct registers *registers)
{
    if (!mapping || !mapping->file || !mapping->file->image.index_count || address - mapping->base >= FILE_SPAN)
        return STEP_NEEDS_FRAME_POINTER;
    self->image = &mapping->file->image;
    self->place = FIRST_PLACE + mapping->file->serial * FILE_SPAN;
    uint64_t placed = self->place + (address - mapping->base);
    struct recipe *recipe = &self->recipes[placed * GOLDEN >> (64 - RECIPE_BITS)];
    if (recipe->address != placed)
        *recipe = probe(self, placed);
    if (recipe->kind == NEEDS_LIBUNWIND)
        return step_by_libunwind(self, placed, registers);
    if (recipe->kind == IS_LAST)
        return STEP_WAS_LAST;
    if (recipe->kind == HAS_NO_RULES || (recipe->kind == FROM_FP && !registers->knows_fp) ||
        (!recipe->ip_below && !registers->link))
        return STEP_NEEDS_FRAME_POINTER;
    uint64_t sp = (recipe->kind == FROM_FP ? registers->fp : registers->sp) + recipe->size, ip = registers->link;
    if (registers->doubts_sp && recipe->fp_below)
        sp = registers->fp + recipe->fp_below;
    registers->doubts_sp = false;
    if (recipe->ip_below && !read_stack(self->state, sp - recipe->ip_below, &ip))
        return STEP_FAILED;
    registers->ip = ip;
    registers->sp = sp;
    /* In an epilogue the rules still point at where it was saved, which is now below the copy. */
    registers->knows_fp |= recipe->fp_below && read_stack(self->state, sp - recipe->fp_below, &registers->fp);
    return STEP_MADE;
}

static bool follows_call(struct code_map *map, uint64_t returns_to, uint64_t *callee)
{
    uint8_t code[MACHINE_CALL_SIZE];
    returns_to &= MACHINE_CODE_MASK;
    return code_map_find(map, returns_to - 1) &&
           read_process_memory(map->pid, returns_to - sizeof code, code, sizeof code) == sizeof code &&
           machine_is_call(code, returns_to, callee);
}

static bool begins_function(struct code_map *map, uint64_t address)
{
    const struct code_mapping *mapping = code_map_find(map, address);
    struct elf_function function;
    return mapping && mapping->file && elf_image_find(&mapping->file->image, address - mapping->base, &function) &&
           mapping->base + function.start == address;
}

static bool is_musl(const struct code_mapping *mapping)
{
    return mapping && mapping->path &&
           (strstr(mapping->path, "/ld-musl-") || text_ends_with(mapping->path, "-musl/libc.so"));
}

/* Calls into another file go through a stub or a pointer, so one that names a function is left from earlier. Once the
 * process has ended its code cannot be read, and any address within a function must do. */
static bool returns_from_musl(struct code_map *map, uint64_t returns_to)
{
    const struct code_mapping *mapping = code_map_find(map, returns_to - 1);
    uint64_t callee;
    if (!mapping || is_musl(mapping))
        return false;
    if (follows_call(map, returns_to, &callee))
        return !begins_function(map, callee);
    return !read_process_memory(map->pid, returns_to, &callee, 1) && !begins_function(map, returns_to);
}

/* musl has neither rules nor frame pointers. Its frames are passed over, up to the nearest call that can have entered
 * it. */
static enum step step_out_of_musl(struct code_map *map, const struct thread_state *state, struct registers *registers)
{
    uint64_t sp = registers->sp, returns_to = registers->link;
    for (; !returns_from_musl(map, returns_to); sp += sizeof returns_to)
        if (sp - registers->sp >= MAX_FRAME_SIZE || !read_stack(state, sp, &returns_to))
            return STEP_WAS_LAST;
    *registers = (struct registers){.ip = returns_to, .sp = sp};
    return STEP_MADE;
}

/* A frame's unused slots hold records of earlier calls. So a record counts only if it follows a call that could have
 * been to this function, and one that names the function is preferred to one that does not tell. */
static bool find_frame_pointer(struct code_map *map, const struct thread_state *state, uint64_t address,
                               struct registers *registers)
{
    const struct code_mapping *mapping = code_map_find(map, address);
    struct elf_function function;
    if (!mapping || !mapping->file || !elf_image_find(&mapping->file->image, address - mapping->base, &function))
        return false;
    uint64_t returns_to, callee;
    for (uint64_t record = (registers->sp + 15) & ~UINT64_C(15);
         record - registers->sp < MAX_FRAME_SIZE && read_stack(state, record + 8, &returns_to);
         record += FRAME_RECORD_SIZE) {
        if (!follows_call(map, returns_to, &callee))
            continue;
        bool is_named = callee == mapping->base + function.start;
        bool names_another = !is_named && begins_function(map, callee);
        if (is_named || (!names_another && !registers->knows_fp)) {
            registers->fp = record;
            registers->knows_fp = true;
        }
        if (is_named)
            break;
    }
    return registers->knows_fp;
}

static enum step step_by_frame_pointer(const struct thread_state *state, struct registers *registers)
{
    uint64_t record = registers->fp, caller_record, returns_to;
    if (record < registers->sp || !read_stack(state, record, &caller_record) ||
        !read_stack(state, record + 8, &returns_to))
        return STEP_FAILED;
    *registers =
        (struct registers){returns_to, record + FRAME_RECORD_SIZE, caller_record, 0, true, !MACHINE_RECORD_TOPS_FRAME};
    return STEP_MADE;
}

static uint32_t unchained_frame_size(struct unwinder *self, uint32_t pid, uint64_t ip)
{
    uint64_t hash = (ip ^ (uint64_t)pid << 40) * GOLDEN;
    struct site *site = &self->sites[hash >> (64 - SITE_BITS)];
    if (site->mark != (uint32_t)hash) {
        uint8_t code[MACHINE_CODE_BEFORE + MACHINE_CODE_AFTER] = {0};
        read_process_memory(pid, ip - MACHINE_CODE_BEFORE, code, sizeof code);
        *site = (struct site){(uint32_t)hash, machine_unchained_frame_size(code + MACHINE_CODE_BEFORE)};
    }
    return site->frame_size;
}

/* For code that was made at run time, or that lies in a file of .NET's own format. */
static enum step step_through_method(struct unwinder *self, struct code_map *map, struct registers *registers)
{
    uint64_t top = registers->sp + unchained_frame_size(self, map->pid, registers->ip), returns_to;
    if (top == registers->sp || top > registers->fp || !read_stack(self->state, top - 8, &returns_to) ||
        !code_map_find(map, returns_to - 1))
        return step_by_frame_pointer(self->state, registers);
    registers->ip = returns_to;
    registers->sp = top;
    return STEP_MADE;
}

/* The kernel's chain is of use only if it came through the record that the walk has reached. */
static size_t continue_chain(struct code_map *map, const struct thread_state *state, uint64_t record, uint64_t *frames,
                             size_t capacity)
{
    size_t next = 1, count = 0;
    for (uint64_t at = state->registers.fp; at != record; next++)
        if (next >= state->chain_count || !read_stack(state, at, &at))
            return 0;
    for (; next < state->chain_count && count < capacity; next++) {
        frames[count] = load_u64(state->chain + next * sizeof *frames);
        if (!code_map_find(map, frames[count] - 1))
            break;
        count++;
    }
    return count;
}

size_t unwind(struct unwinder *unwinder, struct code_map *map, const struct thread_state *state, uint64_t *frames,
              size_t capacity)
{
    unwinder->state = state;
    struct registers registers = state->registers;
    size_t count = 0;
    while (count < capacity) {
        uint64_t address = registers.ip - (count > 0);
        const struct code_mapping *mapping = code_map_find(map, address);
        /* The first may be where a wild call has led. */
        if (!mapping && count > 0)
            break;
        frames[count++] = registers.ip;
        enum step step = step_by_rules(unwinder, mapping, address, &registers);
        if (step == STEP_NEEDS_FRAME_POINTER && is_musl(mapping)) {
            step = step_out_of_musl(map, state, &registers);
        } else if (step == STEP_NEEDS_FRAME_POINTER) {
            if (!registers.knows_fp && !find_frame_pointer(map, state, address, &registers))
                break;
            /* The rules also tell where the caller's stack begins, which a frame pointer may not. */
            if ((step = step_by_rules(unwinder, mapping, address, &registers)) == STEP_NEEDS_FRAME_POINTER)
                step = mapping && !mapping->file ? step_through_method(unwinder, map, &registers)
                                                 : step_by_frame_pointer(state, &registers);
        }
        if (step == STEP_FAILED)
            count += continue_chain(map, state, registers.fp, frames + count, capacity - count);
        if (step != STEP_MADE)
            break;
        registers.ip &= MACHINE_CODE_MASK;
        registers.link = 0;
    }
    return count;
}
