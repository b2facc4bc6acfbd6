#include "recorder/file_search.h"
#include "base/text.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/file.h"
#include "source/path_glob.h"
#include <stdatomic.h>
#include <stdlib.h>
#include <uv.h>

#define MOST_STUCK 32
#define LOOK_MILLISECONDS 1

struct search {
    uv_thread_t thread;
    char *glob;
    size_t most;
    struct string_list paths;
    struct error error;
    atomic_bool is_done;
};

/* These outlive any snapshot, and may outlive the agent's loop. */
static struct search *stuck[MOST_STUCK];
static size_t stuck_count;

/* A share may answer for a name from its cache, but not for an opening. Whoever reads the file reports a refusal. */
static void try_opening(const char *path)
{
    struct file_info info;
    struct file file = {0};
    if (path_describe(path, &info, NULL) && info.is_regular)
        file_open(path, FILE_MODE_PEEK, &file, NULL);
    file_close(&file);
}

static void run_search(void *context)
{
    struct search *search = context;
    struct string_list matches = {0};
    path_glob_expand(search->glob, &matches, &search->error);
    for (size_t i = 0; i < matches.count && search->paths.count < search->most; i++) {
        char *path = path_resolve(matches.items[i], NULL);
        if (path) {
            try_opening(path);
            if (!string_list_add_once(&search->paths, path))
                error_no_memory(&search->error);
        }
        free(path);
    }
    string_list_free(&matches);
    search->is_done = true;
}

static void free_search(struct search *search)
{
    string_list_free(&search->paths);
    free(search->glob);
    free(search);
}

static void forget_those_that_ended(void)
{
    for (size_t i = stuck_count; i-- > 0;) {
        if (stuck[i]->is_done) {
            uv_thread_join(&stuck[i]->thread);
            free_search(stuck[i]);
            stuck[i] = stuck[--stuck_count];
        }
    }
}

static struct search *start_search(const char *glob, size_t most, struct error *err)
{
    struct search *search = calloc(1, sizeof *search);
    if (!search) {
        error_no_memory(err);
        return NULL;
    }
    search->most = most;
    int status = (search->glob = text_copy(glob)) ? uv_thread_create(&search->thread, run_search, search) : UV_ENOMEM;
    if (status == 0)
        return search;
    free_search(search);
    error_from_uv(err, status, "starting a thread");
    return NULL;
}

bool file_search(const char *glob, size_t most, int64_t timeout, struct string_list *paths, struct error *err)
{
    forget_those_that_ended();
    if (stuck_count == MOST_STUCK)
        return error_set(err, CAUSE_TIMEOUT, "%d earlier searches still wait for a disk", MOST_STUCK);
    struct search *search = start_search(glob, most, err);
    if (!search)
        return false;
    for (int64_t deadline = clock_now() + timeout; !search->is_done && clock_now() < deadline;)
        uv_sleep(LOOK_MILLISECONDS);
    if (!search->is_done) {
        stuck[stuck_count++] = search;
        return error_set(err, CAUSE_TIMEOUT, "their disk did not answer within %s", duration_text(timeout).text);
    }
    uv_thread_join(&search->thread);
    bool ok = (string_list_merge(paths, &search->paths) || error_no_memory(err)) &&
              (!search->error.cause || error_set(err, search->error.cause, "%s", search->error.message));
    free_search(search);
    return ok;
}
