#include "os/windows/child.h"

#include "base/array.h"
#include "os/file.h"
#include "os/windows/security.h"
#include <stdlib.h>
#include <wchar.h>

struct child {
    uv_async_t wake;
    PROCESS_INFORMATION process;
    HANDLE job, wait;
    bool is_confined;
    void *context;
    child_ended *ended; /* NULL until it is watched. */
};

static bool limit_job(HANDLE job, DWORD flags, uint64_t memory)
{
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {
        .BasicLimitInformation = {.LimitFlags = flags, .ActiveProcessLimit = 1},
        .ProcessMemoryLimit = (SIZE_T)memory,
    };
    return SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
}

static bool create_job(struct child *child, uint64_t confined_memory, struct error *err)
{
    DWORD flags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
    if (child->is_confined)
        flags |= JOB_OBJECT_LIMIT_ACTIVE_PROCESS | JOB_OBJECT_LIMIT_PROCESS_MEMORY |
                 JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
    child->job = CreateJobObjectW(NULL, NULL);
    return (child->job && limit_job(child->job, flags, confined_memory)) ||
           error_from_win32(err, GetLastError(), "making a job object");
}

/* The list of handles to inherit, which Windows wants with no repeats. It must outlive the attributes. */
struct inheritance {
    HANDLE handles[3];
    size_t count;
    LPPROC_THREAD_ATTRIBUTE_LIST attributes;
};

static bool inheritance_make(struct inheritance *inheritance, const HANDLE streams[3])
{
    for (size_t i = 0; i < 3; i++)
        if (streams[i] && (i < 1 || streams[i] != streams[0]) && (i < 2 || streams[i] != streams[1]))
            inheritance->handles[inheritance->count++] = streams[i];
    SIZE_T size = 0;
    InitializeProcThreadAttributeList(NULL, 1, 0, &size);
    LPPROC_THREAD_ATTRIBUTE_LIST attributes = malloc(size);
    if (!attributes || !InitializeProcThreadAttributeList(attributes, 1, 0, &size)) {
        free(attributes);
        return false;
    }
    inheritance->attributes = attributes;
    return inheritance->count == 0 ||
           UpdateProcThreadAttribute(attributes, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, inheritance->handles,
                                     inheritance->count * sizeof(HANDLE), NULL, NULL);
}

static void inheritance_free(struct inheritance *inheritance)
{
    if (inheritance->attributes)
        DeleteProcThreadAttributeList(inheritance->attributes);
    free(inheritance->attributes);
}

/* `token` is NULL for an ordinary process. Fails through GetLastError. */
static bool start_suspended(struct child *child, const struct child_launch *launch, HANDLE token,
                            const wchar_t *program, wchar_t *line, const struct inheritance *inheritance)
{
    STARTUPINFOEXW startup = {
        .StartupInfo = {.cb = sizeof startup,
                        .dwFlags = STARTF_USESTDHANDLES,
                        .hStdInput = launch->streams[0],
                        .hStdOutput = launch->streams[1],
                        .hStdError = launch->streams[2]},
        .lpAttributeList = inheritance->attributes,
    };
    DWORD flags = CREATE_SUSPENDED | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT;
    BOOL inherits = inheritance->count > 0;
    if (!token)
        return CreateProcessW(program, line, NULL, NULL, inherits, flags, NULL, NULL, &startup.StartupInfo,
                              &child->process);
    /* System libraries do not load without this one variable. */
    wchar_t environment[MAX_PATH + 16] = L"SystemRoot=";
    wchar_t *system_root = environment + wcslen(environment);
    return GetSystemWindowsDirectoryW(system_root, MAX_PATH) &&
           CreateProcessAsUserW(token, program, line, NULL, NULL, inherits, flags | DETACHED_PROCESS, environment,
                                system_root, &startup.StartupInfo, &child->process);
}

static bool create_process(struct child *child, const struct child_launch *launch, struct error *err)
{
    struct confinement tokens = {0};
    if (child->is_confined && !confinement_make(launch->needs_network, &tokens, err)) {
        confinement_free(&tokens);
        return false;
    }
    wchar_t *program = launch->program ? wide_from_path(launch->program) : NULL;
    wchar_t *line = command_line_make(launch->argv);
    struct inheritance inheritance = {0};
    bool created;
    if (!line || (launch->program && !program))
        created = error_no_memory(err);
    else
        created = (inheritance_make(&inheritance, launch->streams) &&
                   start_suspended(child, launch, tokens.lasting, program, line, &inheritance) &&
                   (!tokens.starting || SetThreadToken(&child->process.hThread, tokens.starting))) ||
                  error_from_win32(err, GetLastError(), "starting %s", launch->argv[0]);
    inheritance_free(&inheritance);
    free(line);
    free(program);
    confinement_free(&tokens);
    if (!created && child->process.hProcess)
        child_terminate(child, 1);
    return created;
}

static void CALLBACK on_process_signalled(void *context, BOOLEAN timed_out)
{
    (void)timed_out;
    uv_async_send(&((struct child *)context)->wake);
}

static void on_wake(uv_async_t *wake)
{
    struct child *child = CONTAINER_OF(wake, struct child, wake);
    DWORD exit_code = 1;
    GetExitCodeProcess(child->process.hProcess, &exit_code);
    child->ended(child->context, exit_code);
}

bool child_watch(struct child *child, uv_loop_t *loop, child_ended *ended, void *context, struct error *err)
{
    uv_async_init(loop, &child->wake, on_wake); /* It cannot fail on Windows. */
    child->ended = ended;
    child->context = context;
    return RegisterWaitForSingleObject(&child->wait, child->process.hProcess, on_process_signalled, child, INFINITE,
                                       WT_EXECUTEONLYONCE | WT_EXECUTEINWAITTHREAD) ||
           error_from_win32(err, GetLastError(), "watching a new process");
}

static bool join_job(struct child *child, struct error *err)
{
    if (AssignProcessToJobObject(child->job, child->process.hProcess))
        return true;
    error_from_win32(err, GetLastError(), "putting a new process into a job");
    child_terminate(child, 1);
    return false;
}

bool child_create(const struct child_launch *launch, struct child **out, struct error *err)
{
    struct child *child = calloc(1, sizeof *child);
    if (!child)
        return error_no_memory(err);
    child->is_confined = launch->confined_memory > 0;
    if (!create_job(child, launch->confined_memory, err) || !create_process(child, launch, err) ||
        !join_job(child, err)) {
        child_close(child);
        return false;
    }
    *out = child;
    return true;
}

uint32_t child_id(const struct child *child)
{
    return child->process.dwProcessId;
}

bool child_resume(struct child *child, struct error *err)
{
    return (ResumeThread(child->process.hThread) != (DWORD)-1 &&
            (child->is_confined || limit_job(child->job, JOB_OBJECT_LIMIT_BREAKAWAY_OK, 0))) ||
           error_from_win32(err, GetLastError(), "resuming process %lu", child->process.dwProcessId);
}

void child_terminate(struct child *child, DWORD exit_code)
{
    TerminateProcess(child->process.hProcess, exit_code);
}

static void on_closed(uv_handle_t *wake)
{
    free(CONTAINER_OF(wake, struct child, wake));
}

void child_close(struct child *child)
{
    if (!child)
        return;
    if (child->wait)
        UnregisterWaitEx(child->wait, INVALID_HANDLE_VALUE); /* Waits for a callback that is under way. */
    handle_close(child->job);
    handle_close(child->process.hThread);
    handle_close(child->process.hProcess);
    if (child->ended)
        uv_close((uv_handle_t *)&child->wake, on_closed);
    else
        free(child);
}
