/* unfreed.h: the blocks that a Windows heap trace shows to be allocated and not freed, added up by stack. */
#pragma once
#include "analysis/model.h"

/* Zeroed, it is empty. */
struct unfreed {
    struct id_map sites, blocks;
};

/* Takes the event that the model's input gave last, and ignores all but the heap's. */
void unfreed_take(struct unfreed *self, struct model *model, const struct event *event, const struct event_type *type);
/* Gives the model an `unfreed` record for each stack that has blocks left, and empties itself. */
void unfreed_finish(struct unfreed *self, struct model *model);
