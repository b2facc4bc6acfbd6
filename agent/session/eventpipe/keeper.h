/* keeper.h: the small process that is COMMAND's parent. It adopts COMMAND's orphans, passes signals and standard error
 * on, and owns the diagnostic port at which each .NET descendant reports as it starts. It outlives the agent, and ends
 * with the last descendant. It has a channel to the agent and one to the front (front.h), which may be the same
 * process. */
#pragma once
#include "session/command.h"
#include "session/linux/stderr_relay.h"

#define KEEPER_SUBCOMMAND "keeper"
#define KEEPER_SUSPENDS "suspend"
#define KEEPER_NO_RELAY "none" /* Else its descriptors, with commas between. */

enum keeper_message_kind {
    /* From the keeper. The first two come first, and once. */
    KEEPER_HELD,          /* value: COMMAND's pid, or a negative errno. */
    KEEPER_EXECUTED,      /* value: 0, or the errno of exec. */
    KEEPER_EXITED,        /* value: COMMAND's wait status. Also to the front, if it was executed. */
    KEEPER_RUNTIME_WAITS, /* value: a pid. */
    /* From the agent. */
    KEEPER_RELEASE, /* text: FLIGHTREC_DIR. value: whether standard error is to be relayed. */
    KEEPER_PLEDGE,  /* time: when to release it unasked. */
    KEEPER_CANCEL,
    KEEPER_RESUME, /* value: a pid. */
    /* From the front, and on to the agent. */
    KEEPER_SIGNAL, /* value: a signal for COMMAND. time: when it came. */
};

struct keeper_message {
    int32_t kind, value;
    int64_t time;    /* By the monotonic clock. */
    char text[4096]; /* Sent up to its end. */
};

/* One packet on a socket pair. Sending never waits, and may be done in a signal handler. */
bool keeper_send_message(int channel, const struct keeper_message *message);
bool keeper_send(int channel, enum keeper_message_kind kind, int32_t value);
/* For news that may be lost: it leaves the room that COMMAND's exit needs. */
bool keeper_offer(int channel, enum keeper_message_kind kind, int32_t value);
/* Waits for a message. False when the other side has gone. */
bool keeper_receive(int channel, struct keeper_message *out);

struct process_exit keeper_exit_of(int wait_status);

/* Closes the descriptors that this program was started with, and points the standard streams up to `last_stream` at
 * /dev/null. Held open, a pipe that COMMAND closes would never show its other side an end. */
void keeper_drop_inherited(int last_stream);

struct keeper_orders {
    int agent, front; /* The channels. */
    bool suspends;    /* Runtimes wait at the port. */
    struct relay_descriptors errors;
    char *const *argv;
};

/* Sets FD_CLOEXEC, or 0, on each of their descriptors. */
void keeper_mark_descriptors(const struct keeper_orders *orders, int flags);
/* The keeper's whole life. Returns its exit status. */
int keeper_run(const struct keeper_orders *orders);

/* In the agent: `waits` is told of each runtime that is starting. With user.suspend that goes on only at
 * command_resume_runtime, or after a few seconds. With a NULL `waits`, runtimes go on at once. */
void command_watch_runtimes(struct command *command, void (*waits)(void *context, uint32_t pid), void *context);
void command_resume_runtime(struct command *command, uint32_t pid);
