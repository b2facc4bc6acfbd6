/* disk_requests.h: whose a block request is. Only its first event runs in the thread that asked for it: a kernel
 * worker may issue it, and it completes in an interrupt. A zeroed value is ready. Times are the kernel's. */
#pragma once
#include "base/id_map.h"

#define FLUSH_SECTOR UINT64_MAX /* A flush has no place on the disk. */

enum request_step { REQUEST_INSERT, REQUEST_ISSUE, REQUEST_REQUEUE, REQUEST_COMPLETE };
enum request_owner { OWNER_OTHER, OWNER_AGENT, OWNER_TARGET };

struct request_event {
    enum request_step step;
    uint64_t time, sector;
    uint32_t device, sectors;
    enum request_owner running; /* Whose thread the event ran in. */
    bool is_by_kernel;          /* In a kernel thread or an interrupt. */
    bool is_sync;               /* Unlike background write-back. */
};

struct disk_requests {
    struct id_map devices;
};

/* Takes every request event, in time order. */
enum request_owner disk_requests_attribute(struct disk_requests *disks, const struct request_event *event);
/* Forgets everything, as after a loss of events, and leaves the value usable. */
void disk_requests_clear(struct disk_requests *disks);
