/* Makes numbered kernel events and USDT hits. Each argument is a command. With none, it prints "ready PID", reads
 * commands from standard input and answers each with "done".
 *
 *   calls COUNT [PAUSE_US]   calls lseek(-1, NUMBER, 0), which fails at once; NUMBER counts up from 1
 *   threads THREADS COUNT    the same from new threads named "helper"
 *   standby                  starts a thread named "standby", which makes one call at each `wake`
 *   wake
 *   signal NUMBER            calls lseek(-2, NUMBER, 0), for a rule to fire on
 *   pin CPU
 *   orders COUNT             hits shop:order(number, path, -number) if its semaphore is raised, and shop:tally
 *   watched                  prints that semaphore
 */
#define _SDT_HAS_SEMAPHORES 1
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_THREADS 64
#define SEMAPHORE __attribute__((used, section(".probes"))) volatile unsigned short

SEMAPHORE shop_order_semaphore;
SEMAPHORE shop_tally_semaphore;
int orders_taken;

static atomic_long last_number;
static sem_t woken, answered;

static void make_calls(long count, long pause)
{
    for (; count > 0; count--) {
        syscall(SYS_lseek, -1, ++last_number, 0);
        if (pause)
            usleep((useconds_t)pause);
    }
}

static void *run_helper(void *count)
{
    prctl(PR_SET_NAME, "helper");
    make_calls(*(long *)count, 0);
    return NULL;
}

static void run_threads(long threads, long count)
{
    pthread_t started[MAX_THREADS];
    for (long i = 0; i < threads; i++)
        if (i == MAX_THREADS || pthread_create(&started[i], NULL, run_helper, &count) != 0)
            abort();
    for (long i = 0; i < threads; i++)
        pthread_join(started[i], NULL);
}

static void *stand_by(void *unused)
{
    prctl(PR_SET_NAME, "standby");
    while (sem_post(&answered) == 0 && sem_wait(&woken) == 0)
        make_calls(1, 0);
    return unused;
}

static void start_standby(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, stand_by, NULL) != 0)
        abort();
    sem_wait(&answered);
}

static void wake_standby(void)
{
    sem_post(&woken);
    sem_wait(&answered);
}

static void pin(long cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET((size_t)cpu, &set);
    if (sched_setaffinity(0, sizeof set, &set) != 0)
        abort();
}

/* The arguments are of the kinds that compilers emit: registers, a constant and a global variable. */
static __attribute__((noinline)) void tally(void)
{
    STAP_PROBE2(shop, tally, 42, orders_taken);
}

static void take_orders(long count)
{
    for (; count > 0; count--) {
        char path[32];
        snprintf(path, sizeof path, "/orders/%d", ++orders_taken);
        if (shop_order_semaphore)
            STAP_PROBE3(shop, order, (long)orders_taken, &path[0], (short)-orders_taken);
        tally();
    }
}

static void run(const char *command)
{
    char word[16], *rest;
    size_t size = strcspn(command, " \n");
    snprintf(word, sizeof word, "%.*s", (int)size, command);
    long first = strtol(command + size, &rest, 10), second = strtol(rest, NULL, 10);
    if (strcmp(word, "calls") == 0)
        make_calls(first, second);
    else if (strcmp(word, "threads") == 0)
        run_threads(first, second);
    else if (strcmp(word, "standby") == 0)
        start_standby();
    else if (strcmp(word, "wake") == 0)
        wake_standby();
    else if (strcmp(word, "signal") == 0)
        syscall(SYS_lseek, -2, first, 0);
    else if (strcmp(word, "pin") == 0)
        pin(first);
    else if (strcmp(word, "orders") == 0)
        take_orders(first);
    else if (strcmp(word, "watched") == 0)
        printf("%d\n", shop_order_semaphore);
    else
        abort();
}

int main(int argc, char **argv)
{
    sem_init(&woken, 0, 0);
    sem_init(&answered, 0, 0);
    for (int i = 1; i < argc; i++)
        run(argv[i]);
    if (argc > 1)
        return 0;
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("ready %d\n", (int)getpid());
    for (char line[64]; fgets(line, sizeof line, stdin); puts("done"))
        run(line);
    return 0;
}
