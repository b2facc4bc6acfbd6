#include "format/nettrace/processes.h"
#include "base/cursor.h"
#include "base/text.h"
#include "event/value.h"
#include <stdlib.h>

#define MAX_PROCESSES 65536
#define MAX_NAME_SIZE 1024

/* The next word of a command line, without its quotes; empty at the end. */
static struct cursor take_word(struct cursor *line)
{
    while (cursor_left(line) && *line->at == ' ')
        line->at++;
    bool is_quoted = cursor_left(line) && *line->at == '"';
    line->at += is_quoted;
    const uint8_t *stop = memchr(line->at, is_quoted ? '"' : ' ', cursor_left(line));
    struct cursor word = {line->at, stop ? stop : line->end, false};
    line->at = stop ? stop + 1 : line->end;
    return word;
}

static bool word_matches(const char *pattern, struct cursor word)
{
    return glob_match_part(pattern, (const char *)word.at, cursor_left(&word));
}

/* The first assembly on a command line, else its program; without folder and extension. */
static char *name_from_command_line(struct cursor line)
{
    struct cursor program = take_word(&line), word = program;
    while (cursor_left(&word) && !word_matches("*.dll", word))
        word = take_word(&line);
    struct cursor path = cursor_left(&word) ? word : program;
    if (word_matches("*.dll", path) || word_matches("*.exe", path))
        path.end -= strlen(".dll");
    const uint8_t *name = path.end;
    while (name > path.at && name[-1] != '/' && name[-1] != '\\')
        name--;
    return text_copy_part((const char *)name, (size_t)(path.end - name));
}

/* *out is NULL past the limit. */
static bool find_or_add(struct nettrace_processes *processes, uint32_t pid, struct nettrace_process **out)
{
    if ((*out = nettrace_process_of(processes, pid)) || processes->by_pid.count == MAX_PROCESSES)
        return true;
    if (!(*out = calloc(1, sizeof **out)) || !id_map_put(&processes->by_pid, pid, *out)) {
        free(*out);
        return false;
    }
    (*out)->pid = pid;
    return true;
}

/* Takes the name, which is NULL when it could not be made. */
static bool rename_process(struct nettrace_process *process, char *name)
{
    free(process->name);
    process->name = name;
    return name != NULL;
}

/* The runtime's command line has the assembly's name, where the system knows only `dotnet`. */
static bool learn_name(struct nettrace_process *process, const struct event *event)
{
    struct buffer scratch = {0};
    struct value text;
    bool ok = true, is_runtimes = event_field(event, "CommandLine", &scratch, &text);
    if ((is_runtimes || event_field(event, "Name", &scratch, &text)) && text.kind == VALUE_TEXT && text.text.size &&
        (is_runtimes || text.text.size <= MAX_NAME_SIZE)) {
        ok = rename_process(process, is_runtimes ? name_from_command_line(cursor_over(text.text.data, text.text.size))
                                                 : text_copy_part(text.text.data, text.text.size));
        process->is_named_by_runtime = is_runtimes;
    }
    buffer_free(&scratch);
    return ok;
}

bool nettrace_processes_learn(struct nettrace_processes *processes, const struct event *event)
{
    struct nettrace_process *process;
    return find_or_add(processes, event->pid, &process) &&
           (!process || process->is_named_by_runtime || learn_name(process, event));
}

bool nettrace_processes_name(struct nettrace_processes *processes, uint32_t pid, const char *name)
{
    struct nettrace_process *process;
    return find_or_add(processes, pid, &process) && (!process || rename_process(process, text_copy(name)));
}

static void free_process(void *value)
{
    struct nettrace_process *process = value;
    free(process->name);
    free(process);
}

void nettrace_processes_free(struct nettrace_processes *processes)
{
    id_map_free(&processes->by_pid, free_process);
    *processes = (struct nettrace_processes){0};
}
