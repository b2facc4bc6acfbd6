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
    AUDIENCE_TRUSTED,
};

/* Full access for the audience and none for anyone else, inherited by what a folder holds. */
bool access_list_make(enum audience audience, struct access_list *out, struct error *err);
void access_list_free(struct access_list *list);

/* Fails with CAUSE_DENIED, naming the account, when anyone but the trusted owns the path or can change it. */
bool path_check_protected(const char *path, struct error *err);
/* The same, and also when anyone else can read it. */
bool path_check_unshared(const char *path, struct error *err);

/* This process's token with no privileges and no administrator's rights. The caller closes it. */
bool token_make_restricted(HANDLE *out, struct error *err);
/* Lowers this process to an integrity level. At the untrusted one it can write to no file, key or process. */
bool token_lower_integrity(DWORD level, struct error *err);
