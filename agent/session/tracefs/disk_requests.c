#include "session/tracefs/disk_requests.h"
#include "base/array.h"
#include "base/units.h"
#include <stdlib.h>

/* Bounds for requests whose later events never come. Real queues are far shorter. */
#define MAX_QUEUED 2048
#define MAX_ISSUED 65536
/* An fsync ends with a journal commit and a flush, which kernel threads make. Those that come this soon after
 * someone's request are counted as theirs; each prolongs the time, but only so often. */
#define WAKE_TIME ((uint64_t)(200 * MILLISECOND))
#define MAX_PROLONGATIONS 8
/* When the agent writes this much at once, as for a snapshot, write-back that waits behind it counts as its own too. */
#define BULK_SECTORS 512

struct claim {
    enum request_owner owner;
    bool is_indirect;
};

struct queued_request {
    uint64_t sector;
    struct claim claim;
};

struct device {
    struct queued_request *queue;
    size_t queued, queue_capacity;
    struct id_map issued; /* By sector, to one of `claims`. Other processes' requests are not kept. */
    enum request_owner last_owner;
    uint64_t wake_ends;
    uint64_t agent_sectors; /* Since its wake last ended. */
    uint32_t prolongations, agent_in_flight;
};

/* The map points into this table, so that a request needs no allocation. */
static struct claim claims[][2] = {
    [OWNER_AGENT] = {{OWNER_AGENT, false}, {OWNER_AGENT, true}},
    [OWNER_TARGET] = {{OWNER_TARGET, false}, {OWNER_TARGET, true}},
};

static bool is_agents_own(struct claim claim)
{
    return claim.owner == OWNER_AGENT && !claim.is_indirect;
}

static struct device *device_for(struct disk_requests *disks, uint32_t number)
{
    struct device *device = id_map_get(&disks->devices, number);
    if (!device && (device = calloc(1, sizeof *device)) && !id_map_put(&disks->devices, number, device)) {
        free(device);
        return NULL;
    }
    return device;
}

static struct claim claim_by_wake(const struct device *device, uint64_t time)
{
    if (device->agent_in_flight > 0)
        return (struct claim){OWNER_AGENT, true};
    return (struct claim){time < device->wake_ends ? device->last_owner : OWNER_OTHER, true};
}

static struct claim claim_new(struct device *device, const struct request_event *event)
{
    if (event->running == OWNER_OTHER && event->is_by_kernel) {
        struct claim claim = claim_by_wake(device, event->time);
        bool is_behind_bulk = claim.owner == OWNER_AGENT && device->agent_sectors >= BULK_SECTORS;
        return event->is_sync || is_behind_bulk ? claim : (struct claim){OWNER_OTHER, false};
    }
    /* The next commit may be this request's, and must not be hidden as the agent's. */
    if (event->running == OWNER_OTHER && device->last_owner == OWNER_AGENT)
        device->wake_ends = 0;
    return (struct claim){event->running, false};
}

/* Queued requests merge, so all that begin within this one's range leave the queue with it. The result is hidden as
 * the agent's only if every part was, or some part would be left with no completion. */
static bool take_queued(struct device *device, const struct request_event *event, struct claim *out)
{
    size_t before = device->queued;
    for (size_t i = device->queued; i-- > 0;) {
        struct queued_request *part = &device->queue[i];
        if (part->sector != event->sector && part->sector - event->sector >= event->sectors)
            continue;
        if (device->queued == before || out->owner == OWNER_AGENT || part->claim.owner == OWNER_TARGET)
            *out = part->claim;
        *part = device->queue[--device->queued];
    }
    return device->queued < before;
}

static bool take_issued(struct device *device, const struct request_event *event, struct claim *out)
{
    const struct claim *claim = id_map_remove(&device->issued, event->sector);
    if (claim) {
        *out = *claim;
        device->agent_in_flight -= is_agents_own(*claim);
    }
    return claim != NULL;
}

static void put_queued(struct device *device, const struct request_event *event, struct claim claim)
{
    if (device->queued == MAX_QUEUED)
        device->queued = 0;
    if (ARRAY_RESERVE(device->queue, device->queue_capacity, device->queued + 1))
        device->queue[device->queued++] = (struct queued_request){event->sector, claim};
}

static void put_issued(struct device *device, const struct request_event *event, struct claim claim)
{
    struct claim overlapped;
    take_issued(device, event, &overlapped);
    if (device->issued.count == MAX_ISSUED) {
        id_map_free(&device->issued, NULL);
        device->agent_in_flight = 0;
    }
    if (is_agents_own(claim))
        device->agent_sectors += event->sectors;
    if (id_map_put(&device->issued, event->sector, &claims[claim.owner][claim.is_indirect]))
        device->agent_in_flight += is_agents_own(claim);
}

static void leave_wake(struct device *device, const struct request_event *event, struct claim claim)
{
    if (!claim.is_indirect)
        device->prolongations = 0;
    else if (event->step != REQUEST_COMPLETE || device->prolongations++ >= MAX_PROLONGATIONS)
        return;
    device->last_owner = claim.owner;
    device->wake_ends = event->time + WAKE_TIME;
}

enum request_owner disk_requests_attribute(struct disk_requests *disks, const struct request_event *event)
{
    struct device *device = device_for(disks, event->device);
    struct claim claim = {OWNER_OTHER, false};
    if (!device)
        return event->running;
    if (claim_by_wake(device, event->time).owner != OWNER_AGENT)
        device->agent_sectors = 0;
    if (event->step == REQUEST_INSERT || event->step == REQUEST_ISSUE) {
        if (!take_queued(device, event, &claim))
            claim = claim_new(device, event);
    } else if (event->sectors == 0 && event->sector != FLUSH_SECTOR) {
        return claim_by_wake(device, event->time).owner; /* A write that needed a flush completes once more, empty. */
    } else if (!take_issued(device, event, &claim) && event->step == REQUEST_COMPLETE) {
        take_queued(device, event, &claim); /* It failed before it was issued. */
    }
    if (event->step == REQUEST_INSERT || event->step == REQUEST_REQUEUE)
        put_queued(device, event, claim);
    else if (event->step == REQUEST_ISSUE && claim.owner != OWNER_OTHER)
        put_issued(device, event, claim);
    if (claim.owner != OWNER_OTHER)
        leave_wake(device, event, claim);
    return claim.owner;
}

static void free_device(void *value)
{
    struct device *device = value;
    id_map_free(&device->issued, NULL);
    free(device->queue);
    free(device);
}

void disk_requests_clear(struct disk_requests *disks)
{
    id_map_free(&disks->devices, free_device);
}
