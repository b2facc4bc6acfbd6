/* Installing the agent as a systemd service. */
#include "base/embedded.h"
#include "base/text.h"
#include "os/file.h"
#include "os/run_program.h"
#include "os/service.h"
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#define UNIT_FOLDER "/etc/systemd/system"
#define UNIT_MARK "# Written by `flightrec install`"
#define MAX_UNIT_SIZE ((size_t)1 << 20)
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./=:,+"

extern const struct embedded_file config_files[];

/* One word, which systemd reads back unchanged. It expands variables in a command's arguments only. */
static void append_word(struct buffer *out, const char *word, bool is_argument)
{
    if (*word && word[strspn(word, PLAIN_CHARACTERS)] == '\0') {
        buffer_append_text(out, word);
        return;
    }
    buffer_append_u8(out, '"');
    for (const unsigned char *at = (const unsigned char *)word; *at; at++) {
        if (*at < ' ' || *at == 0x7F)
            buffer_printf(out, "\\x%02x", *at);
        else if (*at == '"' || *at == '\\')
            buffer_printf(out, "\\%c", *at);
        else if (*at == '%' || (*at == '$' && is_argument))
            buffer_printf(out, "%c%c", *at, *at);
        else
            buffer_append_u8(out, *at);
    }
    buffer_append_u8(out, '"');
}

static void append_words(struct buffer *out, const struct string_list *words, bool is_command)
{
    for (size_t i = 0; i < words->count; i++) {
        buffer_append_text(out, i ? " " : "");
        append_word(out, words->items[i], is_command && i > 0);
    }
}

static bool skip_over(const char **at, const char *text)
{
    bool is_there = text_starts_with(*at, text);
    *at += is_there ? strlen(text) : 0;
    return is_there;
}

bool service_describe(const struct service_definition *definition, struct buffer *out, struct error *err)
{
    for (const char *at = embedded_find(config_files, "flightrec.service")->text; *at;) {
        if (skip_over(&at, "@COMMAND@"))
            append_words(out, definition->arguments, true);
        else if (skip_over(&at, "@PROGRAM@"))
            append_word(out, definition->arguments->items[0], false);
        else if (skip_over(&at, "@DIR@"))
            append_word(out, definition->writable->items[0], true);
        else if (skip_over(&at, "@FOLDERS@"))
            append_words(out, definition->writable, false);
        else
            buffer_append_u8(out, (uint8_t)*at++);
    }
    return !out->failed || error_no_memory(err);
}

/* `unit` may be NULL. */
static bool systemctl(const char *verb, const char *unit, struct error *err)
{
    char *const arguments[] = {"systemctl", (char *)verb, (char *)unit, NULL};
    struct program_end end;
    if (!run_program(&(struct program){.arguments = arguments}, &end, err))
        return error_advise(err, "without systemd, have your service manager start `flightrec run`");
    if (end.status != 0)
        return error_set(err, CAUSE_FAILED, "`systemctl %s` failed; see `journalctl -u %s`", verb,
                         unit ? unit : "init.scope");
    return true;
}

static bool systemd_is_running(void)
{
    return path_exists("/run/systemd/system");
}

static bool check_unit_is_ours(const char *path, struct error *err)
{
    struct buffer text = {0};
    bool is_ours = file_read_whole(path, MAX_UNIT_SIZE, &text, err) &&
                   (text_starts_with(buffer_text(&text), UNIT_MARK) ||
                    error_set(err, CAUSE_EXISTS, "%s was not written by flightrec; choose another --name", path));
    buffer_free(&text);
    return is_ours;
}

static bool write_unit(const struct service_definition *definition, const char *path, struct error *err)
{
    struct buffer text = {0};
    bool written = service_describe(definition, &text, err) && file_replace_whole(path, text.data, text.size, err) &&
                   (chmod(path, 0644) == 0 || error_from_errno(err, errno, "making %s readable", path));
    buffer_free(&text);
    if (!written && err && err->cause == CAUSE_DENIED)
        error_advise(err, "run it as root");
    return written;
}

static bool note(struct string_list *done, const char *verb, const char *object, struct error *err)
{
    return string_list_addf(done, "%s %s", verb, object) || error_no_memory(err);
}

static bool install_unit(const struct service_definition *definition, const char *path, struct string_list *done,
                         struct error *err)
{
    const char *unit = path_name(path);
    if ((path_exists(path) && !check_unit_is_ours(path, err)) || !systemctl("--version", NULL, err) ||
        !write_unit(definition, path, err) || !note(done, "wrote", path, err) || !systemctl("enable", unit, err) ||
        !note(done, "enabled", unit, err))
        return false;
    if (!systemd_is_running())
        return note(done, "systemd is not running, so the next boot starts", unit, err);
    return systemctl("daemon-reload", NULL, err) && systemctl("restart", unit, err) && note(done, "started", unit, err);
}

static bool uninstall_unit(const char *path, struct string_list *done, struct error *err)
{
    const char *unit = path_name(path);
    if (!path_exists(path))
        return error_set(err, CAUSE_MISSING, "%s is not installed: there is no %s", unit, path);
    if (!check_unit_is_ours(path, err))
        return false;
    if (systemd_is_running() && !(systemctl("stop", unit, err) && note(done, "stopped", unit, err)))
        return false;
    return systemctl("disable", unit, err) && path_remove(path, err) && note(done, "removed", path, err) &&
           (!systemd_is_running() || systemctl("daemon-reload", NULL, err));
}

static char *unit_path(const char *name)
{
    return text_format(UNIT_FOLDER "/%s.service", name);
}

bool service_install(const struct service_definition *definition, struct string_list *done, struct error *err)
{
    char *path = unit_path(definition->name);
    bool installed = path ? install_unit(definition, path, done, err) : error_no_memory(err);
    free(path);
    return installed;
}

bool service_uninstall(const char *name, struct string_list *done, struct error *err)
{
    char *path = unit_path(name);
    bool removed = path ? uninstall_unit(path, done, err) : error_no_memory(err);
    free(path);
    return removed;
}
