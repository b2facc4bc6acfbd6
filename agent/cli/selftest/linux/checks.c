/* On Linux the user session is filled as `emit` would, and the kernel's by a thread that keeps changing its name. */
#include "base/buffer.h"
#include "cli/selftest/selftest.h"
#include "control/client.h"
#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>

#define FILLER_SIZE 1000
#define RENAME_RECORD_SIZE 44

static struct control_client *client;

static bool begin_emitting(const char *agent_dir, struct error *err)
{
    return control_connect(agent_dir, &client, err) && control_send(client, json_pack("{ss}", "command", "emit"), err);
}

static bool emit(const char *text, struct error *err)
{
    struct buffer line = {0};
    buffer_printf(&line,
                  "{\"provider\":\"selftest\",\"event\":\"Tick\",\"fields\":{\"Text\":\"%s\",\"Filler\":\"%*s\"}}\n",
                  text, FILLER_SIZE, "");
    bool sent = line.failed ? error_no_memory(err) : control_send_bytes(client, line.data, line.size, err);
    buffer_free(&line);
    return sent;
}

static void end_emitting(void)
{
    control_disconnect(client);
    client = NULL;
}

static bool rename_thread(const char *text, struct error *err)
{
    return prctl(PR_SET_NAME, text, 0, 0, 0) == 0 || error_from_errno(err, errno, "renaming a thread");
}

static const struct selftest_source user_source = {
    .session = SESSION_USER,
    .event = "selftest/Tick",
    .field = "Text",
    .event_size = FILLER_SIZE,
    .open = begin_emitting,
    .close = end_emitting,
    .write = emit,
};

static const struct selftest_source kernel_source = {
    .session = SESSION_KERNEL,
    .event = "kernel/task:task_rename",
    .field = "newcomm",
    .event_size = RENAME_RECORD_SIZE,
    .names_process = true,
    .write = rename_thread,
};

static void *check_kernel(void *test)
{
    selftest_whole_path(test, &kernel_source);
    return NULL;
}

void selftest_run_checks(struct selftest *test)
{
    selftest_whole_path(test, &user_source);
    /* On a thread of its own, since the first thread's name is the process's. */
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, check_kernel, test);
    if (failure)
        selftest_report(test, "kernel start", VERDICT_FAIL, "starting a thread: %s", strerror(failure));
    else
        pthread_join(thread, NULL);
}
