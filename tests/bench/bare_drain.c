/* The least that a recorder can do: bare_drain TRACE_PIPE_RAW FILE. Every 10 ms it reads up to the first short page,
 * and it writes the pages to a 16 MB circular file, 256 KB at a time. It runs until it is killed. */
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

enum { PAGE = 4096, NEARLY_FULL = 4000, BATCH = 256 * 1024, FILE_SIZE = 16 << 20 };

int main(int argc, char **argv)
{
    static char batch[BATCH];
    int source = argc == 3 ? open(argv[1], O_RDONLY | O_NONBLOCK) : -1;
    int file = argc == 3 ? open(argv[2], O_WRONLY | O_CREAT, 0600) : -1;
    if (source < 0 || file < 0 || posix_fallocate(file, 0, FILE_SIZE) != 0)
        return 1;
    size_t used = 0;
    for (off_t offset = 0;; usleep(10000)) {
        uint16_t filled = PAGE;
        while (filled >= NEARLY_FULL && read(source, batch + used, PAGE) > 0) {
            memcpy(&filled, batch + used + 8, sizeof filled);
            used = (used + PAGE) % BATCH;
            if (!used && pwrite(file, batch, BATCH, offset) != BATCH)
                return 1;
            offset = used ? offset : (offset + BATCH) % FILE_SIZE;
        }
    }
}
