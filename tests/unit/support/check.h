/* check.h: cmocka, and what most unit tests need beside it. */
#pragma once
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"
#include <string.h>

/* Fails with the error's message unless the call succeeds. */
#define assert_ok(call, err)                                                                                           \
    do {                                                                                                               \
        if (!(call))                                                                                                   \
            fail_msg("%s: %s", #call, (err).message);                                                                  \
    } while (0)

#define assert_contains(text, part)                                                                                    \
    do {                                                                                                               \
        if (!strstr((text), (part)))                                                                                   \
            fail_msg("\"%s\" lacks \"%s\"", (text), (part));                                                           \
    } while (0)

/* Skips the test by name with the reason, or fails it when FLIGHTREC_NO_SKIPS is set. */
#define skip_because(reason) check_skip(__func__, (reason))
void check_skip(const char *test, const char *reason);

/* A new path within the public traces (FLIGHTREC_TEST_DATA). Skips the test when it is not there. */
#define test_data_path(name) check_data_path(__func__, (name))
char *check_data_path(const char *test, const char *name);

/* A cmocka setup and teardown pair: *state is the path of a new, empty folder. */
int scratch_folder_create(void **state);
int scratch_folder_remove(void **state);

/* The next number of a seeded sequence. */
uint64_t seeded_next(uint64_t *seed);
