/* A process of several threads that ends as its argument says.
 *
 *   ok, error      exits with 0 or 3
 *   segfault       from another thread than the first
 *   terminated     by SIGTERM, with no handler
 *   graceful       takes SIGTERM and then exits with 0
 *   killed         by SIGKILL
 *   outlived       its first thread ends, and another exits with 4 later
 *   hog            takes memory until the kernel kills it
 *   spin           never ends, and uses one CPU
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MEGABYTE (1 << 20)

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void *touch_forbidden_page(void *unused)
{
    *(volatile char *)mmap(NULL, MEGABYTE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    return unused;
}

static void *exit_later(void *unused)
{
    (void)unused;
    usleep(400000);
    _exit(4);
}

static void start(void *(*work)(void *))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, NULL) != 0)
        abort();
}

static void exit_gracefully(int number)
{
    (void)number;
    _exit(0);
}

int main(int argc, char **argv)
{
    const char *way = argc > 1 ? argv[1] : "ok";
    start(idle);
    if (!strcmp(way, "ok") || !strcmp(way, "error"))
        return strcmp(way, "ok") ? 3 : 0;
    if (!strcmp(way, "segfault"))
        start(touch_forbidden_page);
    if (!strcmp(way, "graceful") && signal(SIGTERM, exit_gracefully) == SIG_ERR)
        abort();
    if (!strcmp(way, "terminated") || !strcmp(way, "graceful") || !strcmp(way, "killed"))
        kill(getpid(), strcmp(way, "killed") ? SIGTERM : SIGKILL);
    if (!strcmp(way, "outlived")) {
        start(exit_later);
        syscall(SYS_exit, 0); /* pthread_exit would load a library that the guest lacks. */
    }
    while (!strcmp(way, "hog"))
        (void)mmap(NULL, MEGABYTE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    for (volatile int spins = !strcmp(way, "spin"); spins;) {
    }
    return idle(NULL) != NULL;
}
