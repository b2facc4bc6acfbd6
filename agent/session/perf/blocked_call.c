#include "session/perf/blocked_call.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "os/linux/machine.h"
#include "os/linux/procfs.h"
#include "session/perf/unwind.h"
#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_SOCKETS_TEXT (8 * MEGABYTE)
#define MUTEX_IS_CONTENDED 2

/* What its first arguments are. */
enum call_form { OTHER, DESCRIPTOR, PATH, FOLDER_AND_PATH, POLLED };

/* clang-format off */
#define CALL(name, form) {#name, SYS_##name, form},
static const struct known_call {
    const char *name;
    long number;
    enum call_form form;
} known_calls[] = {
    CALL(read, DESCRIPTOR) CALL(readv, DESCRIPTOR) CALL(pread64, DESCRIPTOR) CALL(preadv, DESCRIPTOR)
    CALL(write, DESCRIPTOR) CALL(writev, DESCRIPTOR) CALL(pwrite64, DESCRIPTOR) CALL(pwritev, DESCRIPTOR)
    CALL(fsync, DESCRIPTOR) CALL(fdatasync, DESCRIPTOR) CALL(sync_file_range, DESCRIPTOR) CALL(syncfs, DESCRIPTOR)
    CALL(fallocate, DESCRIPTOR) CALL(ftruncate, DESCRIPTOR) CALL(fstat, DESCRIPTOR) CALL(getdents64, DESCRIPTOR)
    CALL(flock, DESCRIPTOR) CALL(fcntl, DESCRIPTOR) CALL(ioctl, DESCRIPTOR) CALL(close, OTHER)
    CALL(sendfile, DESCRIPTOR) CALL(splice, DESCRIPTOR) CALL(copy_file_range, DESCRIPTOR)
    CALL(accept, DESCRIPTOR) CALL(accept4, DESCRIPTOR) CALL(connect, DESCRIPTOR) CALL(recvfrom, DESCRIPTOR)
    CALL(recvmsg, DESCRIPTOR) CALL(recvmmsg, DESCRIPTOR) CALL(sendto, DESCRIPTOR) CALL(sendmsg, DESCRIPTOR)
    CALL(openat, FOLDER_AND_PATH) CALL(newfstatat, FOLDER_AND_PATH) CALL(statx, FOLDER_AND_PATH)
    CALL(faccessat, FOLDER_AND_PATH) CALL(unlinkat, FOLDER_AND_PATH) CALL(renameat2, FOLDER_AND_PATH)
    CALL(mkdirat, FOLDER_AND_PATH) CALL(statfs, PATH) CALL(execve, PATH) CALL(ppoll, POLLED)
    CALL(futex, OTHER) CALL(nanosleep, OTHER) CALL(clock_nanosleep, OTHER) CALL(restart_syscall, OTHER)
    CALL(pselect6, OTHER) CALL(epoll_pwait, OTHER) CALL(io_getevents, OTHER) CALL(wait4, OTHER) CALL(waitid, OTHER)
    CALL(rt_sigtimedwait, OTHER) CALL(rt_sigsuspend, OTHER) CALL(semop, OTHER) CALL(semtimedop, OTHER)
    CALL(msgrcv, OTHER) CALL(msgsnd, OTHER) CALL(mmap, OTHER) CALL(munmap, OTHER) CALL(mprotect, OTHER)
    CALL(madvise, OTHER) CALL(msync, OTHER) CALL(sync, OTHER) CALL(clone, OTHER) CALL(getrandom, OTHER)
    MACHINE_OLD_CALLS(CALL)
};
/* clang-format on */

static const struct known_call *find_call(long number)
{
    for (size_t i = 0; i < COUNT_OF(known_calls); i++)
        if (known_calls[i].number == number)
            return &known_calls[i];
    return NULL;
}

/* The text is "running", or the number, six arguments unless that is -1, and the two pointers. */
int blocked_call_read(uint32_t tid, struct blocked_call *out)
{
    char text[256], *at;
    errno = ESRCH;
    if (procfs_read_head(tid, "syscall", text, sizeof text) == 0)
        return errno;
    *out = (struct blocked_call){.number = strtol(text, &at, 10)};
    if (at == text)
        return EAGAIN;
    for (size_t i = 0; out->number >= 0 && i < COUNT_OF(out->arguments); i++)
        out->arguments[i] = strtoull(at, &at, 16);
    out->sp = strtoull(at, &at, 16);
    out->ip = strtoull(at, &at, 16);
    return 0;
}

void blocked_call_append_name(const struct blocked_call *call, struct buffer *out)
{
    const struct known_call *known = find_call(call->number);
    if (known)
        buffer_append_text(out, known->name);
    else if (call->number >= 0)
        buffer_printf(out, "%ld", call->number);
}

/* The text is "ADDRESS:PORT" in hexadecimal, with the address as the machine's 32-bit words. */
static void append_endpoint(struct buffer *out, const char *text)
{
    uint32_t words[4] = {0};
    size_t digits = strcspn(text, ":");
    for (size_t i = 0; i < LESSER(digits / 8, COUNT_OF(words)); i++) {
        char word[9] = "";
        memcpy(word, text + 8 * i, 8);
        words[i] = (uint32_t)strtoul(word, NULL, 16);
    }
    bool is_mapped = digits > 8 && !words[0] && !words[1] && words[2] == htonl(0xFFFF),
         is_v4 = digits == 8 || is_mapped;
    char address[INET6_ADDRSTRLEN] = "";
    inet_ntop(is_v4 ? AF_INET : AF_INET6, words + (is_mapped ? 3 : 0), address, sizeof address);
    buffer_printf(out, is_v4 ? "%s:%lu" : "[%s]:%lu", address,
                  strtoul(text + digits + (text[digits] != '\0'), NULL, 16));
}

static bool append_connection(uint32_t tid, const char *inode, struct buffer *sockets, struct buffer *out)
{
    if (sockets->size == 0) {
        procfs_read_up_to(procfs_path(tid, "net/tcp").text, MAX_SOCKETS_TEXT, sockets, NULL);
        procfs_read_up_to(procfs_path(tid, "net/tcp6").text, MAX_SOCKETS_TEXT, sockets, NULL);
    }
    char wanted[32], line[256], local[48], remote[48], found[24];
    snprintf(wanted, sizeof wanted, " %.*s ", (int)strcspn(inode, "]"), inode);
    const char *text = buffer_text(sockets);
    for (const char *at = text; (at = strstr(at, wanted)); at++) {
        const char *start = memrchr(text, '\n', (size_t)(at - text));
        snprintf(line, sizeof line, "%.200s", start ? start + 1 : text);
        if (sscanf(line, "%*s %47s %47s %*s %*s %*s %*s %*s %*s %23s", local, remote, found) != 3 ||
            strlen(found) + 2 != strlen(wanted) || !text_starts_with(inode, found))
            continue;
        buffer_append_text(out, "tcp ");
        append_endpoint(out, local);
        if (!text_ends_with(remote, ":0000")) {
            buffer_append_text(out, " -> ");
            append_endpoint(out, remote);
        }
        return true;
    }
    return false;
}

static void append_descriptor(uint32_t tid, int descriptor, struct buffer *sockets, struct buffer *out)
{
    char path[64], target[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/fd/%d", tid, descriptor);
    ssize_t size = readlink(path, target, sizeof target - 1);
    target[GREATER(size, 0)] = '\0';
    if (!text_starts_with(target, "socket:[") || !append_connection(tid, target + strlen("socket:["), sockets, out))
        buffer_append_text(out, target);
}

void blocked_call_append_file(const struct blocked_call *call, uint32_t tid, struct buffer *sockets, struct buffer *out)
{
    const struct known_call *known = find_call(call->number);
    enum call_form form = known ? known->form : OTHER;
    int descriptor = (int)call->arguments[0];
    if (form == PATH || form == FOLDER_AND_PATH) {
        char path[PATH_MAX];
        path[read_process_memory(tid, call->arguments[form == FOLDER_AND_PATH], path, sizeof path - 1)] = '\0';
        buffer_append_text(out, path);
        form = form == FOLDER_AND_PATH && !path[0] ? DESCRIPTOR : OTHER;
    }
    if (form == DESCRIPTOR || (form == POLLED && call->arguments[1] == 1 &&
                               read_process_memory(tid, call->arguments[0], &descriptor, sizeof descriptor)))
        append_descriptor(tid, descriptor, sockets, out);
}

/* glibc's mutex begins with its futex, a count and its holder. */
uint32_t blocked_call_lock_owner(const struct blocked_call *call, uint32_t tid)
{
    uint32_t mutex[3];
    int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
    bool may_be_mutex = call->number == SYS_futex && (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) &&
                        (uint32_t)call->arguments[2] == MUTEX_IS_CONTENDED &&
                        read_process_memory(tid, call->arguments[0], mutex, sizeof mutex) == sizeof mutex;
    return may_be_mutex && mutex[0] == MUTEX_IS_CONTENDED ? mutex[2] : 0;
}
