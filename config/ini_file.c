/* inih cuts long lines, joins indented ones, sees comments inside quotes and never reports an empty section, and the
 * switches for that differ between its builds. So its reader prepares each line and announces the sections, and values
 * are taken from the whole line. */
#include "config/ini_file.h"

#include "base/encoding.h"
#include "base/text.h"
#include "config/quoting.h"
#include "os/file.h"

#include <ini.h>

#define MAX_HEADER 48 /* Beyond this inih cuts a section's name. */
#define NO_BREAK_SPACE "\u00A0"

struct reading {
    const struct ini_listener *listener;
    char *rest, *line;
    unsigned number;
    bool awaits_entry, failed;
    struct error *err;
};

static bool enter_section(const struct reading *reading, const char *line, struct error *err)
{
    const char *closing = strchr(line, ']');
    if (!closing)
        return error_set(err, CAUSE_USAGE, "the section's name lacks its closing ]");
    if (closing[1] && !strchr(";#", closing[1]))
        return error_set(err, CAUSE_USAGE, "text follows the section's name; put each key on a line of its own");
    if (closing - line > MAX_HEADER)
        return error_set(err, CAUSE_USAGE, "the section's name is too long");
    char name[MAX_HEADER];
    text_put(name, (size_t)(closing - line), line + 1);
    return reading->listener->section(reading->listener->context, quoting_trim(name), reading->number, err);
}

static bool begin_line(const struct reading *reading, const char *line, struct error *err)
{
    if (strlen(line) > INI_FILE_MAX_LINE)
        return error_set(err, CAUSE_USAGE, "the line is longer than %s", size_text(INI_FILE_MAX_LINE).text);
    /* inih would take these for indentation, and the line for more of the key before it. */
    if (strpbrk(line, "\f\v"))
        return error_set(err, CAUSE_USAGE, "the line has a control character (a form feed or vertical tab); remove it");
    return line[0] != '[' || enter_section(reading, line, err);
}

/* The next line that is not blank or a comment, or NULL. */
static char *next_line(struct reading *reading)
{
    while (*reading->rest) {
        char *line = reading->rest;
        reading->rest += strcspn(line, "\n");
        if (*reading->rest)
            *reading->rest++ = '\0';
        reading->number++;
        line = quoting_cut_comment(line);
        if (*line)
            return line;
    }
    return NULL;
}

static char *feed_line(char *destination, int capacity, void *context)
{
    struct reading *reading = context;
    if (reading->awaits_entry)
        reading->failed = !error_set(reading->err, CAUSE_USAGE, "\"%.60s\" is not [SECTION] or KEY = VALUE; %s",
                                     reading->line, "a comment begins with ; or #");
    if (reading->failed || !(reading->line = next_line(reading)))
        return NULL;
    reading->failed = !begin_line(reading, reading->line, reading->err);
    if (reading->failed)
        return NULL;
    reading->awaits_entry = reading->line[0] != '[';
    text_put(destination, (size_t)capacity - 2, reading->line);
    return destination;
}

static int take_parsed(void *context, const char *section, const char *key, const char *cut_value)
{
    (void)section;
    (void)cut_value;
    struct reading *reading = context;
    char *separator = strpbrk(reading->line, "=:");
    if (!separator)
        return 1; /* It stays awaited, so feed_line names it. */
    reading->awaits_entry = false;
    reading->failed = !reading->listener->entry(reading->listener->context, key, quoting_trim(separator + 1),
                                                reading->number, reading->err);
    return !reading->failed;
}

/* Text pasted from a web page has them where spaces were meant. */
static void replace_no_break_spaces(char *text)
{
    char *kept = text;
    for (const char *at = text; *at;) {
        bool is_space = text_starts_with(at, NO_BREAK_SPACE);
        *kept++ = is_space ? (char)' ' : *at;
        at += is_space ? strlen(NO_BREAK_SPACE) : 1;
    }
    *kept = '\0';
}

static bool parse(const char *path, char *text, const struct ini_listener *listener, struct error *err)
{
    struct reading reading = {.listener = listener, .rest = text, .err = err};
    replace_no_break_spaces(text);
    int status = ini_parse_stream(feed_line, &reading, take_parsed, &reading);
    if (reading.failed)
        return error_wrap(err, "%s:%u", path, reading.number);
    return status == 0 || error_no_memory(err);
}

bool ini_file_read(const char *path, const struct ini_listener *listener, struct error *err)
{
    struct buffer bytes = {0}, decoded = {0};
    bool ok = file_read_whole(path, INI_FILE_MAX_SIZE, &bytes, err) &&
              (text_decode_file(bytes.data, bytes.size, &decoded, err) || error_wrap(err, "%s", path));
    if (ok) {
        buffer_append_u8(&decoded, 0);
        ok = decoded.failed ? error_no_memory(err) : parse(path, (char *)decoded.data, listener, err);
    }
    buffer_free(&bytes);
    buffer_free(&decoded);
    return ok;
}
