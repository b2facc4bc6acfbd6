#include "os/service.h"

#include "base/array.h"
#include "base/text.h"
#include "os/file.h"
#include "os/process.h"
#include "os/windows/win32.h"
#include <signal.h>
#include <stdlib.h>

/* Starting may save a dead agent's rings, and stopping finishes pending snapshots. */
#define PENDING_HINT_MILLISECONDS 120000

enum request { REQUEST_INTERRUPT = 1, REQUEST_STOP = 2, REQUEST_RELOAD = 4 };

struct service {
    uv_async_t wake;
    struct service_listener listener;
};

/* Windows calls its handlers on threads of its own, and gives the console's no context. */
static struct {
    SRWLOCK lock, reporting;
    bool has_reported_stop;
    struct service *attached;
    unsigned requests;
    SERVICE_STATUS_HANDLE manager; /* NULL unless this process is a service. */
    int (*main)(void *context);
    void *context;
    int status;
    _Atomic bool is_stopped_by_manager;
} process = {.lock = SRWLOCK_INIT, .reporting = SRWLOCK_INIT};

static void post(unsigned requests)
{
    AcquireSRWLockExclusive(&process.lock);
    process.requests |= requests;
    if (process.attached && process.requests)
        uv_async_send(&process.attached->wake);
    ReleaseSRWLockExclusive(&process.lock);
}

static void on_wake(uv_async_t *wake)
{
    AcquireSRWLockExclusive(&process.lock);
    unsigned requests = process.requests;
    process.requests = 0;
    ReleaseSRWLockExclusive(&process.lock);

    struct service_listener listener = CONTAINER_OF(wake, struct service, wake)->listener;
    if (requests & REQUEST_INTERRUPT)
        listener.stop(listener.context, SIGINT, true);
    else if (requests & REQUEST_STOP)
        listener.stop(listener.context, SIGTERM, false);
    else if (requests & REQUEST_RELOAD)
        listener.reload(listener.context);
}

static void report(DWORD state)
{
    bool is_pending = state == SERVICE_START_PENDING || state == SERVICE_STOP_PENDING;
    /* The manager takes any failure as a reason to start it again, even after a stop that it asked for itself. */
    bool has_failed = process.status && !process.is_stopped_by_manager;
    SERVICE_STATUS status = {
        .dwServiceType = SERVICE_WIN32_OWN_PROCESS,
        .dwCurrentState = state,
        .dwWin32ExitCode = has_failed ? ERROR_SERVICE_SPECIFIC_ERROR : NO_ERROR,
        .dwServiceSpecificExitCode = (DWORD)process.status,
        .dwCheckPoint = is_pending,
        .dwWaitHint = is_pending ? PENDING_HINT_MILLISECONDS : 0,
    };
    if (state == SERVICE_RUNNING)
        status.dwControlsAccepted = SERVICE_ACCEPT_STOP | SERVICE_ACCEPT_PRESHUTDOWN | SERVICE_ACCEPT_PARAMCHANGE;
    /* The handle is closed by the first report of a stop, after which another can crash the process. */
    AcquireSRWLockExclusive(&process.reporting);
    if (process.manager && !process.has_reported_stop)
        SetServiceStatus(process.manager, &status);
    process.has_reported_stop |= state == SERVICE_STOPPED;
    ReleaseSRWLockExclusive(&process.reporting);
}

static DWORD WINAPI on_control(DWORD control, DWORD event_type, void *event, void *context)
{
    (void)event_type, (void)event, (void)context;
    switch (control) {
    case SERVICE_CONTROL_STOP:
    case SERVICE_CONTROL_PRESHUTDOWN:
        process.is_stopped_by_manager = true;
        report(SERVICE_STOP_PENDING);
        post(REQUEST_STOP);
        return NO_ERROR;
    case SERVICE_CONTROL_PARAMCHANGE:
        post(REQUEST_RELOAD);
        return NO_ERROR;
    case SERVICE_CONTROL_INTERROGATE:
        return NO_ERROR;
    default:
        return ERROR_CALL_NOT_IMPLEMENTED;
    }
}

static BOOL WINAPI on_console_event(DWORD event)
{
    post(REQUEST_INTERRUPT);
    /* For a closed window or a shutdown, returning would end the process before its sessions are stopped. */
    if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT)
        Sleep(INFINITE);
    return TRUE;
}

static void WINAPI run_as_service(DWORD argc, wchar_t **argv)
{
    process.manager = RegisterServiceCtrlHandlerExW(argc ? argv[0] : L"", on_control, NULL);
    if (!process.manager)
        ExitProcess(GetLastError());
    report(SERVICE_START_PENDING);
    process.status = process.main(process.context);
    report(SERVICE_STOPPED);
}

/* True when in doubt. */
static bool may_be_a_service(void)
{
    struct process_info self, parent;
    if (!process_describe(GetCurrentProcessId(), &self))
        return true;
    return self.parent && (!process_describe(self.parent, &parent) || text_same(parent.name, "services"));
}

int service_main(int (*main)(void *context), void *context)
{
    process.main = main;
    process.context = context;
    wchar_t any_name[] = L"";
    SERVICE_TABLE_ENTRYW table[] = {{any_name, run_as_service}, {NULL, NULL}};
    /* It fails in a process that the service manager did not start, but under Wine only after ten seconds. */
    return may_be_a_service() && StartServiceCtrlDispatcherW(table) ? process.status : main(context);
}

static void set_attached(struct service *service)
{
    AcquireSRWLockExclusive(&process.lock);
    process.attached = service;
    ReleaseSRWLockExclusive(&process.lock);
}

bool service_attach(uv_loop_t *loop, struct service_listener listener, bool has_command, struct service **out,
                    struct error *err)
{
    (void)has_command;
    struct service *service = calloc(1, sizeof *service);
    if (!service)
        return error_no_memory(err);
    service->listener = listener;
    int status = uv_async_init(loop, &service->wake, on_wake);
    if (status < 0) {
        free(service);
        return error_from_uv(err, status, "listening for requests to stop");
    }
    set_attached(service);
    post(0); /* What came before anyone listened. */
    if (!process.manager)
        SetConsoleCtrlHandler(on_console_event, TRUE);
    *out = service;
    return true;
}

void service_report_ready(struct service *service)
{
    (void)service;
    report(SERVICE_RUNNING);
}

void service_report_stopping(struct service *service)
{
    (void)service;
    report(SERVICE_STOP_PENDING);
}

static void on_closed(uv_handle_t *wake)
{
    free(CONTAINER_OF(wake, struct service, wake));
}

void service_detach(struct service *service)
{
    if (!service)
        return;
    /* The console's handler stays: removing it would wait for one that is holding the process open. */
    set_attached(NULL);
    uv_close((uv_handle_t *)&service->wake, on_closed);
}
