/* forecast.h: whether the next snapshot of each rule would be saved, worked out off the loop for `status`. */
#pragma once
#include "incident/collector.h"

struct forecast;

struct disk_verdict {
    int64_t time;              /* 0 before the first. */
    struct error refusal;      /* CAUSE_NONE when all would be saved. */
    struct error dump_refusal; /* Why one would be saved without its dump. */
    uint64_t free_bytes;
};

struct forecast *forecast_create(const struct collector_host *host); /* NULL when out of memory. */
/* Calls those who wait. Accepts NULL. The loop must run on to free it. */
void forecast_close(struct forecast *forecast);

/* Asks the disk, and calls `done`, which may be NULL, once it has answered or half a second has passed. */
void forecast_refresh(struct forecast *forecast, void (*done)(void *context), void *context);
const struct disk_verdict *forecast_verdict(const struct forecast *forecast); /* The latest. */
/* For how long the disk has not answered; negative when it is not being asked. */
int64_t forecast_silence(const struct forecast *forecast);
