#include "os/container.h"
#include "base/json.h"
#include "base/text.h"
#include <stdio.h>
#include <string.h>
#include <uv.h>

#define BY_CONTAINER "container:"
#define BY_POD "pod:"
#define SHORT_ID_LENGTH 12

static void add_given_name(const char *variable, char *name, size_t capacity)
{
    if (!*name && uv_os_getenv(variable, name, &capacity) != 0)
        *name = '\0';
}

void container_add_given_names(struct container *container)
{
    add_given_name("FLIGHTREC_CONTAINER", container->name, sizeof container->name);
    add_given_name("FLIGHTREC_POD", container->pod, sizeof container->pod);
}

bool container_is_target(const char *target)
{
    return text_starts_with(target, BY_CONTAINER) || text_starts_with(target, BY_POD);
}

bool container_matches(const struct container *container, const char *target)
{
    if (text_starts_with(target, BY_POD)) {
        const char *glob = target + strlen(BY_POD);
        return *container->pod && glob_match(glob, strchr(glob, '/') ? container_text(container).text : container->pod);
    }
    if (!*container->id || !text_starts_with(target, BY_CONTAINER))
        return false;
    /* A glob is not tried on the id, which "db*" would now and then match. */
    const char *glob = target + strlen(BY_CONTAINER);
    return (*glob && glob_match(glob, container->name)) ||
           (strlen(glob) >= SHORT_ID_LENGTH && text_starts_with(container->id, glob));
}

bool container_is_known(const struct container *container)
{
    return *container->id || *container->name || *container->pod;
}

struct container_text container_text(const struct container *container)
{
    struct container_text out;
    bool has_both = *container->pod && (*container->name || *container->id);
    (void)snprintf(out.text, sizeof out.text, "%s%s%s%.*s", container->pod, has_both ? "/" : "", container->name,
                   *container->name ? 0 : SHORT_ID_LENGTH, container->id);
    return out;
}

static json_t *text_if_any(const char *text)
{
    return *text ? json_repaired_string(text) : NULL;
}

json_t *container_to_json(const struct container *container)
{
    if (!container_is_known(container))
        return NULL;
    return json_pack("{so* so* so*}", "id", text_if_any(container->id), "name", text_if_any(container->name), "pod",
                     text_if_any(container->pod));
}

struct container container_from_json(const json_t *object)
{
    struct container container = {0};
    text_put(container.id, sizeof container.id, json_text_of(object, "id"));
    text_put(container.name, sizeof container.name, json_text_of(object, "name"));
    text_put(container.pod, sizeof container.pod, json_text_of(object, "pod"));
    return container;
}
