#include "cli/output.h"
#include "base/log.h"
#include "base/unicode.h"
#include "cli/subcommand.h"
#include "os/platform.h"
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

int output_failure(const struct error *err)
{
    platform_report_unheard(err->message);
    fflush(stdout);
    log_error("%s", err->message);
    return err->cause == CAUSE_USAGE ? EXIT_USAGE : err->cause == CAUSE_NO_AGENT ? EXIT_NO_AGENT : EXIT_FAILED;
}

void output_line(const char *format, ...)
{
    struct buffer raw = {0}, printable = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&raw, format, arguments);
    va_end(arguments);
    utf8_append_printable(&printable, (const char *)raw.data, raw.size);
    puts(buffer_text(&printable));
    buffer_free(&raw);
    buffer_free(&printable);
}

void output_json(const json_t *document)
{
    /* Escaping all but ASCII keeps 8-bit control characters from steering a terminal, also one behind a pipe. */
    size_t layout = (output_is_terminal() ? JSON_INDENT(2) : JSON_COMPACT) | JSON_ENSURE_ASCII;
    json_dumpf(document, stdout, layout | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    putchar('\n');
}

bool output_is_terminal(void)
{
    return uv_guess_handle(1) == UV_TTY;
}

bool output_has_colour(void)
{
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return output_is_terminal() && !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0);
}
