/* trial_agent.h: this program again, as an agent with small rings whose one target is the selftest. Calls block. */
#pragma once
#include "cli/selftest/selftest.h"
#include <uv.h>

/* A zeroed one may be closed. It must not move once started. */
struct trial_agent {
    char *dir, *log_path;
    uv_loop_t loop;
    uv_process_t process;
    bool has_loop, is_running;
    int64_t exit_status;
};

/* Returns once it records. `rule` is Lua. */
bool trial_agent_start(struct trial_agent *agent, const char *folder, const char *name, const char *rule,
                       struct error *err);
/* Its `status`, which the caller owns. */
json_t *trial_agent_status(struct trial_agent *agent, struct error *err);
/* Waits for its first snapshot, and returns the folder as a new string. */
char *trial_agent_await_snapshot(struct trial_agent *agent, struct error *err);
/* Fails unless it ends cleanly. */
bool trial_agent_stop(struct trial_agent *agent, struct error *err);
void trial_agent_close(struct trial_agent *agent);
