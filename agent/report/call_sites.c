#include "report/call_sites.h"
#include "analysis/documents.h"

#define MAX_SITES 20000
#define LISTED_SITES 10

struct site {
    uint64_t count;
    size_t type;
    uint32_t pid;
    int32_t stack;
};

struct call_sites call_sites_begin(struct stack_pool *stacks)
{
    return (struct call_sites){stacks, ITEM_SET_OF(struct site, MAX_SITES)};
}

void call_sites_add(struct call_sites *sites, const struct event *event, const struct event_type *type,
                    struct symbol_stack stack)
{
    const struct symbol *method = symbol_stack_culprit(stack);
    if (!method)
        return;
    uint64_t key = key_with_text(key_with_number(type->index, event->pid), method->name);
    struct site *site = item_set_find(&sites->sites, key);
    if (!site && (site = item_set_add(&sites->sites, key)))
        *site = (struct site){0, type->index, event->pid, stack_pool_add(sites->stacks, stack, false)};
    if (site)
        site->count++;
}

static uint64_t weigh_site(const void *site)
{
    return ((const struct site *)site)->count;
}

bool call_sites_describe(const struct call_sites *sites, json_t *data)
{
    json_t *list = json_array();
    void *top[LISTED_SITES];
    for (size_t i = 0, count = item_set_top(&sites->sites, weigh_site, top, LISTED_SITES); i < count; i++) {
        const struct site *site = top[i];
        json_array_append_new(list, json_pack("[IIoi]", (json_int_t)site->count, (json_int_t)site->type,
                                              json_from_id(site->pid), site->stack));
    }
    return json_object_set_new(data, "call_sites", list) == 0;
}

void call_sites_free(struct call_sites *sites)
{
    item_set_free(&sites->sites);
}
