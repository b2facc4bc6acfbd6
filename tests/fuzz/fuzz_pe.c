/* Any bytes as an image's file, and as a process's memory that holds an image and a stack. */
#include "format/pe/image.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct memory_source memory = memory_source_over("input", data, size);
    struct pe_identity identity;
    pe_identify(&memory.source, &identity);
    struct pe_registers registers = {.ip = 0x304, .general[PE_STACK_POINTER] = 0x380};
    for (int depth = 0; depth < 8 && pe_unwind(&memory.source, 0, &registers); depth++)
        continue;
    return 0;
}
