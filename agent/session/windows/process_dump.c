/* Windows dumps any process, .NET or not. The dump is written from a clone of it, so the process stands still only
 * while that is made, and an agent that is killed meanwhile leaves no thread suspended. */
#include "session/process_dump.h"

#include "base/text.h"
#include "os/windows/win32.h"

#include <dbghelp.h>
#include <inttypes.h>
#include <stdlib.h>
#include <uv.h>

#define OVERHEAD (8 * MEGABYTE)
#define BYTES_A_THREAD (256 * KILOBYTE)
/* From processsnapshot.h, which mingw-w64 lacks: the clone, handles with all that is known of them, and threads with
 * their registers. The clone may break away from a job, and its sections are let go at once. */
#define CLONE_FLAGS 0xAC0003BDu
#define IS_PROCESS_SNAPSHOT_CALLBACK 16

typedef DWORD WINAPI capture_snapshot(HANDLE process, DWORD flags, DWORD context_flags, HANDLE *snapshot);
typedef DWORD WINAPI free_snapshot(HANDLE owner, HANDLE snapshot);

static uint64_t committed_bytes(HANDLE process, bool with_files)
{
    MEMORY_BASIC_INFORMATION region;
    uint64_t bytes = 0;
    for (const uint8_t *at = NULL; VirtualQueryEx(process, at, &region, sizeof region); at += region.RegionSize)
        if (region.State == MEM_COMMIT &&
            (with_files || region.Type != MEM_IMAGE || region.Protect & (PAGE_READWRITE | PAGE_WRITECOPY)))
            bytes += region.RegionSize;
    return bytes;
}

uint64_t process_dump_guess(uint32_t pid, enum collect_kind kind)
{
    struct process_usage usage = {0};
    if (kind != COLLECT_DUMP_MINI)
        process_measure_quickly(pid, &usage);
    return OVERHEAD + usage.memory;
}

bool process_dump_estimate(const struct process_info *process, enum collect_kind kind, uint64_t *bytes,
                           struct error *err)
{
    HANDLE handle = process_open(process, PROCESS_QUERY_INFORMATION, err);
    struct process_usage usage = {0};
    if (!handle)
        return false;
    process_measure(process->pid, &usage);
    *bytes = OVERHEAD + (kind == COLLECT_DUMP_MINI ? usage.threads * BYTES_A_THREAD
                                                   : committed_bytes(handle, kind == COLLECT_DUMP_FULL));
    CloseHandle(handle);
    return true;
}

static MINIDUMP_TYPE type_for(enum collect_kind kind)
{
    unsigned type = MiniDumpWithThreadInfo | MiniDumpWithUnloadedModules | MiniDumpWithHandleData;
    if (kind != COLLECT_DUMP_MINI)
        type |= MiniDumpWithFullMemoryInfo | MiniDumpIgnoreInaccessibleMemory |
                (kind == COLLECT_DUMP_FULL ? MiniDumpWithFullMemory
                                           : MiniDumpWithPrivateReadWriteMemory | MiniDumpWithDataSegs);
    return (MINIDUMP_TYPE)type;
}

static BOOL CALLBACK say_it_is_a_snapshot(void *context, MINIDUMP_CALLBACK_INPUT *input,
                                          MINIDUMP_CALLBACK_OUTPUT *output)
{
    (void)context;
    if (input->CallbackType == IS_PROCESS_SNAPSHOT_CALLBACK)
        output->Status = S_FALSE;
    return TRUE;
}

/* Wine has no clones, and there the process itself is dumped. */
static bool write_dump(HANDLE process, uint32_t pid, enum collect_kind kind, HANDLE file, struct error *err)
{
    static SRWLOCK dbghelp_lock = SRWLOCK_INIT;
    capture_snapshot *capture = (capture_snapshot *)win32_find_function(L"kernel32.dll", "PssCaptureSnapshot");
    free_snapshot *release = (free_snapshot *)win32_find_function(L"kernel32.dll", "PssFreeSnapshot");
    HANDLE clone = NULL;
    DWORD code = capture && release ? capture(process, CLONE_FLAGS, CONTEXT_ALL, &clone) : ERROR_SUCCESS;
    if (code != ERROR_SUCCESS)
        return error_from_win32(err, code, "cloning it");
    MINIDUMP_CALLBACK_INFORMATION callback = {say_it_is_a_snapshot, NULL};
    AcquireSRWLockExclusive(&dbghelp_lock);
    bool is_written =
        MiniDumpWriteDump(clone ? clone : process, pid, file, type_for(kind), NULL, NULL, clone ? &callback : NULL) ||
        error_from_win32(err, GetLastError(), "writing it");
    ReleaseSRWLockExclusive(&dbghelp_lock);
    if (clone)
        release(GetCurrentProcess(), clone);
    return is_written;
}

/* Nobody else can open the file, and it goes with its last handle. */
static bool create_nameless(uint64_t bytes, uint64_t min_free, struct file *out, struct error *err)
{
    char folder[4 * MAX_PATH];
    size_t size = sizeof folder;
    uint64_t unique, free_bytes;
    int status = uv_os_tmpdir(folder, &size);
    if (status < 0 || (status = uv_random(NULL, NULL, &unique, sizeof unique, 0, NULL)) < 0)
        return error_from_uv(err, status, "naming a temporary file");
    if (!folder_free_space(folder, &free_bytes, err))
        return false;
    if (free_bytes < bytes || free_bytes - bytes < min_free)
        return error_set(err, CAUSE_NO_SPACE,
                         "its %s would leave less than snapshots.min_free at %s; set TMP to another disk",
                         size_text(bytes).text, folder);
    char *path = text_format("%s\\flightrec-%016" PRIx64 ".dmp", folder, unique);
    if (!path)
        return error_no_memory(err);
    uv_fs_t request;
    int flags = UV_FS_O_RDWR | UV_FS_O_CREAT | UV_FS_O_EXCL | UV_FS_O_EXLOCK | UV_FS_O_TEMPORARY;
    int descriptor = uv_fs_open(NULL, &request, path, flags, 0600, NULL);
    uv_fs_req_cleanup(&request);
    if (descriptor < 0) {
        error_from_uv(err, descriptor, "creating %s", path);
        free(path);
        return false;
    }
    *out = (struct file){descriptor, path};
    return true;
}

bool process_dump_take(const struct process_info *process, enum collect_kind kind, uint64_t bytes, uint64_t min_free,
                       struct file *out, struct error *err)
{
    HANDLE handle = process_open(process, PROCESS_ALL_ACCESS, err);
    bool is_taken = handle && create_nameless(bytes, min_free, out, err) &&
                    write_dump(handle, process->pid, kind, uv_get_osfhandle(out->descriptor), err);
    if (!is_taken)
        file_close(out);
    handle_close(handle);
    return is_taken;
}
