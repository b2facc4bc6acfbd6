#include "snapshot/firing.h"
#include "base/text.h"
#include <stdlib.h>

bool firing_copy(const struct firing *firing, struct firing *out)
{
    *out = *firing;
    out->rule = text_copy(firing->rule);
    out->reason = text_copy(firing->reason);
    out->evidence = json_deep_copy(firing->evidence);
    return rule_options_copy(&firing->options, &out->options) && (out->rule || !firing->rule) &&
           (out->reason || !firing->reason) && (out->evidence || !firing->evidence);
}

void firing_free(struct firing *firing)
{
    free(firing->rule);
    free(firing->reason);
    json_decref(firing->evidence);
    rule_options_free(&firing->options);
    *firing = (struct firing){0};
}

bool rule_options_copy(const struct rule_options *options, struct rule_options *out)
{
    *out = *options;
    out->attach = out->hooks = (struct string_list){0};
    return string_list_merge(&out->attach, &options->attach) && string_list_merge(&out->hooks, &options->hooks);
}

void rule_options_free(struct rule_options *options)
{
    string_list_free(&options->attach);
    string_list_free(&options->hooks);
}
