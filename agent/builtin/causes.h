/* causes.h: what each cause turns on. */
#pragma once
#include "event/needs.h"

/* Adds the providers and metrics of needs->causes. Call it last. */
bool causes_add_needs(struct needs *needs, struct error *err);
