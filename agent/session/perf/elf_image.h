/* elf_image.h: what is needed of a program or a library to unwind and name its code: its build id, its functions and
 * its .eh_frame. All is copied, so the file may change or go. Any file is safe. Addresses are the file's own. */
#pragma once
#include "base/buffer.h"

#define ELF_MAX_SEGMENTS 16

struct elf_part {
    uint64_t address;
    uint8_t *bytes;
    size_t size;
};

struct elf_function {
    uint64_t start;
    uint32_t size, name_at;
};

struct elf_image {
    char build_id[65]; /* In hexadecimal, or "". */
    struct {
        uint64_t offset, size, address;
    } segments[ELF_MAX_SEGMENTS];
    size_t segment_count;
    struct elf_part index, frames; /* .eh_frame_hdr and .eh_frame. */
    uint32_t index_count;          /* Of pairs, from ELF_INDEX_AT on; 0 when it cannot be unwound. */
    struct elf_function *functions;
    size_t function_count;
    char *names;
    size_t names_size;
    bool has_all_symbols; /* Not only the exported ones. */
};

#define ELF_INDEX_AT 12

/* Fills a zeroed image with what can be read within `room` bytes. False when it is no ELF file. It blocks. */
bool elf_image_read(int descriptor, size_t room, struct elf_image *out);
/* Takes the functions of the image's separate debug file, if that is what this is. */
void elf_image_read_debug_file(struct elf_image *image, int descriptor, size_t room);
size_t elf_image_footprint(const struct elf_image *image);
void elf_image_free(struct elf_image *image);

/* The address that an executable mapping from this offset in the file begins at. */
uint64_t elf_image_address_of(const struct elf_image *image, uint64_t offset);
/* The function that holds the address. A stripped one is known by its bounds alone, and its name_at is 0. */
bool elf_image_find(const struct elf_image *image, uint64_t address, struct elf_function *out);
/* Appends at most `most` bytes of its name as people wrote it: demangled, and without the compiler's suffixes. */
void elf_image_append_name(const struct elf_image *image, const struct elf_function *function, size_t most,
                           struct buffer *out);
