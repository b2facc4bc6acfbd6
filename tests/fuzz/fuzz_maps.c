/* A process's list of mappings, which stay in order and apart; and its code, as the unwinder reads it. */
#include "base/array.h"
#include "os/linux/machine.h"
#include "session/perf/code_map.h"
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct code_files files = {0};
    struct code_map map = {.files = &files, .root = -1};
    char *text = strndup((const char *)data, size);
    code_map_add_lines(&map, text);
    for (size_t i = 0; i < map.count; i++)
        if (map.mappings[i].start >= map.mappings[i].end || (i && map.mappings[i - 1].end > map.mappings[i].start))
            abort();
    code_map_close(&map);
    free(text);

    uint8_t code[MACHINE_CODE_BEFORE + MACHINE_CODE_AFTER] = {0};
    memcpy(code, data, LESSER(size, sizeof code));
    machine_unchained_frame_size(code + MACHINE_CODE_BEFORE);
    return 0;
}
