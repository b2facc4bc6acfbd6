/* secrets.h: finds secrets in text, by the name before them and by their own form, and writes stars over them.
 * The text keeps its length, so a binary log around it stays valid. The time taken is linear in the length. */
#pragma once
#include "base/id_map.h"
#include "redact/secret_names.h"

#define SECRET_MASK '*'

enum secret_kind {
    SECRET_NAMED,
    SECRET_BY_FORM,
    SECRET_IN_URL,
    SECRET_QUERY_VALUE,
    SECRET_HEADER,
    SECRET_OF_HOOK,
    SECRET_WRITTEN,
    SECRET_REPEATED,
    SECRET_KIND_COUNT
};

/* A zeroed one is ready. */
struct secrets {
    /* While this is set, what is removed is also remembered, to be found afterwards where nothing marks it. */
    bool is_learning;
    bool is_in_script; /* Only quoted text is a value. */
    bool failed;       /* Out of memory. */
    uint64_t removed[SECRET_KIND_COUNT];
    struct id_map known; /* From a secret's first bytes to a list of those that begin so. */
    uint8_t known_starts[8192];
};

void secrets_remove(struct secrets *secrets, struct span text);
/* The same, but not those that are known only from elsewhere. */
void secrets_remove_marked(struct secrets *secrets, struct span text);
/* For text that is a secret as a whole. */
void secrets_mask(struct secrets *secrets, struct span secret, enum secret_kind kind);
/* For the value of a name with this secrecy. False when it stays, to be looked through as other text is. */
bool secrets_mask_value(struct secrets *secrets, struct span value, enum secrecy secrecy);
void secrets_free(struct secrets *secrets);
