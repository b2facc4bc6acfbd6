/* front.h: the process that the user or a supervisor started, in its part as COMMAND's stand-in. It hands the signals
 * that it gets to the keeper, and ends with COMMAND's status. If the keeper is killed it becomes COMMAND's parent.
 * Usually it is the agent as well. There is one in a process, used from the main thread. */
#pragma once
#include "os/linux/notify.h"
#include <stdbool.h>

/* Whether COMMAND would be ended when this process ends. The agent, which may stop or crash, must then be another. */
bool front_holds_command_up(void);

/* Takes over the channel to the keeper. */
void front_begin(int channel, pid_t keeper, pid_t command);
/* In a child that goes on as the agent: it is no front, and is deaf to the signals that are meant for COMMAND. */
void front_leave(void);
/* The whole life of a front that is not the agent. It ends after both COMMAND and the agent. */
_Noreturn void front_serve(pid_t agent, const struct notify_relay *relay);

/* Reaps orphans, and never waits. True once COMMAND has ended, with its wait status. Where the keeper was killed and
 * this process is no front, that is unknown and given as a failure. */
bool front_check(int *status);
/* Before the front exits: whoever sees that must have COMMAND's last output. A stalled reader is left to the keeper. */
void front_await_output(void);
/* Returns COMMAND's wait status; at once, and 0, in a process that is no front. */
int front_wait(void);
