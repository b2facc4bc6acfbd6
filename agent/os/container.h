/* container.h: the container that a process runs in, and the targets that choose by it. Only Linux has any. */
#pragma once
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define CONTAINER_ID_LENGTH 64

/* Each is "" when unknown. */
struct container {
    char id[CONTAINER_ID_LENGTH + 1];
    char name[128], pod[256];
};

struct container_text {
    char text[sizeof(struct container)];
};

/* From the process's control groups. "" outside a container, and for the agent's own where a namespace hides it. */
void container_identify(uint32_t pid, char id[CONTAINER_ID_LENGTH + 1]);
/* Adds the names that the kubelet, Docker or Podman keep on disk for its id. It blocks. */
void container_look_up(struct container *container);
/* Adds the names that the agent was given in FLIGHTREC_CONTAINER and FLIGHTREC_POD, where there are none. */
void container_add_given_names(struct container *container);
/* Whether the agent has pids of its own, and so cannot match the kernel's events to processes. */
bool container_confines_agent(void);

/* Whether a target is "container:GLOB" or "pod:GLOB", and not a glob for a process's name. */
bool container_is_target(const char *target);
bool container_matches(const struct container *container, const char *target);

bool container_is_known(const struct container *container);
struct container_text container_text(const struct container *container); /* "POD/NAME", "NAME" or the short id. */
json_t *container_to_json(const struct container *container);            /* NULL when nothing is known. */
struct container container_from_json(const json_t *object);
