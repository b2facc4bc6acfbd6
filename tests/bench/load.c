/* The traced workload, on one CPU. It prints "ready PID", and answers each line with the nanoseconds that it took:
 *
 *   getppid COUNT [A-SECOND]
 *   pingpong COUNT             round trips through two pipes, with a thread on the same CPU
 */
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define BILLION INT64_C(1000000000)

static int there[2], back[2];

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * BILLION + time.tv_nsec;
}

static void call_getppid(int64_t count, int64_t rate)
{
    int64_t start = now(), batch = rate >= 1000 ? rate / 1000 : 1;
    for (int64_t done = 0; done < count;) {
        for (int64_t end = rate && done + batch < count ? done + batch : count; done < end; done++)
            syscall(SYS_getppid);
        int64_t due = rate ? start + done * BILLION / rate : 0;
        if (due > now())
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){due / BILLION, due % BILLION}, NULL);
    }
}

static void *echo(void *unused)
{
    char byte;
    while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
        continue;
    return unused;
}

static void play_pingpong(int64_t count)
{
    for (char byte = 0; count > 0; count--)
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
            abort();
}

int main(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET((size_t)sysconf(_SC_NPROCESSORS_ONLN) - 1, &cpus);
    pthread_t partner;
    if (sched_setaffinity(0, sizeof cpus, &cpus) != 0 || pipe(there) != 0 || pipe(back) != 0 ||
        pthread_create(&partner, NULL, echo, NULL) != 0)
        return 1;
    printf("ready %d\n", getpid());
    for (char line[100]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
        char *rest = line + strcspn(line, " ");
        int64_t count = strtoll(rest, &rest, 10), rate = strtoll(rest, NULL, 10), start = now();
        if (line[0] == 'g')
            call_getppid(count, rate);
        else
            play_pingpong(count);
        printf("%lld\n", (long long)(now() - start));
    }
    return 0;
}
