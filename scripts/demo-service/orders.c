/* The stand-in of scripts/demo for machines without .NET, with the first fault of Program.cs, and then a loop.
 * It has USDT probes; built with EVENT_LINES it prints lines for `flightrec emit -` instead. */
#define _POSIX_C_SOURCE 200809L
#include <stdbool.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#ifdef EVENT_LINES
#define TELL(name, order, code)                                                                                        \
    printf("{\"provider\":\"orders\",\"event\":\"" #name "\",\"fields\":{\"arg1\":%d,\"arg2\":%d}}\n", order, code)
#else
#include <sys/sdt.h>
#define TELL(name, order, code) DTRACE_PROBE2(orders, name, order, code)
#endif

#define PRICE_LIST "prices.txt"

static bool write_prices(void)
{
    FILE *file = fopen(PRICE_LIST, "w");
    return file && fclose(file) == 0;
}

static void check_out(int order)
{
    FILE *file = fopen(PRICE_LIST, "r");
    if (!file) {
        TELL(failed, order, 503);
        return;
    }
    fclose(file);
    TELL(placed, order, 200);
}

static void reprice_everything(void)
{
    for (time_t end = time(NULL) + 6; time(NULL) < end;)
        for (volatile int item = 0; item < 1000000; item++)
            continue;
}

int main(int argc, char **argv)
{
    if (argc != 2 || chdir(argv[1]) != 0 || !write_prices()) {
        fprintf(stderr, "usage: orders WRITABLE-FOLDER\n");
        return 2;
    }
    for (int order = 1; order <= 100; order++) {
        if (order == 60 && unlink(PRICE_LIST) != 0)
            return 1;
        check_out(order);
        fflush(stdout);
        if (order == 60 && !write_prices())
            return 1;
        nanosleep(&(struct timespec){.tv_nsec = 25000000}, NULL);
    }
    reprice_everything();
    return 0;
}
