/* tail(GLOB): the new lines of every file that the glob matches, now or later. */
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "event/own.h"
#include "os/clock.h"
#include "os/platform.h"
#include "source/log_file.h"
#include "source/path_glob.h"
#include "source/probes.h"

#include <stdlib.h>

#define PERIOD (200 * MILLISECOND)
#define BYTES_A_ROUND (2 * MEGABYTE)
#define FAR_BEHIND (64 * MEGABYTE)
#define KEPT_OPEN 32 /* More are open only while they are read. */
/* A writer goes on using a renamed file until it is told to open the new one. */
#define LINGER (10 * SECOND)
/* A glob with many matches is expanded less often. */
#define MATCHES_A_ROUND 128
#define MOST_PROBLEMS 4

struct tail {
    struct probe probe;
    struct publisher *publisher;
    char *glob;
    struct log_file **logs; /* Oldest first, so a rotated file is finished before its successor is read. */
    size_t count, capacity, open_count;
    size_t rounds_to_skip;
    uint64_t listing;
    struct read_policy policy;
    struct string_list problems;
};

static void complain(struct tail *tail, const char *message)
{
    if (tail->problems.count < MOST_PROBLEMS)
        string_list_addf(&tail->problems, "tail(\"%s\") misses lines: %s.", tail->glob, message);
}

static struct log_file *find_log(const struct tail *tail, const struct file_info *info)
{
    for (size_t i = 0; i < tail->count; i++) {
        if (tail->logs[i]->info.inode == info->inode && tail->logs[i]->info.device == info->device)
            return tail->logs[i];
    }
    return NULL;
}

static struct log_file *add_log(struct tail *tail, const char *path, const struct file_info *info)
{
    if (!ARRAY_RESERVE(tail->logs, tail->capacity, tail->count + 1))
        return NULL;
    /* What was there at the start, or has only been moved here, holds no new lines. */
    bool is_old = tail->listing == 1 || info->modified < clock_wall() - HOUR;
    struct log_file *log = log_file_create(path, info, is_old);
    if (log)
        tail->logs[tail->count++] = log;
    return log;
}

static void note_match(struct tail *tail, const char *path)
{
    struct file_info info;
    struct error err;
    if (!path_describe(path, &info, &err)) {
        if (err.cause == CAUSE_DENIED)
            complain(tail, err.message);
        return;
    }
    if (!info.is_regular && !strpbrk(tail->glob, "*?"))
        complain(tail, "it is a folder, a pipe or a device, and only files are followed");
    struct log_file *log = info.is_regular ? find_log(tail, &info) : NULL;
    if (!info.is_regular || (log && log->matched_in == tail->listing))
        return;
    if (!log && !(log = add_log(tail, path, &info))) {
        complain(tail, "out of memory");
        return;
    }
    char *renamed = strcmp(log->path, path) != 0 ? text_copy(path) : NULL;
    if (renamed) {
        free(log->path);
        log->path = renamed;
    }
    log->info = info;
    log->matched_in = tail->listing;
    log->last_active = clock_now();
}

static void list_matches(struct tail *tail)
{
    struct string_list paths = {0};
    struct error err;
    tail->listing++;
    if (!path_glob_expand(tail->glob, &paths, &err))
        complain(tail, err.message);
    if (paths.count >= PATH_GLOB_MOST)
        complain(tail, "it matches too many files; narrow it");
    for (size_t i = 0; i < paths.count; i++)
        note_match(tail, paths.items[i]);
    tail->rounds_to_skip = paths.count / MATCHES_A_ROUND;
    string_list_free(&paths);
}

static bool is_a_copy(const struct tail *tail, const struct log_file *log)
{
    for (size_t i = 0; i < tail->count; i++) {
        if (log_file_is_copy_of(log, tail->logs[i]))
            return true;
    }
    return false;
}

/* On Windows an open file would stop its writer from opening it for itself alone, or from making it anew. */
static bool may_keep_open(const struct tail *tail)
{
    return this_platform != PLATFORM_WINDOWS && tail->open_count < KEPT_OPEN;
}

static void read_log(struct tail *tail, struct log_file *log, size_t *budget)
{
    struct error err;
    bool was_open = log->file.path, was_judged = log->has_encoding;
    bool ok = log_file_inspect(log, &err);
    uint64_t from = log->offset;
    if (ok && !was_judged && log->has_encoding && tail->listing > 1)
        log->is_ignored |= is_a_copy(tail, log);
    /* Each file gets a share, so that a flood in one starves no other. */
    ok = ok && log_file_read(log, GREATER(*budget / 2, 16 * KILOBYTE), &err);
    if (!ok && err.cause != CAUSE_MISSING)
        complain(tail, err.message);
    if (ok && log->offset != from) {
        *budget -= (size_t)LESSER(*budget, log->offset - from);
        log->last_active = clock_now();
    }
    if (ok && log->info.size > log->offset + FAR_BEHIND)
        complain(tail, "a file grows faster than it is read");
    if (!was_open && !may_keep_open(tail))
        file_close(&log->file);
    tail->open_count += !was_open && log->file.path;
}

/* False once the file is forgotten. */
static bool follow_log(struct tail *tail, struct log_file *log, size_t *budget)
{
    bool is_matched = log->matched_in == tail->listing;
    if (is_matched || (log->file.path && clock_now() - log->last_active < LINGER)) {
        bool needs_first_look = !log->real_path && tail->open_count < KEPT_OPEN;
        if (log->file.path || log->info.size != log->offset || needs_first_look || may_keep_open(tail))
            read_log(tail, log, budget);
        return true;
    }
    line_splitter_finish(&log->splitter);
    if (log->splitter.lines.size)
        return true;
    tail->open_count -= log->file.path != NULL;
    log_file_free(log);
    return false;
}

static void copy_policy(struct probe *probe)
{
    struct tail *tail = (struct tail *)probe;
    const struct sources_host *host = &tail->publisher->host;
    read_policy_free(&tail->policy);
    host->add_read_policy(host->context, &tail->policy);
}

static void collect(struct probe *probe)
{
    struct tail *tail = (struct tail *)probe;
    if (tail->rounds_to_skip) {
        tail->rounds_to_skip--;
    } else {
        string_list_free(&tail->problems);
        list_matches(tail);
    }
    size_t budget = 2 * BYTES_A_ROUND;
    for (size_t i = 0; i < tail->count;) {
        if (follow_log(tail, tail->logs[i], &budget))
            i++;
        else
            memmove(tail->logs + i, tail->logs + i + 1, (--tail->count - i) * sizeof(struct log_file *));
    }
    /* Allowed once, so that a link that moves on does not cost the last lines. */
    for (size_t i = 0; i < tail->count; i++)
        if (tail->logs[i]->real_path && !tail->logs[i]->is_allowed)
            tail->logs[i]->is_allowed = read_policy_allows(&tail->policy, tail->logs[i]->real_path);
}

static void publish_line(struct publisher *publisher, const char *path, const struct log_line *line)
{
    builder_begin(&publisher->builder, OWN_PROVIDER, OWN_LINE);
    builder_text(&publisher->builder, "path", path);
    builder_text_part(&publisher->builder, "line", line->text, line->size);
    if (line->is_cut)
        builder_bool(&publisher->builder, "cut", true);
    publisher_send(publisher, EVENT_NO_ID, NULL);
}

static void deliver(struct probe *probe, struct string_list *problems, struct string_list *notes)
{
    struct tail *tail = (struct tail *)probe;
    for (size_t i = 0; i < tail->count; i++) {
        struct log_file *log = tail->logs[i];
        if (log->real_path && !log->is_allowed && problems->count < MOST_PROBLEMS)
            string_list_addf(problems, "tail(\"%s\") may not read %s; add that path to triggers.allow_read.",
                             tail->glob, log->real_path);
        struct log_line line;
        for (size_t position = 0; line_splitter_next(&log->splitter, &position, &line);) {
            if (log->is_allowed)
                publish_line(tail->publisher, log->path, &line);
        }
    }
    string_list_merge(problems, &tail->problems);
    if (!tail->count && !tail->problems.count)
        string_list_addf(notes, "No file matches tail(\"%s\") yet.", tail->glob);
}

static void free_tail(struct probe *probe)
{
    struct tail *tail = (struct tail *)probe;
    for (size_t i = 0; i < tail->count; i++)
        log_file_free(tail->logs[i]);
    string_list_free(&tail->problems);
    read_policy_free(&tail->policy);
    free(tail->logs);
    free(tail->glob);
    free(tail);
}

struct probe *tail_probe(struct publisher *publisher, const char *glob)
{
    struct tail *tail = calloc(1, sizeof *tail);
    if (!tail || !(tail->glob = text_copy(glob))) {
        free(tail);
        return NULL;
    }
    tail->probe = (struct probe){PERIOD, copy_policy, collect, deliver, free_tail};
    tail->publisher = publisher;
    return &tail->probe;
}
