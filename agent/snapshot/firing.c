#include "snapshot/firing.h"
#include "base/text.h"
#include <stdlib.h>

bool firing_copy(const struct firing *firing, struct firing *out)
{
    *out = *firing;
    out->rule = text_copy(firing->rule);
    out->reason = text_copy(firing->reason);
    out->evidence = json_deep_copy(firing->evidence);
    out->options.attach = out->options.hooks = (struct string_list){0};
    return (out->rule || !firing->rule) && (out->reason || !firing->reason) && (out->evidence || !firing->evidence) &&
           string_list_merge(&out->options.attach, &firing->options.attach) &&
           string_list_merge(&out->options.hooks, &firing->options.hooks);
}

void firing_free(struct firing *firing)
{
    free(firing->rule);
    free(firing->reason);
    json_decref(firing->evidence);
    string_list_free(&firing->options.attach);
    string_list_free(&firing->options.hooks);
    *firing = (struct firing){0};
}
