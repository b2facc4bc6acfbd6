#include "cli/sharing.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/output.h"
#include "redact/redact.h"
#include "report/pack.h"
#include "snapshot/hosts.h"
#include <stdlib.h>

static bool is_same_file(const char *path, const struct file_info *other)
{
    struct file_info info;
    return path_describe(path, &info, NULL) && info.device == other->device && info.inode == other->inode;
}

static bool is_part_of_member(const char *path, const struct input *input)
{
    struct file_info info;
    if (!path_describe(path, &info, NULL) || !info.is_regular)
        return false;
    const struct bundle *bundle = input_bundle(input);
    for (size_t i = 0; i < bundle->count; i++)
        if (input_owns(input, bundle->files[i]) && is_same_file(bundle->files[i]->source.name, &info))
            return true;
    return is_same_file(input_path(input), &info);
}

static bool is_part_of_input(const char *path, struct input *input)
{
    for (size_t i = 0; input_member(input, i); i++)
        if (is_part_of_member(path, input_member(input, i)))
            return true;
    return false;
}

static const char *output_path(const struct invocation *invocation, struct input *input, struct error *err)
{
    const char *path = invocation_option(invocation, "output");
    if (!path || !*path)
        error_set(err, CAUSE_USAGE, "say where to write it with -o FILE, as in: %s", invocation->subcommand->example);
    else if (is_part_of_input(path, input))
        error_set(err, CAUSE_USAGE, "%s is part of the input; give -o another name", path);
    else
        return path;
    return NULL;
}

static void print_written(const struct sharing *sharing, const char *path)
{
    struct file_info info = {0};
    path_describe(path, &info, NULL);
    json_t *document = json_pack("{so sI sO* sO*}", "file", json_repaired_string(path), "bytes", (json_int_t)info.size,
                                 "removed", json_object_get(sharing->account, "removed"), "left_out",
                                 json_object_get(sharing->account, "left_out"));
    if (sharing->invocation->json && document)
        output_json(document);
    else
        output_line("%s", path);
    json_decref(document);
}

static void tell_account(const json_t *account)
{
    struct buffer list = {0};
    const char *kind;
    json_t *entry;
    json_object_foreach (json_object_get(account, "removed"), kind, entry)
        buffer_printf(&list, "%s%s (%s)", list.size ? "; " : "", kind,
                      count_text((uint64_t)json_integer_value(entry)).text);
    if (list.size)
        log_info("removed: %s", buffer_text(&list));
    buffer_free(&list);
    size_t index;
    json_array_foreach (json_object_get(account, "notes"), index, entry)
        log_warning("%s; --verbatim keeps it as it is", json_string_value(entry));
}

/* The copy holds what a pack would, since the settings and the agent's log tell which texts are secrets. */
static bool copy_member(const struct sharing *sharing, struct input *input, struct input **copy, json_t **account,
                        struct error *err)
{
    struct pack pack;
    bool ok = pack_gather(&pack, input, sharing->agent_dir, err);
    struct redact_file *files = calloc(pack.count + 1, sizeof *files);
    for (size_t i = 0; files && i < pack.count; i++)
        files[i] = (struct redact_file){pack.entries[i].name, pack.entries[i].source};
    struct redact_request request = {
        input,     files, pack.count, invocation_option(sharing->invocation, "redact") != NULL, reading_tell_progress,
        "Cleaning"};
    ok = ok && (files ? redact_input(&request, copy, account, err) : error_no_memory(err));
    free(files);
    pack_free(&pack);
    return ok;
}

static void add_to_account(json_t *account, const json_t *more)
{
    const char *kind;
    json_t *count, *removed = json_object_get(account, "removed");
    json_object_foreach (json_object_get(more, "removed"), kind, count)
        json_object_set_new(removed, kind, json_integer(json_count_of(removed, kind) + json_integer_value(count)));
    json_array_extend(json_object_get(account, "left_out"), json_object_get(more, "left_out"));
    json_array_extend(json_object_get(account, "notes"), json_object_get(more, "notes"));
}

/* Each host's input is cleaned alone. Their stand-ins differ, so the copies keep the originals' alignment. */
static bool make_copy(struct sharing *sharing, struct input **copy, json_t **account, struct error *err)
{
    struct hosts *originals = input_hosts(sharing->input), *hosts = NULL;
    if (!originals)
        return copy_member(sharing, sharing->input, copy, account, err);
    struct input *copies[MOST_HOSTS] = {0};
    size_t count = hosts_count(originals);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        json_t *more = NULL;
        ok = copy_member(sharing, input_member(sharing->input, i), &copies[i], i ? &more : account, err);
        add_to_account(*account, more);
        json_decref(more);
    }
    for (size_t i = 0; !ok && i < count; i++)
        input_close(copies[i]);
    if (!ok || !hosts_create(copies, count, &hosts, err))
        return false;
    hosts_align(hosts, hosts_alignment(originals));
    return input_open_hosts(hosts, copy, err);
}

static bool read_to_end(struct input *input, struct error *err)
{
    const struct event *event;
    enum read_result result;
    while ((result = input_next(input, &event, err)) == READ_EVENT)
        continue;
    return result == READ_END;
}

static bool run_on_copy(struct sharing *sharing, sharing_job *job, json_t **account, struct error *err)
{
    bool is_verbatim = invocation_option(sharing->invocation, "verbatim");
    if (is_verbatim && invocation_option(sharing->invocation, "redact"))
        return error_set(err, CAUSE_USAGE, "--redact and --verbatim contradict each other; give one of them");
    if (is_verbatim)
        return job(sharing, err);
    struct input *original = sharing->input, *copy = NULL;
    if (!make_copy(sharing, &copy, account, err))
        return false;
    sharing->input = copy;
    sharing->account = *account;
    sharing->agent_dir = NULL;
    bool is_done = job(sharing, err);
    /* The original names the true cause of damage, which in the copy has been blanked. */
    if (is_done && input_is_damaged(copy))
        is_done = read_to_end(original, err);
    for (size_t i = 0; !input_is_damaged(original) && i < input_warnings(copy)->count; i++)
        input_warn(original, "%s", input_warnings(copy)->items[i]);
    input_close(copy);
    return is_done;
}

bool sharing_write(struct invocation *invocation, struct input *input, sharing_job *job, struct error *err)
{
    const char *path = output_path(invocation, input, err);
    if (!path)
        return false;
    struct sharing sharing = {invocation, input, .agent_dir = invocation->settings.agent.dir};
    json_t *account = NULL;
    bool is_written = result_file_open(&sharing.result, path, err) && run_on_copy(&sharing, job, &account, err) &&
                      result_file_finish(&sharing.result, err);
    reading_clear_progress();
    if (is_written) {
        reading_tell_clocks(input);
        tell_account(account);
    }
    if (is_written && sharing.result.path)
        print_written(&sharing, path);
    result_file_close(&sharing.result);
    json_decref(account);
    return is_written;
}

bool sharing_preview(struct invocation *invocation, struct input *input, sharing_job *job, struct error *err)
{
    struct sharing sharing = {invocation, input, .agent_dir = invocation->settings.agent.dir};
    json_t *account = NULL;
    bool is_done = run_on_copy(&sharing, job, &account, err);
    json_decref(account);
    return is_done;
}
