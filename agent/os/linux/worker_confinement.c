/* The worker's side: its pipe, its watchdog, and giving up all else. */
#include "base/array.h"
#include "base/units.h"
#include "os/linux/heap_limits.h"
#include "os/linux/sanitizer.h"
#include "os/linux/system_calls.h"
#include "os/worker_process.h"
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#if defined(__x86_64__)
#define NATIVE_ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define NATIVE_ARCHITECTURE AUDIT_ARCH_AARCH64
#elif defined(__riscv) && __riscv_xlen == 64
#define NATIVE_ARCHITECTURE AUDIT_ARCH_RISCV64
#elif defined(__powerpc64__)
#define NATIVE_ARCHITECTURE AUDIT_ARCH_PPC64LE
#else
#error "the worker's system call filter does not know this architecture"
#endif

/* Above what is given to accounts and containers, and with any pid added still below what some programs take as
 * negative. */
#define FIRST_WORKER_ID 0x70000000u
#define DESCRIPTORS_TO_CLOSE 1024 /* On kernels without close_range. */

static const unsigned allowed_calls[] = {
    SYS_read,
    SYS_write,
    SYS_brk,
    SYS_mmap,
    SYS_munmap,
    SYS_mremap,
    SYS_madvise,
    SYS_futex,
    SYS_clock_gettime,
    SYS_gettimeofday,
    SYS_rt_sigreturn,
    SYS_rt_sigprocmask,
    SYS_sigaltstack,
    SYS_getpid,
    SYS_gettid,
    SYS_sched_yield,
    SYS_exit,
    SYS_exit_group,
    SYS_restart_syscall,
};

static void (*watchdog_tick)(void);

size_t worker_pipe_read(void *data, size_t capacity)
{
    ssize_t got;
    do
        got = read(STDIN_FILENO, data, capacity);
    while (got < 0 && errno == EINTR);
    return got > 0 ? (size_t)got : 0;
}

bool worker_pipe_write(const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(STDIN_FILENO, (const char *)data + done, size - done);
        if (written > 0)
            done += (size_t)written;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static void on_timer(int signal)
{
    (void)signal;
    watchdog_tick();
}

/* It counts CPU time: an idle worker is never woken, and a busy machine cannot make a script time out. */
bool worker_watchdog_start(int64_t period, void (*tick)(void), struct error *err)
{
    watchdog_tick = tick;
    struct sigaction action = {.sa_handler = on_timer, .sa_flags = SA_RESTART};
    struct timeval interval = {period / SECOND, period % SECOND / MICROSECOND};
    sigset_t none;
    sigemptyset(&none);
    if (sigprocmask(SIG_SETMASK, &none, NULL) != 0 || sigaction(SIGPROF, &action, NULL) != 0 ||
        setitimer(ITIMER_PROF, &(struct itimerval){interval, interval}, NULL) != 0)
        return error_from_errno(err, errno, "starting the worker's watchdog");
    return true;
}

/* When the machine runs out of memory, a worker should go before the application does. */
static void volunteer_for_oom_kill(void)
{
    int file = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (file >= 0) {
        ssize_t written = write(file, "500", 3);
        (void)written; /* A courtesy: some containers refuse it. */
        close(file);
    }
}

static void close_inherited_files(void)
{
    if (syscall(SYS_close_range, STDERR_FILENO + 1, ~0u, 0) == 0)
        return;
    for (int file = STDERR_FILENO + 1; file < DESCRIPTORS_TO_CLOSE; file++)
        close(file);
}

static bool lower_limit(unsigned resource, rlim_t most)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0)
        return false;
    limit.rlim_cur = limit.rlim_max = LESSER(limit.rlim_max, most);
    return setrlimit(resource, &limit) == 0;
}

static bool limit_resources(uint64_t memory, struct error *err)
{
    if (!lower_limit(RLIMIT_NOFILE, 0) || !lower_limit(RLIMIT_NPROC, 0) ||
        (!IS_SANITIZED && !lower_limit(RLIMIT_DATA, memory)))
        return error_from_errno(err, errno, "limiting the worker's resources");
    return true;
}

/* Whoever shares a worker's user can signal it, so each has its own. A container may have no such user, or no right to
 * become it. Root then keeps its number and loses its powers. */
static bool drop_privileges(struct error *err)
{
    if (geteuid() == 0) {
        uid_t id = FIRST_WORKER_ID + (uid_t)getpid();
        bool has_changed = setgroups(0, NULL) == 0 && setresgid(id, id, id) == 0 && setresuid(id, id, id) == 0;
        if (!has_changed && errno != EPERM && errno != EINVAL)
            return error_from_errno(err, errno, "making the worker an unprivileged user");
    }
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    if (syscall(SYS_capset, &header, none) != 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return error_from_errno(err, errno, "dropping the worker's capabilities");
    return true;
}

/* Other calls fail instead of killing, so that a C library that tries something new can fall back. */
static bool filter_system_calls(struct error *err)
{
    enum { PRELUDE = 4, ALLOWED = COUNT_OF(allowed_calls) };
    struct sock_filter program[PRELUDE + ALLOWED + 2] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_ARCHITECTURE, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        [PRELUDE + ALLOWED] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    for (size_t i = 0; i < ALLOWED; i++)
        program[PRELUDE + i] =
            (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, allowed_calls[i], (uint8_t)(ALLOWED - i), 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(program), program}, 0, 0) == 0)
        return true;
    error_from_errno(err, errno, "filtering the worker's system calls");
    return error_advise(err, "scripts need a kernel with CONFIG_SECCOMP_FILTER");
}

bool worker_drop_privileges(struct error *err)
{
    heap_limit_kept_memory();
    volunteer_for_oom_kill();
    close_inherited_files();
    if (!drop_privileges(err))
        return false;
    /* A change of user clears the death signal, so it is set afterwards. An earlier death shows on the pipe. */
    if (chdir("/") != 0 || !lower_limit(RLIMIT_CORE, 0) || prctl(PR_SET_NAME, "flightrec", 0, 0, 0) != 0 ||
        prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) != 0)
        return error_from_errno(err, errno, "tying the worker to the agent");
    return true;
}

bool worker_confine(uint64_t memory, struct error *err)
{
    return worker_drop_privileges(err) && limit_resources(memory, err) && filter_system_calls(err);
}
