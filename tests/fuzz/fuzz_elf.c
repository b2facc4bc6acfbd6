/* A traced process's program: its functions are found and named, and a stack is unwound by its rules. */
#include "base/array.h"
#include "session/perf/unwind.h"
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define ROOM (8 << 20)
#define PLACES 16
#define BASE UINT64_C(0x10000)
#define STACK UINT64_C(0x7000000000)

static void name_function(const struct elf_image *image, uint64_t address)
{
    struct elf_function function;
    struct buffer name = {0};
    if (elf_image_find(image, address, &function))
        elf_image_append_name(image, &function, SAMPLES_MAX_NAME, &name);
    if (name.size > SAMPLES_MAX_NAME)
        abort();
    buffer_free(&name);
}

/* The stack holds addresses of the file's code and of the stack itself by turns, so that walks go on. */
static void unwind_from(struct code_file *file, const uint64_t places[PLACES])
{
    struct code_files files = {0};
    struct code_map map = {.files = &files, .root = -1};
    struct code_mapping mapping = {.start = BASE, .end = STACK, .inode = 1, .was_read = true, .file = file};
    mapping.base = BASE;
    code_map_add(&map, mapping, "/program");
    uint64_t stack[8 * PLACES], frames[64];
    for (size_t i = 0; i < COUNT_OF(stack); i++)
        stack[i] = i % 2 ? BASE + places[i / 2 % PLACES] : STACK + 8 * i + 32;
    struct unwinder *unwinder = unwinder_create();
    for (size_t i = 0; unwinder && i < PLACES; i++) {
        struct thread_state state = {.registers = {BASE + places[i], STACK, STACK + 16, 0, i % 2, i % 3 == 0},
                                     .stack = (const uint8_t *)stack,
                                     .stack_size = sizeof stack};
        if (unwind(unwinder, &map, &state, frames, COUNT_OF(frames)) == 0)
            abort();
    }
    unwinder_free(unwinder);
    code_map_close(&map);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int descriptor = memfd_create("elf", 0);
    if (write(descriptor, data, size) != (ssize_t)size)
        abort();
    struct code_file file = {.serial = 1, .users = 2}; /* The map must not free it. */
    struct elf_image *image = &file.image;
    if (elf_image_read(descriptor, ROOM, image)) {
        elf_image_read_debug_file(image, descriptor, ROOM);
        uint64_t places[PLACES];
        for (size_t i = 0; i < PLACES; i++) {
            places[i] = image->function_count ? image->functions[i % image->function_count].start + i
                                              : elf_image_address_of(image, size * i / PLACES);
            name_function(image, places[i]);
        }
        unwind_from(&file, places);
    }
    elf_image_free(image);
    close(descriptor);
    return 0;
}
