#include "builtin/causes.h"
#include "base/units.h"

bool causes_add_needs(struct needs *needs, struct error *err)
{
    return !(needs->causes & RECORD_BIT(RECORD_METRICS)) || (needs_add_metric(needs, "process.cpu", SECOND, err) &&
                                                             needs_add_metric(needs, "process.memory", SECOND, err));
}
