/* image.h: Windows' executable images. Any bytes are safe to read. */
#pragma once
#include "base/guid.h"
#include "format/reader.h"

/* What a symbol server knows an image and its PDB by. */
struct pe_identity {
    uint32_t timestamp, size, checksum;
    bool has_pdb;
    struct guid pdb_guid;
    uint32_t pdb_age;
    char pdb_path[520];
};

/* False when the file is no image. */
bool pe_identify(struct byte_source *file, struct pe_identity *out);

/* x86-64's, by the processor's own numbers. */
struct pe_registers {
    uint64_t ip, general[16];
};
#define PE_STACK_POINTER 4

/* Turns the registers into the caller's, by the tables of the image at `base`. `memory` is a process's, by address.
 * It is right at a call and in a function's first instructions, but not in its last. */
bool pe_unwind(struct byte_source *memory, uint64_t base, struct pe_registers *registers);
