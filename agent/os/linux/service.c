/* Signals, systemd's watchdog, and the limits of a process that runs for weeks. */
#include "os/service.h"
#include "base/array.h"
#include "os/file.h"
#include "os/linux/heap_limits.h"
#include "os/linux/notify.h"
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static const int handled_signals[] = {SIGHUP, SIGINT, SIGTERM};

struct service {
    struct service_listener listener;
    uv_signal_t signals[COUNT_OF(handled_signals)];
    uv_timer_t watchdog;
    size_t open_handles;
};

static struct rlimit given_descriptors;

int service_main(int (*main)(void *context), void *context)
{
    return main(context);
}

static void restore_descriptor_limit(void)
{
    (void)setrlimit(RLIMIT_NOFILE, &given_descriptors);
}

/* Each CPU takes several. A hook gets the limit back, since a program that uses select() breaks above it. */
static void raise_descriptor_limit(void)
{
    if (!given_descriptors.rlim_max && getrlimit(RLIMIT_NOFILE, &given_descriptors) == 0 &&
        pthread_atfork(NULL, NULL, restore_descriptor_limit) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){given_descriptors.rlim_max, given_descriptors.rlim_max});
}

static void on_signal(uv_signal_t *handle, int number)
{
    const struct service_listener *listener = &((struct service *)handle->data)->listener;
    if (number == SIGHUP)
        listener->reload(listener->context);
    else
        listener->stop(listener->context, number, false);
}

static void feed_watchdog(uv_timer_t *timer)
{
    (void)timer;
    notify_send("WATCHDOG=1");
}

static void start_watchdog(struct service *service)
{
    const char *microseconds = getenv("WATCHDOG_USEC"), *pid = getenv("WATCHDOG_PID");
    uint64_t limit = microseconds ? strtoull(microseconds, NULL, 10) / 1000 : 0;
    if (limit > 0 && (!pid || strtol(pid, NULL, 10) == getpid()))
        uv_timer_start(&service->watchdog, feed_watchdog, 0, GREATER(limit / 3, 1));
}

bool service_attach(uv_loop_t *loop, struct service_listener listener, bool has_command, struct service **out,
                    struct error *err)
{
    heap_limit_kept_memory();
    raise_descriptor_limit();
    if (has_command)
        return true;
    struct service *service = *out = calloc(1, sizeof *service);
    if (!service)
        return error_no_memory(err);
    service->listener = listener;
    uv_timer_init(loop, &service->watchdog);
    service->watchdog.data = service;
    service->open_handles = 1;
    start_watchdog(service);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        service->signals[i].data = service;
        int status = uv_signal_init(loop, &service->signals[i]);
        service->open_handles += status == 0;
        if (status || (status = uv_signal_start(&service->signals[i], on_signal, handled_signals[i])))
            return error_from_uv(err, status, "listening for signals");
    }
    return true;
}

void service_report_ready(struct service *service)
{
    if (service)
        notify_send("READY=1\nSTATUS=Recording");
}

void service_report_stopping(struct service *service)
{
    if (service)
        notify_send("STOPPING=1\nSTATUS=Finishing snapshots");
}

static void on_closed(uv_handle_t *handle)
{
    struct service *service = handle->data;
    if (--service->open_handles == 0)
        free(service);
}

void service_detach(struct service *service)
{
    if (!service)
        return;
    for (size_t i = 0; i + 1 < service->open_handles; i++)
        uv_close((uv_handle_t *)&service->signals[i], on_closed);
    uv_close((uv_handle_t *)&service->watchdog, on_closed);
}
