/* Cleans any bytes as one file, in both modes. The first byte picks the file's name. A log that was whole must stay
 * whole and keep every event, and a manifest must stay JSON. */
#include "base/array.h"
#include "redact/redact.h"
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const names[] = {"a.log", "snapshot.json", "attachments/a.log", "settings.ini", "scripts/a.lua"};

static void ignore_progress(void *context, double done)
{
    (void)context;
    (void)done;
}

static void add_file(struct bundle *bundle, const char *name, const void *data, size_t size)
{
    struct bundle_file *file = bundle_add(bundle, name, name, size);
    if (!file)
        abort();
    file->spool_offset = bundle->spool_size;
    file->source.read_at = bundle_read_spooled;
    if (!bundle_spool_append(bundle, data, size, NULL))
        abort();
}

static uint64_t count_events(struct input *input)
{
    const struct event *event;
    struct error err;
    uint64_t count = 0;
    while (input_next(input, &event, &err) == READ_EVENT)
        count++;
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bundle *bundle = size > 1 ? calloc(1, sizeof *bundle) : NULL;
    if (!bundle)
        return 0;
    size_t choice = data[0] % COUNT_OF(names);
    add_file(bundle, names[choice], data + 1, size - 1);
    add_file(bundle, "user.jsonl", "\n", 1);
    bundle->is_one_log = choice == 0;
    struct input *input = NULL;
    struct error err;
    if (!input_open_bundle("fuzz", bundle, &input, &err))
        return 0;
    uint64_t events = count_events(input);
    const struct redact_file files[] = {{names[choice], &bundle->files[0]->source},
                                        {"user.jsonl", &bundle->files[1]->source}};
    for (int redacts = 0; redacts < 2; redacts++) {
        struct redact_request request = {input, files, COUNT_OF(files), redacts, ignore_progress, NULL};
        struct input *copy = NULL;
        json_t *account = NULL;
        bool is_made = redact_input(&request, &copy, &account, &err);
        bool is_kept = json_array_size(json_object_get(account, "left_out")) == 0;
        if (is_kept && !input_is_damaged(input) && (!is_made || count_events(copy) != events || input_is_damaged(copy)))
            abort();
        json_decref(account);
        input_close(copy);
    }
    input_close(input);
    return 0;
}
