/* delivery.h: one snapshot on its way to one webhook or store, an attempt at a time. Use from the loop's thread. */
#pragma once
#include "config/settings.h"
#include "network/network.h"

enum delivery_outcome {
    DELIVERY_DONE,
    DELIVERY_FAILED,     /* The server or the credentials: the hook's next delivery would fail too. */
    DELIVERY_NOT_PACKED, /* This snapshot only. */
    DELIVERY_GIVEN_UP,   /* It can never succeed. */
};

struct delivery;

struct delivery_host {
    uv_loop_t *loop;
    const struct settings *settings;
    struct network *network;
    /* An attempt has ended. After DONE and GIVEN_UP it is out of the outbox. `retry_after` is the server's wish. */
    void (*attempted)(void *context, enum delivery_outcome outcome, const struct error *failure, int64_t retry_after);
    void *context;
};

/* `hook` has a url or an upload. `upload_hook`, which may be
 * NULL, is the one whose place a webhook names. NULL when out of memory. */
struct delivery *delivery_create(const struct delivery_host *host, const struct hook_settings *hook,
                                 const struct hook_settings *upload_hook, const char *snapshot_id, size_t firing);
void delivery_attempt(struct delivery *delivery);
/* Breaks off an attempt that is under way. The outbox stays as it is. */
void delivery_close(struct delivery *delivery);
