#include "os/linux/fault_guard.h"
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

static _Thread_local sigjmp_buf *volatile way_out;
static struct sigaction earlier_division, earlier_read;

/* A fault happens again on return. A signal that was sent has to be sent again. */
static void on_fault(int number, siginfo_t *info, void *context)
{
    (void)context;
    bool was_sent = info->si_code <= 0;
    if (way_out && !was_sent)
        siglongjmp(*way_out, 1);
    sigaction(number, number == SIGFPE ? &earlier_division : &earlier_read, NULL);
    if (was_sent)
        (void)raise(number);
}

static void catch_faults(void)
{
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    sigaction(SIGFPE, &action, &earlier_division);
    sigaction(SIGSEGV, &action, &earlier_read);
}

bool fault_guard_run(void (*work)(void *context), void *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, catch_faults);
    sigjmp_buf here;
    if (sigsetjmp(here, 0)) {
        way_out = NULL;
        return false;
    }
    way_out = &here;
    work(context);
    way_out = NULL;
    return true;
}
