/* keeper.h: the small process between the agent and COMMAND. It is COMMAND's parent, adopts its orphans, and owns
 * the diagnostic port at which each .NET descendant waits before it starts. It outlives the agent, so that no
 * application ever waits for a dead one, and ends with the last descendant. */
#pragma once
#include "session/command.h"

#define KEEPER_SUBCOMMAND "keeper"

enum keeper_message_kind {
    /* To the agent. */
    KEEPER_HELD,          /* value: COMMAND's pid, or a negative errno. */
    KEEPER_EXECUTED,      /* value: 0, or the errno of exec. */
    KEEPER_EXITED,        /* value: COMMAND's wait status. */
    KEEPER_RUNTIME_WAITS, /* value: a pid. */
    /* To the keeper. */
    KEEPER_RELEASE,
    KEEPER_SIGNAL, /* value: a signal for COMMAND. */
    KEEPER_RESUME, /* value: a pid. */
};

struct keeper_message {
    int32_t kind, value;
};

/* One packet on the socket pair between the two. Sending never waits. */
bool keeper_send(int channel, enum keeper_message_kind kind, int32_t value);
/* Waits for a message. False when the other side has gone. */
bool keeper_receive(int channel, struct keeper_message *out);

/* The keeper's whole life. Returns its exit status. */
int keeper_run(int channel, char *const *argv);

/* In the agent: `waits` is told of each runtime that is about to start, which goes on at command_resume_runtime,
 * or by itself after a few seconds. With a NULL `waits`, runtimes go on at once. */
void command_watch_runtimes(struct command *command, void (*waits)(void *context, uint32_t pid), void *context);
void command_resume_runtime(struct command *command, uint32_t pid);
