/* numbered_calls BURST: makes BURST calls to lseek each millisecond, for ever. Their offsets count from 1. */
#include <stdlib.h>
#include <unistd.h>

#define NO_SUCH_DESCRIPTOR 999

int main(int argc, char **argv)
{
    long burst = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    for (off_t number = 1;; usleep(1000))
        for (long i = 0; i < burst; i++)
            lseek(NO_SUCH_DESCRIPTOR, number++, SEEK_SET);
}
