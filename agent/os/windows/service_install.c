#include "os/service.h"

#include "base/array.h"
#include "os/file.h"
#include "os/windows/security.h"
#include <stdlib.h>

#define STATE_WAIT_MILLISECONDS 120000
#define STATE_POLL_MILLISECONDS 100
#define FAILURES_FORGOTTEN_SECONDS 86400
#define SHUTDOWN_WAIT_MILLISECONDS 60000

struct connection {
    const char *name;
    wchar_t *wide_name;
    SC_HANDLE manager, service; /* `service` is NULL when it is not installed. */
};

static bool connect_to_manager(const char *name, struct connection *out, struct error *err)
{
    *out = (struct connection){.name = name, .wide_name = wide_from_text(name)};
    if (!out->wide_name)
        return error_no_memory(err);
    out->manager = OpenSCManagerW(NULL, NULL, SC_MANAGER_CONNECT | SC_MANAGER_CREATE_SERVICE);
    if (!out->manager) {
        error_from_win32(err, GetLastError(), "opening the service manager");
        return error_advise(err, "use an elevated prompt (Run as administrator)");
    }
    out->service = OpenServiceW(out->manager, out->wide_name, SERVICE_ALL_ACCESS);
    return out->service || GetLastError() == ERROR_SERVICE_DOES_NOT_EXIST ||
           error_from_win32(err, GetLastError(), "opening the service %s", name);
}

static void disconnect(struct connection *connection)
{
    if (connection->service)
        CloseServiceHandle(connection->service);
    if (connection->manager)
        CloseServiceHandle(connection->manager);
    free(connection->wide_name);
}

static bool explain_refusal(const struct connection *connection, const char *doing, struct error *err)
{
    DWORD code = GetLastError();
    error_from_win32(err, code, "%s the service %s", doing, connection->name);
    if (code == ERROR_SERVICE_MARKED_FOR_DELETE)
        error_advise(err, "Windows removes it once Services, the Event Viewer and the Task Manager are closed");
    return false;
}

/* Waits while the service is starting or stopping. */
static bool wait_until_settled(const struct connection *connection, SERVICE_STATUS *status, struct error *err)
{
    for (DWORD waited = 0; waited < STATE_WAIT_MILLISECONDS; waited += STATE_POLL_MILLISECONDS) {
        if (!QueryServiceStatus(connection->service, status))
            return error_from_win32(err, GetLastError(), "asking after the service %s", connection->name);
        if (status->dwCurrentState != SERVICE_START_PENDING && status->dwCurrentState != SERVICE_STOP_PENDING)
            return true;
        Sleep(STATE_POLL_MILLISECONDS);
    }
    return error_set(err, CAUSE_TIMEOUT, "the service %s is still starting or stopping; see `sc query %s`",
                     connection->name, connection->name);
}

static bool stop_service(const struct connection *connection, struct string_list *done, struct error *err)
{
    SERVICE_STATUS status;
    if (!wait_until_settled(connection, &status, err))
        return false;
    if (status.dwCurrentState == SERVICE_STOPPED)
        return true;
    /* It may have begun to stop by itself. */
    if (!ControlService(connection->service, SERVICE_CONTROL_STOP, &status) &&
        GetLastError() != ERROR_SERVICE_NOT_ACTIVE && GetLastError() != ERROR_SERVICE_CANNOT_ACCEPT_CTRL)
        return explain_refusal(connection, "stopping", err);
    return wait_until_settled(connection, &status, err) &&
           (string_list_addf(done, "stopped the service %s", connection->name) || error_no_memory(err));
}

static bool start_service(const struct connection *connection, struct string_list *done, struct error *err)
{
    SERVICE_STATUS status;
    /* A restart after an earlier failure cannot be called off, and may have come first. */
    if (!StartServiceW(connection->service, 0, NULL) && GetLastError() != ERROR_SERVICE_ALREADY_RUNNING)
        explain_refusal(connection, "starting", err);
    else if (!wait_until_settled(connection, &status, err))
        return false;
    else if (status.dwCurrentState == SERVICE_RUNNING)
        return string_list_addf(done, "started the service %s", connection->name) || error_no_memory(err);
    else if (status.dwWin32ExitCode != ERROR_SERVICE_SPECIFIC_ERROR && status.dwWin32ExitCode != NO_ERROR)
        error_from_win32(err, status.dwWin32ExitCode, "starting the service %s", connection->name);
    else
        error_set(err, CAUSE_FAILED, "the service %s ended as it started, with status %lu", connection->name,
                  status.dwServiceSpecificExitCode);
    return error_advise(err, "the Application log in the Event Viewer says why");
}

static bool register_service(struct connection *connection, const struct string_list *arguments, struct error *err)
{
    wchar_t *line = command_line_make(arguments->items);
    if (!line)
        return error_no_memory(err);
    bool registered;
    if (connection->service) {
        registered = ChangeServiceConfigW(connection->service, SERVICE_WIN32_OWN_PROCESS, SERVICE_AUTO_START,
                                          SERVICE_ERROR_NORMAL, line, NULL, NULL, NULL, NULL, NULL, NULL);
    } else {
        connection->service = CreateServiceW(connection->manager, connection->wide_name, connection->wide_name,
                                             SERVICE_ALL_ACCESS, SERVICE_WIN32_OWN_PROCESS, SERVICE_AUTO_START,
                                             SERVICE_ERROR_NORMAL, line, NULL, NULL, NULL, NULL, NULL);
        registered = connection->service != NULL;
    }
    if (!registered)
        explain_refusal(connection, "registering", err);
    free(line);
    return registered;
}

static bool configure_restarts(const struct connection *connection, struct error *err)
{
    /* The last action repeats for every later failure. */
    SC_ACTION restarts[] = {{SC_ACTION_RESTART, 5000}, {SC_ACTION_RESTART, 15000}, {SC_ACTION_RESTART, 60000}};
    SERVICE_FAILURE_ACTIONSW actions = {
        .dwResetPeriod = FAILURES_FORGOTTEN_SECONDS, .cActions = COUNT_OF(restarts), .lpsaActions = restarts};
    if (!ChangeServiceConfig2W(connection->service, SERVICE_CONFIG_FAILURE_ACTIONS, &actions))
        return error_from_win32(err, GetLastError(), "setting the service %s to restart", connection->name);

    /* The service works without any of these. */
    SERVICE_FAILURE_ACTIONS_FLAG on_failed_exit_too = {TRUE};
    SERVICE_PRESHUTDOWN_INFO shutdown = {SHUTDOWN_WAIT_MILLISECONDS};
    wchar_t text[] = L"Keeps the last minutes of kernel and application events, and saves them when a rule fires.";
    SERVICE_DESCRIPTIONW description = {text};
    ChangeServiceConfig2W(connection->service, SERVICE_CONFIG_FAILURE_ACTIONS_FLAG, &on_failed_exit_too);
    ChangeServiceConfig2W(connection->service, SERVICE_CONFIG_PRESHUTDOWN_INFO, &shutdown);
    ChangeServiceConfig2W(connection->service, SERVICE_CONFIG_DESCRIPTION, &description);
    return true;
}

static bool warn_if_replaceable(const char *program, struct string_list *done, struct error *err)
{
    struct error finding;
    return path_check_protected(program, &finding) ||
           string_list_addf(done,
                            "warning: %s, and the service runs it as LocalSystem; install from a copy under "
                            "Program Files",
                            finding.message) ||
           error_no_memory(err);
}

bool service_describe(const struct service_definition *definition, struct buffer *out, struct error *err)
{
    struct buffer line = {0};
    for (size_t i = 0; i < definition->arguments->count; i++)
        command_line_append(&line, definition->arguments->items[i]);
    buffer_printf(out, "Service: %s\nCommand: %s\nAccount: LocalSystem\nStarts:  at boot, and after each failure\n",
                  definition->name, buffer_text(&line));
    bool failed = line.failed || out->failed;
    buffer_free(&line);
    return !failed || error_no_memory(err);
}

bool service_install(const struct service_definition *definition, struct string_list *done, struct error *err)
{
    struct connection connection;
    /* The change comes before the stop, so that whatever starts afterwards has the new command. */
    bool installed = connect_to_manager(definition->name, &connection, err) &&
                     register_service(&connection, definition->arguments, err) &&
                     configure_restarts(&connection, err) && stop_service(&connection, done, err) &&
                     (string_list_addf(done, "registered the service %s", definition->name) || error_no_memory(err)) &&
                     warn_if_replaceable(definition->arguments->items[0], done, err) &&
                     start_service(&connection, done, err);
    disconnect(&connection);
    return installed;
}

static bool remove_service(const struct connection *connection, struct string_list *done, struct error *err)
{
    if (!connection->service)
        return error_set(err, CAUSE_MISSING, "no service named %s is installed", connection->name);
    if (!stop_service(connection, done, err))
        return false;
    if (!DeleteService(connection->service))
        return explain_refusal(connection, "removing", err);
    return string_list_addf(done, "removed the service %s", connection->name) || error_no_memory(err);
}

bool service_uninstall(const char *name, struct string_list *done, struct error *err)
{
    struct connection connection;
    bool removed = connect_to_manager(name, &connection, err) && remove_service(&connection, done, err);
    disconnect(&connection);
    return removed;
}
