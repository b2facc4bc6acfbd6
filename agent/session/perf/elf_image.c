#include "session/perf/elf_image.h"
#include "base/array.h"
#include "base/cursor.h"
#include "base/text.h"
#include <gelf.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_SECTIONS 4096
#define MAX_NOTE 256
#define MAX_MANGLED 1024
#define SYMBOLS_AT_ONCE 512
/* Version 1, with the encodings that every linker writes. */
#define INDEX_HEAD "\x01\x1b\x03\x3b"

struct elf_file {
    int descriptor;
    Elf *elf;
    size_t room;
    GElf_Shdr frames, symbols;
    char build_id[sizeof((struct elf_image *)NULL)->build_id];
};

/* With a NUL after them; NULL when they are not all there, or there is no room. */
static void *read_bytes(struct elf_file *file, uint64_t offset, uint64_t size)
{
    char *bytes = size <= file->room && offset <= INT64_MAX ? malloc(size + 1) : NULL;
    if (!bytes || pread(file->descriptor, bytes, size, (off_t)offset) != (ssize_t)size) {
        free(bytes);
        return NULL;
    }
    file->room -= size;
    bytes[size] = '\0';
    return bytes;
}

static void read_build_id(struct elf_file *file, const GElf_Shdr *section)
{
    uint8_t *note = section->sh_size <= MAX_NOTE ? read_bytes(file, section->sh_offset, section->sh_size) : NULL;
    struct cursor rest = cursor_over(note, note ? section->sh_size : 0);
    uint32_t name_size = cursor_u32(&rest), size = cursor_u32(&rest), type = cursor_u32(&rest);
    const uint8_t *name = cursor_take(&rest, 4), *id = cursor_take(&rest, size);
    if (id && type == NT_GNU_BUILD_ID && name_size == 4 && memcmp(name, "GNU", 4) == 0)
        for (size_t i = 0; i < LESSER(size, sizeof file->build_id / 2); i++)
            snprintf(file->build_id + 2 * i, 3, "%02x", id[i]);
    free(note);
}

/* libelf reads a table whole, so one that claims to be huge is refused first. */
static bool open_file(struct elf_file *file)
{
    Elf64_Ehdr head;
    size_t names;
    if (pread(file->descriptor, &head, sizeof head, 0) != sizeof head || memcmp(head.e_ident, ELFMAG, SELFMAG) != 0 ||
        head.e_ident[EI_CLASS] != ELFCLASS64 || head.e_phnum == PN_XNUM || head.e_shnum > MAX_SECTIONS ||
        (head.e_shnum == 0 && head.e_shoff) || elf_version(EV_CURRENT) == EV_NONE ||
        !(file->elf = elf_begin(file->descriptor, ELF_C_READ, NULL)))
        return false;
    GElf_Shdr section;
    if (elf_getshdrstrndx(file->elf, &names) != 0 || !gelf_getshdr(elf_getscn(file->elf, names), &section))
        return true;
    uint64_t titles_size = section.sh_size;
    char *titles = read_bytes(file, section.sh_offset, titles_size);
    for (Elf_Scn *each = NULL; titles && (each = elf_nextscn(file->elf, each)) && gelf_getshdr(each, &section);) {
        if (section.sh_type == SHT_NOTE)
            read_build_id(file, &section);
        else if (section.sh_type == SHT_SYMTAB || (section.sh_type == SHT_DYNSYM && !file->symbols.sh_type))
            file->symbols = section;
        else if (section.sh_name < titles_size && strcmp(titles + section.sh_name, ".eh_frame") == 0)
            file->frames = section;
    }
    free(titles);
    return true;
}

static void read_segments(struct elf_file *file, struct elf_image *image)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && image->segment_count < ELF_MAX_SEGMENTS) {
            image->segments[image->segment_count].offset = segment.p_offset;
            image->segments[image->segment_count].size = segment.p_filesz;
            image->segments[image->segment_count++].address = segment.p_vaddr;
        } else if (segment.p_type == PT_GNU_EH_FRAME && !image->index.bytes && segment.p_filesz >= ELF_INDEX_AT &&
                   (image->index.bytes = read_bytes(file, segment.p_offset, segment.p_filesz))) {
            image->index.address = segment.p_vaddr;
            image->index.size = segment.p_filesz;
        }
    }
    if (!image->index.bytes || memcmp(image->index.bytes, INDEX_HEAD, 4) != 0 ||
        !(image->frames.bytes = read_bytes(file, file->frames.sh_offset, file->frames.sh_size)))
        return;
    image->frames.address = file->frames.sh_addr;
    image->frames.size = file->frames.sh_size;
    image->index_count = (uint32_t)LESSER(load_u32(image->index.bytes + 8), (image->index.size - ELF_INDEX_AT) / 8);
}

static size_t awkwardness(const char *name)
{
    size_t underscores = name[0] != '_' ? 0 : name[1] != '_' ? 1 : 2;
    return underscores * MAX_MANGLED + strnlen(name, MAX_MANGLED - 1);
}

/* Of aliases, the one with the fewest underscores, and then the shortest, sorts last, and so is the one found. */
static int compare_functions(const void *left, const void *right, void *names)
{
    const struct elf_function *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    const char *a_name = (char *)names + a->name_at, *b_name = (char *)names + b->name_at;
    size_t a_marks = awkwardness(a_name), b_marks = awkwardness(b_name);
    return a_marks != b_marks ? (a_marks < b_marks ? 1 : -1) : strncmp(b_name, a_name, MAX_MANGLED);
}

static void read_functions(struct elf_file *file, struct elf_image *image)
{
    GElf_Shdr strings;
    size_t count = file->symbols.sh_size / sizeof(Elf64_Sym), kept = 0;
    if (!count || count > file->room / sizeof(struct elf_function) ||
        !gelf_getshdr(elf_getscn(file->elf, file->symbols.sh_link), &strings))
        return;
    file->room -= count * sizeof(struct elf_function);
    char *names = read_bytes(file, strings.sh_offset, strings.sh_size);
    struct elf_function *functions = names ? malloc(count * sizeof *functions) : NULL;
    Elf64_Sym symbols[SYMBOLS_AT_ONCE];
    for (size_t done = 0, part; functions && done < count; done += part) {
        part = LESSER(count - done, SYMBOLS_AT_ONCE);
        off_t offset = (off_t)((file->symbols.sh_offset + done * sizeof *symbols) & INT64_MAX);
        if (pread(file->descriptor, symbols, part * sizeof *symbols, offset) != (ssize_t)(part * sizeof *symbols))
            break;
        for (const Elf64_Sym *symbol = symbols; symbol < symbols + part; symbol++)
            if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF && symbol->st_size &&
                symbol->st_name && symbol->st_name < strings.sh_size)
                functions[kept++] = (struct elf_function){symbol->st_value, (uint32_t)symbol->st_size, symbol->st_name};
    }
    if (kept == 0) {
        free(functions);
        free(names);
        return;
    }
    qsort_r(functions, kept, sizeof *functions, compare_functions, names);
    free(image->functions);
    free(image->names);
    image->functions = functions;
    image->function_count = kept;
    image->names = names;
    image->names_size = strings.sh_size;
    image->has_all_symbols = file->symbols.sh_type == SHT_SYMTAB;
}

bool elf_image_read(int descriptor, size_t room, struct elf_image *out)
{
    struct elf_file file = {.descriptor = descriptor, .room = room};
    if (!open_file(&file))
        return false;
    memcpy(out->build_id, file.build_id, sizeof out->build_id);
    read_segments(&file, out);
    read_functions(&file, out);
    elf_end(file.elf);
    return true;
}

void elf_image_read_debug_file(struct elf_image *image, int descriptor, size_t room)
{
    struct elf_file file = {.descriptor = descriptor, .room = room};
    if (open_file(&file) && strcmp(file.build_id, image->build_id) == 0)
        read_functions(&file, image);
    elf_end(file.elf);
}

size_t elf_image_footprint(const struct elf_image *image)
{
    return image->index.size + image->frames.size + image->names_size +
           image->function_count * sizeof *image->functions;
}

void elf_image_free(struct elf_image *image)
{
    free(image->index.bytes);
    free(image->frames.bytes);
    free(image->functions);
    free(image->names);
}

uint64_t elf_image_address_of(const struct elf_image *image, uint64_t offset)
{
    for (size_t i = 0; i < image->segment_count; i++)
        if (offset < image->segments[i].offset + image->segments[i].size)
            return image->segments[i].address - image->segments[i].offset + offset;
    return offset;
}

static uint64_t indexed_start(const struct elf_image *image, size_t index)
{
    return image->index.address + (uint64_t)(int64_t)(int32_t)load_u32(image->index.bytes + ELF_INDEX_AT + 8 * index);
}

static uint64_t named_start(const struct elf_image *image, size_t index)
{
    return image->functions[index].start;
}

static size_t count_up_to(const struct elf_image *image, uint64_t (*start_of)(const struct elf_image *, size_t),
                          size_t count, uint64_t address)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (start_of(image, middle) <= address)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

bool elf_image_find(const struct elf_image *image, uint64_t address, struct elf_function *out)
{
    size_t before = count_up_to(image, named_start, image->function_count, address);
    if (before && address - image->functions[before - 1].start < image->functions[before - 1].size) {
        *out = image->functions[before - 1];
        return true;
    }
    before = count_up_to(image, indexed_start, image->index_count, address);
    if (before == 0 || before == image->index_count)
        return false;
    uint64_t start = indexed_start(image, before - 1);
    *out = (struct elf_function){start, (uint32_t)(indexed_start(image, before) - start), 0};
    return true;
}

struct demangling {
    struct buffer *out;
    size_t end;
    jmp_buf full; /* A short name can stand for an endless one. The demangler allocates nothing, so it may be left. */
};

static void take_demangled(const char *text, size_t size, void *context)
{
    struct demangling *demangling = context;
    buffer_append(demangling->out, text, LESSER(size, demangling->end - demangling->out->size));
    if (demangling->out->size == demangling->end || demangling->out->failed)
        longjmp(demangling->full, 1);
}

static bool append_demangled(const char *name, size_t most, struct buffer *out)
{
    struct demangling demangling = {.out = out, .end = out->size + most};
    if (setjmp(demangling.full))
        return true;
    if (cplus_demangle_v3_callback(name, DMGL_NO_OPTS, take_demangled, &demangling))
        return true;
    out->size = demangling.end - most;
    return false;
}

void elf_image_append_name(const struct elf_image *image, const struct elf_function *function, size_t most,
                           struct buffer *out)
{
    static const char *const suffixes[] = {"@", ".cold", ".constprop.", ".isra.", ".llvm.", ".lto_priv.", ".part."};
    char name[MAX_MANGLED];
    text_put(name, sizeof name, function->name_at ? image->names + function->name_at : "");
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char *suffix = strstr(name, suffixes[i]);
        if (suffix)
            *suffix = '\0';
    }
    if (!text_starts_with(name, "_Z") || !append_demangled(name, most, out))
        buffer_append(out, name, LESSER(strlen(name), most));
}
