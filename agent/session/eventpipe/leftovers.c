#include "session/eventpipe/leftovers.h"
#include "base/array.h"
#include "os/file.h"
#include "session/eventpipe/link.h"
#include "session/eventpipe/peek.h"
#include "session/eventpipe/shared_folder.h"
#include <inttypes.h>
#include <stdlib.h>

#define FILE_NAME "dotnet-processes"
#define HEADING "flightrec .NET processes 1\n"
#define WAIT_STEP_MS 20
#define LONGEST_WAIT_MS 1000
#define MAX_FILE_SIZE ((size_t)MEGABYTE)

static bool describe(const struct leftover *item, struct process_info *out)
{
    *out = (struct process_info){.pid = item->pid, .start_stamp = item->start_stamp, .name = "dotnet"};
    if (pid_is_unseen(item->pid))
        return shared_folder_holds(out);
    return process_describe(item->pid, out) && out->start_stamp == item->start_stamp && !out->has_ended;
}

static size_t index_of(const struct leftovers *list, const struct process_info *process)
{
    size_t i = 0;
    while (i < list->count &&
           (list->items[i].pid != process->pid || list->items[i].start_stamp != process->start_stamp))
        i++;
    return i;
}

bool leftovers_has(const struct leftovers *list, const struct process_info *process)
{
    return index_of(list, process) < list->count;
}

bool leftovers_add(struct leftovers *list, const struct process_info *process)
{
    if (leftovers_has(list, process) || list->count == LEFTOVERS_MAX ||
        !ARRAY_RESERVE(list->items, list->capacity, list->count + 1))
        return false;
    list->items[list->count++] = (struct leftover){process->pid, process->start_stamp};
    return true;
}

bool leftovers_remove(struct leftovers *list, const struct process_info *process)
{
    size_t index = index_of(list, process);
    if (index == list->count)
        return false;
    list->items[index] = list->items[--list->count];
    return true;
}

void leftovers_free(struct leftovers *list)
{
    free(list->items);
    *list = (struct leftovers){0};
}

static void parse(const char *text, struct leftovers *out)
{
    if (strncmp(text, HEADING, strlen(HEADING)) != 0)
        return;
    for (char *at = strchr(text, '\n'); at; at = strchr(at, '\n')) {
        struct leftover item = {.pid = (uint32_t)strtoul(at + 1, &at, 10)};
        item.start_stamp = strtoull(at, &at, 10);
        struct process_info process;
        if (describe(&item, &process))
            leftovers_add(out, &process);
    }
}

char *leftovers_path(const struct session_plan *plan)
{
    return path_join(plan->settings->agent.dir, FILE_NAME);
}

bool leftovers_load(const struct session_plan *plan, struct leftovers *out, struct error *err)
{
    char *path = leftovers_path(plan);
    struct buffer text = {0};
    bool ok = path ? !path_exists(path) || file_read_whole(path, MAX_FILE_SIZE, &text, err) : error_no_memory(err);
    if (ok)
        parse(buffer_text(&text), out);
    buffer_free(&text);
    free(path);
    return ok;
}

void leftovers_encode(const struct leftovers *list, struct buffer *out)
{
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(out, "%s%" PRIu32 " %" PRIu64 "\n", i ? "" : HEADING, list->items[i].pid,
                      list->items[i].start_stamp);
}

/* No sync: after a power loss there are no such processes. */
bool leftovers_write(const char *path, const struct buffer *text, struct error *err)
{
    if (!path || text->failed)
        return error_no_memory(err);
    if (!text->size)
        return path_remove(path, err);
    /* Written over and then cut, so that a kill in between loses no line. */
    struct file file = {0};
    bool written = file_open(path, FILE_MODE_UPDATE, &file, err) &&
                   file_write_at(&file, 0, text->data, text->size, err) && file_truncate(&file, text->size, err);
    file_close(&file);
    return written;
}

static bool save(const struct session_plan *plan, const struct leftovers *list, struct error *err)
{
    struct buffer text = {0};
    leftovers_encode(list, &text);
    char *path = leftovers_path(plan);
    bool saved = leftovers_write(path, &text, err);
    buffer_free(&text);
    free(path);
    return saved;
}

struct visit {
    uv_loop_t *loop;
    struct process_info process;
    struct endpoint endpoint;
    struct link *link; /* NULL when it is over. */
    bool has_worked;
};

static void on_changed(void *context);

static void start_visit(struct visit *visit)
{
    struct session_request request = link_idle_request();
    visit->link = link_open(visit->loop, &visit->endpoint, &request, on_changed, visit, NULL);
    if (visit->link)
        link_stop(visit->link);
}

static void on_changed(void *context)
{
    struct visit *visit = context;
    if (visit->link->has_started)
        buffer_clear(&visit->link->input);
    if (visit->link->state != LINK_ENDED)
        return;
    bool must_be_repeated = visit->link->must_be_repeated;
    visit->has_worked = visit->link->has_started;
    link_close(visit->link);
    visit->link = NULL;
    if (must_be_repeated)
        start_visit(visit);
}

static void on_timeout(uv_timer_t *timer)
{
    uv_stop(timer->loop);
}

static void visit_all(uv_loop_t *loop, const struct leftovers *list, struct visit *visits, int64_t timeout)
{
    for (size_t i = 0; i < list->count; i++) {
        visits[i] = (struct visit){.loop = loop, .endpoint.place = -1};
        if (describe(&list->items[i], &visits[i].process) &&
            endpoint_find(&visits[i].process, &visits[i].endpoint, NULL))
            start_visit(&visits[i]);
    }
    uv_timer_t timer;
    uv_timer_init(loop, &timer);
    uv_timer_start(&timer, on_timeout, (uint64_t)(timeout / MILLISECOND), 0);
    uv_unref((uv_handle_t *)&timer);
    uv_run(loop, UV_RUN_DEFAULT);

    for (size_t i = 0; i < list->count; i++) {
        link_close(visits[i].link);
        endpoint_close(&visits[i].endpoint);
    }
    uv_close((uv_handle_t *)&timer, NULL);
    uv_run(loop, UV_RUN_DEFAULT);
}

/* The dead sessions end a moment after ours, and must do so before new ones start: their providers forget all
 * arguments then. Other tools' sessions cannot be told from them, so the wait is short. */
static void await_their_end(const struct visit *visits, size_t count)
{
    unsigned waited = 0;
    for (const struct visit *visit = visits; visit < visits + count; visit++)
        for (; visit->has_worked && waited < LONGEST_WAIT_MS && peek_count_sessions(visit->process.pid);
             waited += WAIT_STEP_MS)
            uv_sleep(WAIT_STEP_MS);
}

static bool clear(const struct session_plan *plan, struct leftovers *list, struct string_list *removed,
                  struct error *err)
{
    size_t count = list->count;
    if (count == 0)
        return true;
    uv_loop_t loop;
    struct visit *visits = calloc(count, sizeof *visits);
    int status = visits ? uv_loop_init(&loop) : UV_ENOMEM;
    if (status != 0) {
        free(visits);
        return error_from_uv(err, status, "freeing the sessions left in .NET processes");
    }
    visit_all(&loop, list, visits, plan->settings->snapshots.timeout);
    uv_loop_close(&loop);
    await_their_end(visits, count);

    bool ok = true;
    for (const struct visit *visit = visits; visit < visits + count; visit++)
        if (visit->has_worked && leftovers_remove(list, &visit->process) && removed)
            ok &= string_list_addf(removed, "the EventPipe session in %s (pid %" PRIu32 ")", visit->process.name,
                                   visit->process.pid);
    free(visits);
    return ok || error_no_memory(err);
}

bool leftovers_clean_up(const struct session_plan *plan, struct leftovers *remaining, struct string_list *removed,
                        struct error *err)
{
    return leftovers_load(plan, remaining, err) && clear(plan, remaining, removed, err) && save(plan, remaining, err);
}
