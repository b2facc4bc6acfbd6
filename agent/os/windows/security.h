/* security.h: who may touch what the agent makes. The trusted are the system, administrators and this process's user.
 */
#pragma once
#include "os/windows/win32.h"

struct access_list {
    PSECURITY_DESCRIPTOR descriptor;
    ACL *entries; /* Within the descriptor. */
};

enum audience {
    AUDIENCE_ADMINISTRATORS, /* And the system. The user stands in for them when the agent is not elevated. */
    AUDIENCE_WORKER,         /* The trusted, and the null SID that a worker is limited to. */
};

/* Full access for the audience and none for anyone else, inherited by what a folder holds. */
bool access_list_make(enum audience audience, struct access_list *out, struct error *err);
void access_list_free(struct access_list *list);

/* Fails with CAUSE_DENIED, naming the account, when anyone but the trusted owns the path or can change it. */
bool path_check_protected(const char *path, struct error *err);
/* The same, and also when anyone else can read it. */
bool path_check_unshared(const char *path, struct error *err);

/* A worker's tokens. Neither has privileges or an administrator's rights. */
struct confinement {
    HANDLE lasting;  /* The process's. It is limited to the null SID, to which no file or network device is open. */
    HANDLE starting; /* Its first thread's, with which it can load Windows' libraries. */
};
/* One that needs the network gets a lasting token without that limit, and no other. Free it after a failure too. */
bool confinement_make(bool needs_network, struct confinement *out, struct error *err);
void confinement_free(struct confinement *confinement);
/* In the worker: goes down to an integrity level, and gives up the starting token for good. */
bool confinement_enter(DWORD level, struct error *err);
