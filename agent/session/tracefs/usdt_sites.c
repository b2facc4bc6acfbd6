#include "session/tracefs/usdt_sites.h"
#include "base/array.h"
#include "base/cursor.h"
#include "base/text.h"
#include "session/tracefs/usdt_arguments.h"
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3
#define MAX_SITES 1024
#define MAX_NAME_SIZE 120
#define MAX_NAMES_LISTED 12

struct note {
    uint64_t address, base, semaphore;
    const char *provider, *name, *operands;
};

struct search {
    struct symbol_finder symbols;
    char *path;               /* The setting's own copy, cut into the path and the two that follow. */
    char *wanted, *arguments; /* PROVIDER:NAME; the list between the parentheses, or NULL. */
    Elf *elf;
    uint64_t segment_shift; /* The current probe's address, less its offset in the file. */
    struct string_list seen;
    size_t matches;
    struct usdt_sites *sites;
    struct error *err;
};

static bool split_setting(struct search *search)
{
    char *text = search->path, *open = strrchr(text, '(');
    if (open && text_ends_with(open, ")")) {
        open[strlen(open) - 1] = '\0';
        *open = '\0';
        search->arguments = open + 1;
    }
    char *last = strrchr(text, ':'), *first = last ? memrchr(text, ':', (size_t)(last - text)) : NULL;
    if (!first)
        return error_set(search->err, CAUSE_USAGE, "it is not FILE:PROVIDER:NAME");
    *first = '\0';
    search->wanted = first + 1;
    return true;
}

static Elf_Scn *find_section(Elf *elf, const char *name, GElf_Shdr *header)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *found = gelf_getshdr(section, header) ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (found && strcmp(found, name) == 0)
            return section;
    }
    return NULL;
}

static bool offset_in_file(Elf *elf, uint64_t address, uint64_t *out)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && address >= segment.p_vaddr && address - segment.p_vaddr < segment.p_filesz) {
            *out = address - segment.p_vaddr + segment.p_offset;
            return true;
        }
    }
    return false;
}

static bool find_in_table(Elf *elf, const char *table, const char *name, uint64_t *address)
{
    GElf_Shdr header;
    GElf_Sym symbol;
    Elf_Scn *section = find_section(elf, table, &header);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    unsigned matches = 0;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        const char *found = elf_strptr(elf, header.sh_link, symbol.st_name);
        if (found && symbol.st_shndx != SHN_UNDEF && strcmp(found, name) == 0) {
            *address = symbol.st_value;
            matches++;
        }
    }
    return matches == 1; /* Static variables of several source files may share a name. */
}

static bool find_symbol(struct symbol_finder *finder, const char *name, uint64_t *offset)
{
    const struct search *search = CONTAINER_OF(finder, struct search, symbols);
    if (!find_in_table(search->elf, ".symtab", name, offset) && !find_in_table(search->elf, ".dynsym", name, offset))
        return false;
    *offset -= search->segment_shift;
    return true;
}

static bool describe_placement(struct search *search, const struct note *note, const char *name, struct buffer *out)
{
    /* A tool such as prelink may have moved the program since the note was written. */
    GElf_Shdr base;
    uint64_t moved = note->base && find_section(search->elf, ".stapsdt.base", &base) ? base.sh_addr - note->base : 0;
    uint64_t offset, semaphore = 0;
    if (!offset_in_file(search->elf, note->address + moved, &offset) ||
        (note->semaphore && !offset_in_file(search->elf, note->semaphore + moved, &semaphore)))
        return error_set(search->err, CAUSE_USAGE, "%s or its semaphore lies outside the file's code and data", name);
    buffer_printf(out, "0x%" PRIx64, offset);
    if (semaphore)
        buffer_printf(out, "(0x%" PRIx64 ")", semaphore);
    search->segment_shift = note->address + moved - offset;
    unsigned skipped = 0;
    if (!usdt_append_arguments(note->operands, search->arguments, &search->symbols, out, &skipped, search->err))
        return false;
    return skipped == 0 ||
           string_list_addf(&search->sites->notes,
                            "%u argument(s) of the probe %s (%s) are left out: the kernel cannot fetch them.", skipped,
                            name, note->operands) ||
           error_no_memory(search->err);
}

/* The same place twice would record each hit twice. */
static bool is_listed(const struct usdt_sites *sites, const char *path, const char *placement)
{
    size_t size = strcspn(placement, " ");
    for (size_t i = 0; i < sites->count; i++) {
        const struct usdt_site *site = &sites->items[i];
        if (strcmp(site->path, path) == 0 && strcspn(site->placement, " ") == size &&
            memcmp(site->placement, placement, size) == 0)
            return true;
    }
    return false;
}

static bool add_site(struct search *search, const char *name, const char *placement)
{
    struct usdt_sites *sites = search->sites;
    if (sites->count == MAX_SITES)
        return error_set(search->err, CAUSE_USAGE, "the probes have more than %d places; name fewer", MAX_SITES);
    if (!ARRAY_RESERVE(sites->items, sites->capacity, sites->count + 1))
        return error_no_memory(search->err);
    struct usdt_site *site = &sites->items[sites->count++];
    *site = (struct usdt_site){text_copy(search->path), text_copy(name), text_copy(placement)};
    return (site->path && site->name && site->placement) || error_no_memory(search->err);
}

/* The names go into an event's format text, and the file is not trusted. */
static bool is_plain_name(const char *name)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.$");
    return size > 0 && size <= MAX_NAME_SIZE && !name[size];
}

static bool take_note(struct search *search, struct cursor cur)
{
    bool is_wide = gelf_getclass(search->elf) == ELFCLASS64;
    struct note note;
    note.address = is_wide ? cursor_u64(&cur) : cursor_u32(&cur);
    note.base = is_wide ? cursor_u64(&cur) : cursor_u32(&cur);
    note.semaphore = is_wide ? cursor_u64(&cur) : cursor_u32(&cur);
    note.provider = cursor_text(&cur);
    note.name = cursor_text(&cur);
    note.operands = cursor_text(&cur);
    if (cur.failed || !is_plain_name(note.provider) || !is_plain_name(note.name))
        return true;
    char name[2 * MAX_NAME_SIZE + 2];
    snprintf(name, sizeof name, "%s:%s", note.provider, note.name);
    if (!glob_match(search->wanted, name))
        return search->seen.count >= MAX_SITES || string_list_add_once(&search->seen, name) ||
               error_no_memory(search->err);
    search->matches++;
    struct buffer placement = {0};
    bool ok = describe_placement(search, &note, name, &placement) &&
              (is_listed(search->sites, search->path, buffer_text(&placement)) ||
               add_site(search, name, buffer_text(&placement)));
    buffer_free(&placement);
    return ok;
}

static bool refuse_missing(const struct search *search)
{
    if (search->seen.count == 0)
        return error_set(search->err, CAUSE_USAGE, "the file has no USDT probes; they may be in one of its libraries");
    struct suggestion suggestion = {.wanted = search->wanted};
    struct buffer list = {0};
    for (size_t i = 0; i < search->seen.count; i++) {
        suggestion_offer(&suggestion, search->seen.items[i]);
        if (i <= MAX_NAMES_LISTED)
            buffer_printf(&list, "%s%s", i ? ", " : "", i < MAX_NAMES_LISTED ? search->seen.items[i] : "...");
    }
    error_set(search->err, CAUSE_USAGE, "the file has no such probe");
    if (suggestion.best)
        error_advise(search->err, "did you mean \"%s\"?", suggestion.best);
    else
        error_advise(search->err, "it has %s", buffer_text(&list));
    buffer_free(&list);
    return false;
}

static bool search_notes(struct search *search)
{
    GElf_Shdr header;
    GElf_Nhdr note;
    Elf_Scn *section = find_section(search->elf, ".note.stapsdt", &header);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    for (size_t at = 0, owner_at, content_at; data && (at = gelf_getnote(data, at, &note, &owner_at, &content_at));) {
        const char *bytes = data->d_buf;
        if (note.n_type == NOTE_TYPE && note.n_namesz == sizeof NOTE_OWNER &&
            memcmp(bytes + owner_at, NOTE_OWNER, sizeof NOTE_OWNER) == 0 &&
            !take_note(search, cursor_over(bytes + content_at, note.n_descsz)))
            return false;
    }
    return search->matches > 0 || refuse_missing(search);
}

static bool search_file(struct search *search)
{
    int descriptor = open(search->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return error_set(search->err, CAUSE_USAGE, "the file cannot be opened: %s", strerror(errno));
    elf_version(EV_CURRENT);
    search->elf = elf_begin(descriptor, ELF_C_READ, NULL);
    bool ok = search->elf && elf_kind(search->elf) == ELF_K_ELF
                  ? search_notes(search)
                  : error_set(search->err, CAUSE_USAGE, "the file is not an ELF program or library");
    elf_end(search->elf);
    close(descriptor);
    return ok;
}

bool usdt_sites_find(const struct string_list *probes, struct usdt_sites *sites, struct error *err)
{
    for (size_t i = 0; i < probes->count; i++) {
        struct search search = {
            .symbols = {find_symbol}, .path = text_copy(probes->items[i]), .sites = sites, .err = err};
        bool ok = search.path ? split_setting(&search) && search_file(&search) : error_no_memory(err);
        string_list_free(&search.seen);
        free(search.path);
        if (!ok)
            return error_wrap(err, "user.probe = %s", probes->items[i]);
    }
    return true;
}

void usdt_sites_free(struct usdt_sites *sites)
{
    for (size_t i = 0; i < sites->count; i++) {
        free(sites->items[i].path);
        free(sites->items[i].name);
        free(sites->items[i].placement);
    }
    free(sites->items);
    string_list_free(&sites->notes);
}
