#include "base/buffer.h"
#include "base/json.h"
#include "cli/output.h"
#include "cli/selftest/selftest.h"
#include <stdarg.h>
#include <stdio.h>

void selftest_report(struct selftest *test, const char *check, enum verdict verdict, const char *format, ...)
{
    static const char *const words[] = {
        [VERDICT_PASS] = "pass", [VERDICT_FAIL] = "FAIL", [VERDICT_HANDLED] = "fail", [VERDICT_SKIP] = "skip"};
    struct buffer finding = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&finding, format, arguments);
    va_end(arguments);

    json_t *result =
        json_pack("{ss ss sb so}", "check", check, "result", words[verdict == VERDICT_FAIL ? VERDICT_HANDLED : verdict],
                  "handled", verdict == VERDICT_HANDLED, "finding", json_repaired_string(buffer_text(&finding)));
    test->failures += json_array_append_new(test->results, result) != 0 || verdict == VERDICT_FAIL;
    if (test->prints) {
        output_line("%s  %-18s %s", words[verdict], check, buffer_text(&finding));
        fflush(stdout);
    }
    buffer_free(&finding);
}
