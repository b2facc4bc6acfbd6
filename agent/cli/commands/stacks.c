#include "analysis/frames.h"
#include "analysis/thread_stacks.h"
#include "base/array.h"
#include "cli/output.h"
#include "cli/reading.h"
#include <stdio.h>

#define MAX_NAMED_THREADS 4

static void append_threads(struct buffer *line, const json_t *threads)
{
    size_t index, count = json_array_size(threads);
    const json_t *thread;
    buffer_printf(line, count == 1 ? "Thread" : "%zu threads:", count);
    json_array_foreach (threads, index, thread) {
        if (index == MAX_NAMED_THREADS) {
            buffer_append_text(line, ", ...");
            break;
        }
        buffer_printf(line, "%s %lld", index ? "," : "", json_count_of(thread, "tid"));
        if (*json_text_of(thread, "name"))
            buffer_printf(line, " (%s)", json_text_of(thread, "name"));
    }
}

static void append_doing(struct buffer *line, const json_t *group)
{
    const char *state = json_text_of(group, "state"), *progress = json_text_of(group, "progress");
    const char *place = json_text_of(group, json_object_get(group, "syscall") ? "syscall" : "wchan");
    buffer_append_text(line, strcmp(state, "disk") == 0 ? "blocked, and cannot be interrupted," : state);
    if (json_object_get(group, "signal"))
        buffer_printf(line, " with signal %lld", json_count_of(group, "signal"));
    if (*place)
        buffer_printf(line, " in %s", place);
    if (json_object_get(group, "file"))
        buffer_printf(line, " on %s", json_text_of(group, "file"));
    if (json_object_get(group, "owner"))
        buffer_printf(line, ", for a lock that thread %lld holds", json_count_of(group, "owner"));
    if (strcmp(progress, "busy") == 0)
        buffer_printf(line, "; then used %lld%% of a core", json_count_of(group, "cpu"));
    else if (*progress)
        buffer_append_text(line, strcmp(progress, "still") == 0 ? "; then did not move" : "; then moved");
}

/* How many frames from this one on lie in one stripped library of the runtime, and so tell a reader nothing. */
static size_t count_nameless(const json_t *stack, size_t first, char *module, size_t capacity)
{
    const char *name = json_string_value(json_array_get(stack, first)), *offset = strstr(name, "+0x");
    snprintf(module, capacity, "%.*s", offset ? (int)(offset - name) : 0, name);
    size_t end = first;
    while (frame_is_system_module(module) && end < json_array_size(stack) &&
           strncmp(json_string_value(json_array_get(stack, end)), name, strlen(module) + 1) == 0)
        end++;
    return end - first;
}

static void print_frames(const json_t *stack)
{
    for (size_t depth = 0, count; depth < json_array_size(stack); depth += GREATER(count, 1)) {
        char module[64];
        if ((count = count_nameless(stack, depth, module, sizeof module)) > 1)
            output_line("    at %s (%zu frames)", module, count);
        else
            output_line("    at %s", json_string_value(json_array_get(stack, depth)));
    }
}

static void print_process(const json_t *process, struct buffer *line)
{
    output_line("%s (%lld): %lld thread(s)",
                *json_text_of(process, "process") ? json_text_of(process, "process") : "Process",
                json_count_of(process, "pid"), json_count_of(process, "threads"));
    size_t index;
    const json_t *group;
    json_array_foreach (json_object_get(process, "groups"), index, group) {
        buffer_clear(line);
        append_threads(line, json_object_get(group, "threads"));
        output_line("%s", "");
        output_line("%s", buffer_text(line));
        buffer_clear(line);
        append_doing(line, group);
        if (line->size)
            output_line("  %s", buffer_text(line));
        print_frames(json_object_get(group, "stack"));
    }
}

static bool print_stacks(struct invocation *invocation, struct input *input, struct error *err)
{
    reading_show_progress(input, "Reading");
    json_t *document = json_pack("{so}", "processes", thread_stacks_read(input, err));
    if (!document)
        return false;
    reading_clear_progress();
    struct buffer line = {0};
    size_t index;
    const json_t *process;
    if (invocation->json)
        output_json(document);
    json_array_foreach (invocation->json ? NULL : json_object_get(document, "processes"), index, process) {
        if (index > 0)
            output_line("%s", "");
        print_process(process, &line);
    }
    buffer_free(&line);
    json_decref(document);
    return true;
}

static int run(struct invocation *invocation)
{
    return reading_run(invocation, print_stacks);
}

const struct subcommand stacks_command = {
    .name = "stacks",
    .section = HELP_READ,
    .operands = "INPUT",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Show each thread's stack at the firing, and what it waits for",
    .details =
        "Threads with equal stacks are shown once, and those in the application's code first. " READING_INPUT_HELP,
    .example = "flightrec stacks latest",
    .takes = TAKES_AGENT | TAKES_JSON,
    .run = run,
};
