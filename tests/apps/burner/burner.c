/* Uses the CPU, blocks and crashes in known places. It takes commands as arguments and then as lines, and answers as
 * the Orders application does. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))

static volatile long sink;
static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both_hold_one;

static long cpu_milliseconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

OWN_FRAME void mix(long rounds)
{
    for (volatile long i = 0; i < rounds; i++)
        sink += i;
}

/* Its length varies, or a sampler's period could fall in step with the work's. */
OWN_FRAME void heavy(void)
{
    mix(100000 + sink % 1000003);
}

/* As a C++ compiler names Acme::Prices::light(). */
OWN_FRAME void light(void) __asm__("_ZN4Acme6Prices5lightEv");
void light(void)
{
    mix(300000);
}

OWN_FRAME void in_kernel(void)
{
    static char zeros[1 << 20];
    int source = open("/dev/zero", O_RDONLY);
    for (int i = 0; i < 16; i++)
        sink += read(source, zeros, sizeof zeros);
    close(source);
}

OWN_FRAME void burn(long milliseconds)
{
    for (long end = cpu_milliseconds() + milliseconds; cpu_milliseconds() < end;) {
        heavy();
        light();
        in_kernel();
    }
}

/* Its frames take more of the stack than a sample copies. */
OWN_FRAME void descend(int depth, long milliseconds)
{
    volatile char room[1024];
    room[depth] = 1;
    if (depth > 0)
        descend(depth - 1, milliseconds);
    else
        for (long end = cpu_milliseconds() + milliseconds; cpu_milliseconds() < end;)
            heavy();
    sink += room[depth];
}

/* Its rules for unwinding divide the least number by -1. */
OWN_FRAME void misdescribed(long milliseconds)
{
    __asm__ volatile(".cfi_escape 0x0f, 12, 0x0f, 0, 0, 0, 0, 0, 0, 0, 0x80, 0x09, 0xff, 0x1b");
    burn(milliseconds);
}

OWN_FRAME void *burn_in_thread(void *milliseconds)
{
    burn((long)milliseconds);
    return NULL;
}

OWN_FRAME void take_both(long first)
{
    pthread_mutex_lock(&locks[first]);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(&locks[!first]);
}

OWN_FRAME void *transfer(void *first)
{
    pthread_setname_np(pthread_self(), first ? "refund" : "charge");
    take_both((long)first);
    return NULL;
}

OWN_FRAME void *read_pipe(void *path)
{
    char byte;
    sink += read(open(path, O_RDWR), &byte, 1);
    return NULL;
}

OWN_FRAME void *await_reply(void *port)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)(long)port), {htonl(INADDR_LOOPBACK)}, {0}};
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    char byte;
    if (connect(connection, (struct sockaddr *)&address, sizeof address) == 0)
        sink += recv(connection, &byte, 1, 0);
    return NULL;
}

OWN_FRAME void *idle(void *unused)
{
    pause();
    return unused;
}

OWN_FRAME void corrupt(const char *volatile nowhere)
{
    sink += (long)strlen(nowhere);
}

static pthread_t start(void *(*work)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, argument) != 0)
        exit(3);
    return thread;
}

OWN_FRAME void obey(const char *line)
{
    char word[16] = "", text[200] = "";
    sscanf(line, "%15s %199s", word, text);
    long number = strtol(text, NULL, 10);
    if (strcmp(word, "burn") == 0) {
        burn(number);
    } else if (strcmp(word, "deep") == 0) {
        descend(60, number);
    } else if (strcmp(word, "misdescribed") == 0) {
        misdescribed(number);
    } else if (strcmp(word, "thread") == 0) {
        pthread_join(start(burn_in_thread, (void *)number), NULL);
    } else if (strcmp(word, "spin") == 0) {
        start(burn_in_thread, (void *)600000);
    } else if (strcmp(word, "deadlock") == 0) {
        pthread_barrier_init(&both_hold_one, NULL, 2);
        start(transfer, (void *)0);
        start(transfer, (void *)1);
    } else if (strcmp(word, "read") == 0) {
        start(read_pipe, strdup(text));
    } else if (strcmp(word, "call") == 0) {
        start(await_reply, (void *)number);
    } else if (strcmp(word, "idle") == 0) {
        while (number-- > 0)
            start(idle, NULL);
    } else if (strcmp(word, "child") == 0 && fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execl(text, text, "burn 60000", "exit", (char *)NULL);
    } else if (strcmp(word, "segfault") == 0) {
        corrupt(NULL);
    } else if (strcmp(word, "abort") == 0) {
        abort();
    } else if (strcmp(word, "exit") == 0) {
        exit(0);
    }
}

int main(int count, char **arguments)
{
    setlinebuf(stdout);
    for (int i = 1; i < count; i++)
        obey(arguments[i]);
    printf("ready %d\n", getpid());
    for (char line[256]; fgets(line, sizeof line, stdin); puts("done"))
        obey(line);
    return 0;
}
