/* provider.h: the selftest's own ETW provider. Like an EventSource, it is known only by the manifest that it sends. */
#pragma once
#include "base/error.h"
#include "base/guid.h"

#define TEST_PROVIDER "FlightRec-Selftest"
#define TEST_EVENT_ID 1
#define TEST_EVENT_SIZE 2000

bool test_provider_register(struct error *err);
void test_provider_unregister(void);
const struct guid *test_provider_guid(void);
/* An event whose payload begins with the text. One that a session has no room for is counted there, not here. */
bool test_provider_write(const char *text, struct error *err);
/* Whether the last command came with one. */
bool test_provider_had_filter(void);
/* How often it has been asked for its state. */
long test_provider_state_requests(void);
