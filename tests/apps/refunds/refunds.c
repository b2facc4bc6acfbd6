/* A native program with a planted fault: at a line on standard input, it frees an order twice. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *keep_books(void *unused)
{
    for (;; usleep(20000))
        for (volatile int entry = 0; entry < 1000000; entry++)
            continue;
    return unused;
}

static void release_order(char *volatile *order)
{
    free(*order);
}

int main(void)
{
    pthread_t bookkeeper;
    if (pthread_create(&bookkeeper, NULL, keep_books, NULL) != 0 || puts("ready") < 0 || fflush(stdout) != 0)
        return 1;
    char *volatile order = malloc(64);
    release_order(&order);
    if (getchar() == '\n')
        release_order(&order); /* NOLINT(clang-analyzer-unix.Malloc): this is the fault. */
    return 0;
}
