/* A dead agent's journal, read and turned back into firings as a recovery does. */
#include "incident/journal.h"
#include "snapshot/manifest.h"
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = {0};
    json_t *entries = journal_parse((const char *)data, size, &err);
    if (!entries && !err.cause)
        abort();
    struct draft draft = {.coverage[SESSION_USER] = {.present = true, .wrapped = true, .first = SECOND}};
    for (size_t i = 0; i < json_array_size(entries); i++)
        journal_restore_firings(json_array_get(entries, i), &draft);
    if (draft.firing_count)
        draft_review(&draft);
    for (size_t i = 0; i < draft.firing_count; i++) {
        json_t *listed = manifest_firing(&draft.firings[i]);
        if (!listed)
            abort();
        json_decref(listed);
    }
    draft_free(&draft);
    json_decref(entries);
    return 0;
}
