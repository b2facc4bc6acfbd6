/* Signals, and systemd's notification socket. */
#include "os/service.h"
#include "base/array.h"
#include "os/file.h"
#include "os/linux/heap_limits.h"
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { SENT_BY_PROCESS = 1, SENT_BY_TERMINAL = 2 };

static const int handled_signals[] = {SIGHUP, SIGINT, SIGTERM};

struct service {
    struct service_listener listener;
    uv_async_t signalled;
    atomic_int pending[COUNT_OF(handled_signals)];
    struct sigaction previous[COUNT_OF(handled_signals)];
    uv_timer_t watchdog;
    int manager; /* A datagram socket, or -1. */
    struct sockaddr_un address;
    socklen_t address_size;
};

/* libuv's signal handles do not say who sent a signal, so the handler is our own. */
static struct service *_Atomic attached;

int service_main(int (*main)(void *context), void *context)
{
    return main(context);
}

static void on_signal(int number, siginfo_t *info, void *unused)
{
    (void)unused;
    int saved_errno = errno;
    struct service *service = attached;
    for (size_t i = 0; service && i < COUNT_OF(handled_signals); i++) {
        if (handled_signals[i] == number) {
            service->pending[i] |= info->si_code == SI_KERNEL ? SENT_BY_TERMINAL : SENT_BY_PROCESS;
            uv_async_send(&service->signalled);
        }
    }
    errno = saved_errno;
}

static void deliver_signals(uv_async_t *async)
{
    struct service *service = async->data;
    const struct service_listener *listener = &service->listener;
    for (size_t i = 0; i < COUNT_OF(handled_signals) && attached == service; i++) {
        int senders = atomic_exchange(&service->pending[i], 0);
        if (senders && handled_signals[i] == SIGHUP)
            listener->reload(listener->context);
        else if (senders)
            listener->stop(listener->context, handled_signals[i], senders & SENT_BY_TERMINAL);
    }
}

/* A manager that does not listen must not hold up the recording, so a message that cannot be sent is dropped. */
static void notify(const struct service *service, const char *message)
{
    if (service && service->manager >= 0)
        sendto(service->manager, message, strlen(message), MSG_DONTWAIT | MSG_NOSIGNAL,
               (const struct sockaddr *)&service->address, service->address_size);
}

static void feed_watchdog(uv_timer_t *timer)
{
    notify(timer->data, "WATCHDOG=1");
}

static void find_manager(struct service *service)
{
    const char *path = getenv("NOTIFY_SOCKET");
    size_t length = path ? strlen(path) : 0;
    service->manager = -1;
    if (length < 2 || length >= sizeof service->address.sun_path || (path[0] != '/' && path[0] != '@'))
        return;
    service->address.sun_family = AF_UNIX;
    memcpy(service->address.sun_path, path, length);
    if (path[0] == '@')
        service->address.sun_path[0] = '\0';
    service->address_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    service->manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
}

static void start_watchdog(struct service *service)
{
    const char *microseconds = getenv("WATCHDOG_USEC"), *pid = getenv("WATCHDOG_PID");
    uint64_t limit = microseconds ? strtoull(microseconds, NULL, 10) / 1000 : 0;
    if (service->manager >= 0 && limit > 0 && (!pid || strtol(pid, NULL, 10) == getpid()))
        uv_timer_start(&service->watchdog, feed_watchdog, 0, GREATER(limit / 3, 1));
}

bool service_attach(uv_loop_t *loop, struct service_listener listener, struct service **out, struct error *err)
{
    struct service *service = calloc(1, sizeof *service);
    if (!service)
        return error_no_memory(err);
    int status = uv_async_init(loop, &service->signalled, deliver_signals);
    if (status != 0) {
        free(service);
        return error_from_uv(err, status, "listening for signals");
    }
    uv_timer_init(loop, &service->watchdog);
    service->signalled.data = service->watchdog.data = service;
    service->listener = listener;
    heap_limit_kept_memory();
    find_manager(service);
    start_watchdog(service);

    attached = service;
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++)
        sigaction(handled_signals[i], &action, &service->previous[i]);
    *out = service;
    return true;
}

void service_report_ready(struct service *service)
{
    notify(service, "READY=1\nSTATUS=Recording");
}

void service_report_stopping(struct service *service)
{
    notify(service, "STOPPING=1\nSTATUS=Finishing snapshots");
}

static void free_service(uv_handle_t *handle)
{
    free(handle->data);
}

static void close_watchdog(uv_handle_t *handle)
{
    uv_close((uv_handle_t *)&((struct service *)handle->data)->watchdog, free_service);
}

void service_detach(struct service *service)
{
    if (!service)
        return;
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++)
        sigaction(handled_signals[i], &service->previous[i], NULL);
    attached = NULL;
    uv_timer_stop(&service->watchdog);
    if (service->manager >= 0)
        close(service->manager);
    uv_close((uv_handle_t *)&service->signalled, close_watchdog);
}
