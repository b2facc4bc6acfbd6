#include "os/process.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "os/linux/process_memory.h"
#include "os/linux/procfs.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#define KERNEL_THREAD_FLAG 0x00200000u
#define COMM_LENGTH 15

/* Numbered as in proc(5). */
enum stat_field {
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_THREADS = 20,
    STAT_START = 22,
    STAT_RESIDENT = 24,
    STAT_STACK = 28,
    STAT_FIELD_COUNT
};

struct process_stat {
    char comm[64];
    char state;
    uint64_t fields[STAT_FIELD_COUNT];
};

static bool read_stat(uint32_t pid, struct process_stat *out)
{
    char text[1024];
    procfs_read_head(pid, "stat", text, sizeof text);
    /* The name may itself hold spaces and parentheses. */
    char *opening = strchr(text, '('), *closing = strrchr(text, ')');
    if (!opening || !closing || closing < opening || strlen(closing) < 4)
        return false;
    *closing = 0;
    text_put(out->comm, sizeof out->comm, opening + 1);
    out->state = closing[2];
    char *at = closing + 3;
    for (int field = STAT_PARENT; field < STAT_FIELD_COUNT; field++)
        out->fields[field] = strtoull(at, &at, 10);
    return true;
}

bool process_each(void (*visit)(void *context, uint32_t pid), void *context, struct error *err)
{
    DIR *folder = opendir("/proc");
    if (!folder)
        return error_from_errno(err, errno, "listing the processes in /proc");
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
            visit(context, (uint32_t)strtoul(entry->d_name, NULL, 10));
    closedir(folder);
    return true;
}

/* /proc/loadavg ends with the number of threads and the latest pid. A container's may be made up by LXCFS. */
uint64_t process_churn(void)
{
    char text[128] = {0};
    struct statfs system;
    int file = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    bool is_read = file >= 0 && fstatfs(file, &system) == 0 && system.f_type == PROC_SUPER_MAGIC &&
                   read(file, text, sizeof text - 1) > 0;
    if (file >= 0)
        close(file);
    char *at = is_read ? strchr(text, '/') : NULL;
    uint64_t threads = at ? strtoull(at + 1, &at, 10) : 0;
    return threads ? threads << 32 | strtoull(at, NULL, 10) : 0;
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* A lone thread that is not stuck itself leaves nobody to hold its memory map. That is most processes, and cheaper. */
static size_t read_command_line(uint32_t pid, const struct process_stat *stat, char *line, size_t capacity)
{
    if (stat->fields[STAT_THREADS] <= 1 && stat->state != 'D')
        return procfs_read_head(pid, "cmdline", line, capacity);
    struct buffer whole = process_memory_read(pid, "cmdline", capacity);
    size_t size = LESSER(whole.size, capacity - 1);
    memcpy(line, buffer_text(&whole), size);
    line[size] = 0;
    buffer_free(&whole);
    return size;
}

/* People know a program by the name that they ran: `python3`, not the `python3.11` that it links to.
 * That is argv[0] while the kernel's short name agrees with it; a process that rewrote it goes by its file. */
static void find_name(uint32_t pid, const struct process_stat *stat, struct process_info *out)
{
    char line[4096], executable[PATH_MAX];
    size_t size = read_command_line(pid, stat, line, sizeof line);
    const char *program = line;
    if (!size || strncmp(base_name(line), stat->comm, COMM_LENGTH) != 0 || strchr(base_name(line), ':')) {
        ssize_t length = readlink(procfs_path(pid, "exe").text, executable, sizeof executable - 1);
        executable[length > 0 ? length : 0] = 0;
        if (text_ends_with(executable, " (deleted)"))
            executable[strlen(executable) - strlen(" (deleted)")] = 0;
        program = executable[0] ? executable : stat->comm;
    }
    size_t first = size ? strlen(line) + 1 : 0;
    process_name_from_command(program, line + first, first < size ? size - first : 0, out->name);
    out->name_is_a_guess = !size;
}

/* A first thread that has ended shows as a zombie while the others run on. */
static bool has_ended(const struct process_stat *stat)
{
    return (stat->state == 'Z' || stat->state == 'X') && stat->fields[STAT_THREADS] <= 1;
}

/* An exec gives a new stack, and mostly a new short name. */
static uint64_t image_stamp_of(const struct process_stat *stat)
{
    return XXH3_64bits_withSeed(stat->comm, strlen(stat->comm), stat->fields[STAT_STACK]);
}

bool process_is_unchanged(const struct process_info *known)
{
    struct process_stat stat;
    return !known->name_is_a_guess && read_stat(known->pid, &stat) && !has_ended(&stat) &&
           stat.fields[STAT_START] == known->start_stamp && image_stamp_of(&stat) == known->image_stamp;
}

bool process_describe(uint32_t pid, struct process_info *out)
{
    struct process_stat stat;
    if (!read_stat(pid, &stat))
        return false;
    *out = (struct process_info){
        .pid = pid,
        .parent = (uint32_t)stat.fields[STAT_PARENT],
        .start_stamp = stat.fields[STAT_START],
        .is_kernel = stat.fields[STAT_FLAGS] & KERNEL_THREAD_FLAG,
        .image_stamp = image_stamp_of(&stat),
        .has_ended = has_ended(&stat),
    };
    if (out->is_kernel)
        text_put(out->name, sizeof out->name, stat.comm);
    else
        find_name(pid, &stat, out);
    return true;
}

static uint32_t count_descriptors(uint32_t pid)
{
    DIR *folder = opendir(procfs_path(pid, "fd").text);
    if (!folder)
        return 0;
    uint32_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

bool process_measure_quickly(uint32_t pid, struct process_usage *out)
{
    struct process_stat stat;
    if (!read_stat(pid, &stat))
        return false;
    /* The CPU clock counts nanoseconds, where stat counts hundredths of a second. */
    clockid_t clock;
    struct timespec used;
    bool is_exact = clock_getcpuclockid((pid_t)pid, &clock) == 0 && clock_gettime(clock, &used) == 0;
    int64_t ticks = (int64_t)(stat.fields[STAT_USER_TIME] + stat.fields[STAT_SYSTEM_TIME]);
    *out = (struct process_usage){
        .cpu = is_exact ? used.tv_sec * SECOND + used.tv_nsec : ticks * (SECOND / sysconf(_SC_CLK_TCK)),
        .memory = stat.fields[STAT_RESIDENT] * (uint64_t)sysconf(_SC_PAGESIZE),
        .threads = (uint32_t)stat.fields[STAT_THREADS],
    };
    return true;
}

bool process_measure(uint32_t pid, struct process_usage *out)
{
    if (!process_measure_quickly(pid, out))
        return false;
    out->handles = count_descriptors(pid);
    return true;
}
