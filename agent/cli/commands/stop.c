#include "base/timestamp.h"
#include "cli/output.h"
#include "cli/subcommand.h"
#include "control/client.h"
#include "os/clock.h"
#include "os/process.h"
#include <uv.h>

/* The agent closes its connections just before it exits. The wait is bounded, since from another pid namespace
 * that pid is someone else's. */
static void await_exit(uint32_t pid)
{
    struct process_info process;
    for (int64_t deadline = clock_now() + 5 * SECOND; clock_now() < deadline; uv_sleep(2))
        if (!process_describe(pid, &process) || process.has_ended)
            return;
}

static int run(struct invocation *invocation)
{
    struct error err = {0};
    struct control_client *client = NULL;
    if (!control_connect(invocation->settings.agent.dir, &client, &err))
        return output_failure(&err);
    json_t *reply =
        control_send(client, json_pack("{ss}", "command", "stop"), &err) ? control_receive(client, &err) : NULL;
    size_t size;
    while (reply && control_receive_line(client, TIME_NEVER, &size, &err))
        continue;
    if (reply)
        await_exit((uint32_t)json_count_of(reply, "pid"));
    control_disconnect(client);
    json_decref(reply);
    return err.cause == CAUSE_NO_AGENT ? EXIT_DONE : output_failure(&err);
}

const struct subcommand stop_command = {
    .name = "stop",
    .section = HELP_CONTROL,
    .summary = "End the agent after its pending snapshots, and return when it has ended",
    .details =
        "A pending snapshot gets the rest of its `after` if that ends within snapshots.timeout, and is otherwise "
        "saved at once. COMMAND is left running.",
    .example = "flightrec stop",
    .takes = TAKES_AGENT,
    .run = run,
};
