#include "cli/planning.h"
#include "builtin/causes.h"
#include "cli/output.h"

int planning_run(struct invocation *invocation, int (*act)(struct invocation *, const struct session_plan *))
{
    struct needs needs = {0};
    struct error err;
    struct session_plan plan = session_plan_make(&invocation->settings, &needs, invocation_has_targets(invocation));
    int status = settings_add_needs(&invocation->settings, &needs, &err) && causes_add_needs(&needs, &err)
                     ? act(invocation, &plan)
                     : output_failure(&err);
    needs_free(&needs);
    return status;
}
