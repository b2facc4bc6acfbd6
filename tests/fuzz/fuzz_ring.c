/* Recovers a small ring. The input is a byte of switches, then the bytes of a ring file's header and data. Checksums
 * are repaired on request, or no input would get past them. */
#include "base/array.h"
#include "base/cursor.h"
#include "os/file.h"
#include "ring/layout.h"
#include "ring/owner.h"
#include "session/feed.h"
#include <stdlib.h>

#define CAPACITY ((size_t)RING_SEGMENTS * FRAME_ALIGNMENT)
#define SALT 7

enum { REPAIR_HEADER = 1, REPAIR_CHUNKS = 2, AS_KEPT_FILE = 4 };

static char folder[] = "/tmp/flightrec-fuzz-XXXXXX";
static char *stem, *ring_path, *kept_path, *log_path;

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void remove_folder(void)
{
    path_remove(folder, NULL);
}

static void make_folder(void)
{
    require(mkdtemp(folder) && atexit(remove_folder) == 0);
    stem = path_join(folder, "fuzz");
    ring_path = path_join(folder, "fuzz.ring");
    log_path = path_join(folder, "user.jsonl");
    kept_path = path_join(folder, "fuzz.kept/key@1");
    char *kept_folder = path_folder(kept_path);
    require(folder_create(kept_folder, NULL));
    free(kept_folder);
}

static void repair_chunks(uint8_t *data)
{
    for (size_t offset = CAPACITY - FRAME_HEADER_SIZE + FRAME_ALIGNMENT; offset > 0;) {
        offset -= FRAME_ALIGNMENT;
        struct frame frame = frame_decode(data + offset);
        if (frame.position && frame.position % CAPACITY == offset &&
            offset + frame_length(frame.chunk.size) <= CAPACITY)
            frame_set_checksum(data + offset, SALT);
    }
}

static void write_ring(uint8_t switches, const uint8_t *input, size_t size)
{
    uint8_t file[RING_HEADER_SPACE + CAPACITY] = {0};
    size_t header_size = LESSER(size, RING_HEADER_SIZE), data_size = LESSER(size - header_size, CAPACITY);
    memcpy(file, input, header_size);
    memcpy(file + RING_HEADER_SPACE, input + header_size, data_size);
    if (switches & REPAIR_HEADER)
        ring_header_encode(&(struct ring_header){CAPACITY, SALT, (int64_t)load_u64(file + 32)}, file);
    if (switches & REPAIR_CHUNKS)
        repair_chunks(file + RING_HEADER_SPACE);
    require(file_write_whole(ring_path, file, RING_HEADER_SPACE + data_size, NULL));
    require(file_write_whole(kept_path, input, switches & AS_KEPT_FILE ? size : 0, NULL));
}

static void read_everything(struct ring_view *view)
{
    static uint8_t data[RING_MAX_CHUNK];
    uint64_t events = 0;
    struct ring_chunk chunk;
    struct error err;
    for (uint64_t position = 0; ring_view_next(view, &position, &chunk); events += chunk.events)
        require(ring_view_read(view, data, &err) || err.cause == CAUSE_DAMAGED);
    require(events == ring_view_extent(view)->events);

    struct buffer kept = {0};
    ring_view_kept(view, "key", &kept, NULL);
    buffer_free(&kept);
    struct string_list warnings = {0};
    struct feed_output output = {.folder = folder, .warnings = &warnings};
    require((own_feed.write_logs(view, &output, &err) || err.cause == CAUSE_DAMAGED) && path_remove(log_path, NULL));
    string_list_free(&warnings);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    if (size == 0)
        return 0;
    if (!stem)
        make_folder();
    write_ring(input[0], input + 1, size - 1);
    struct ring_view *view = NULL;
    if (ring_recover(stem, NULL, &view, NULL))
        read_everything(view);
    ring_view_close(view);
    return 0;
}
