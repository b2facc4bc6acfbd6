/* An attempt: a task prepares the request, the network process sends it while tasks read the pack, and a last task
 * tidies up. */
#include "incident/delivery.h"
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "incident/hook_finding.h"
#include "network/s3.h"
#include "network/webhook.h"
#include "os/file.h"
#include "os/run_program.h"
#include "os/task.h"
#include "snapshot/admission.h"
#include "snapshot/contents.h"
#include "snapshot/outbox.h"
#include <stdlib.h>

#define PACK_TIMEOUT HOUR

struct delivery {
    struct task task;
    struct network_call call;
    struct delivery_host host;
    const struct hook_settings *hook, *upload_hook;
    char *folder, *dir, *pack_path;
    size_t firing;
    bool has_task;
    atomic_int helper_pid; /* Of `pack` or `explain`. */

    /* Kept from one attempt to the next, since they are costly to make. */
    json_t *body;
    bool is_packed;

    json_t *request;
    struct file pack;
    uint64_t offset;
    struct buffer chunk;
    struct error read_failure;

    enum delivery_outcome outcome;
    struct error failure;
    int64_t retry_after;
};

static void free_delivery(struct task *task)
{
    struct delivery *delivery = (struct delivery *)task;
    file_close(&delivery->pack);
    buffer_free(&delivery->chunk);
    json_decref(delivery->request);
    json_decref(delivery->body);
    free(delivery->pack_path);
    free(delivery->folder);
    free(delivery->dir);
    free(delivery);
}

static void start_task(struct delivery *delivery, task_step *work, task_step *done)
{
    delivery->has_task = true;
    delivery->task = (struct task){.work = work, .done = done, .free = free_delivery};
    task_start(delivery->host.loop, &delivery->task);
}

static struct delivery *end_task(struct task *task)
{
    ((struct delivery *)task)->has_task = false;
    return (struct delivery *)task;
}

/* If the record stays, the next start delivers once more. */
static void tidy(struct task *task)
{
    struct delivery *delivery = (struct delivery *)task;
    file_close(&delivery->pack);
    buffer_free(&delivery->chunk);
    if (delivery->outcome == DELIVERY_DONE || delivery->outcome == DELIVERY_GIVEN_UP)
        outbox_remove(delivery->dir, path_name(delivery->folder), delivery->hook->name, NULL);
    if (delivery->outcome != DELIVERY_FAILED) {
        delivery->is_packed = false;
        path_remove(delivery->pack_path, NULL);
    }
}

static void on_tidied(struct task *task)
{
    struct delivery *delivery = end_task(task);
    struct error failure = delivery->failure;
    delivery->host.attempted(delivery->host.context, delivery->outcome, &failure, delivery->retry_after);
}

static void read_chunk(struct task *task)
{
    struct delivery *delivery = (struct delivery *)task;
    buffer_clear(&delivery->chunk);
    uint8_t *room = buffer_reserve(&delivery->chunk, FRAME_CHUNK);
    if (!room)
        error_no_memory(&delivery->read_failure);
    else if (file_read_at(&delivery->pack, delivery->offset, room, FRAME_CHUNK, &delivery->chunk.size,
                          &delivery->read_failure))
        delivery->offset += delivery->chunk.size;
}

static void on_chunk_read(struct task *task)
{
    struct delivery *delivery = end_task(task);
    if (delivery->read_failure.cause) {
        delivery->failure = delivery->read_failure;
        delivery->outcome = DELIVERY_NOT_PACKED;
        network_cancel(delivery->host.network, &delivery->call);
    }
    if (delivery->call.number)
        network_answer(delivery->host.network, &delivery->call, delivery->chunk.data, delivery->chunk.size);
    else
        start_task(delivery, tidy, on_tidied);
}

static void on_chunk_wanted(struct network_call *call, const struct frame *frame)
{
    (void)frame;
    struct delivery *delivery = CONTAINER_OF(call, struct delivery, call);
    if (delivery->hook->upload && !delivery->has_task)
        start_task(delivery, read_chunk, on_chunk_read);
}

/* Most refusals can be mended, by the user or by time. These are of this one message. */
static bool is_final(const struct delivery *delivery, const json_t *reply)
{
    long long status = json_count_of(reply, "status");
    return status == 413 || (delivery->hook->url && (status == 400 || status == 422)) ||
           (delivery->hook->upload && strstr(delivery->failure.message, "EntityTooLarge"));
}

static void on_replied(struct network_call *call, const json_t *reply, const struct error *failure)
{
    struct delivery *delivery = CONTAINER_OF(call, struct delivery, call);
    if (failure)
        delivery->failure = *failure;
    else if (http_check_reply(reply, delivery->hook->upload, &delivery->failure))
        delivery->outcome = DELIVERY_DONE;
    else if (is_final(delivery, reply))
        delivery->outcome = DELIVERY_GIVEN_UP;
    delivery->retry_after = LESSER(json_count_of(reply, "retry_after"), DAY);
    if (!delivery->has_task)
        start_task(delivery, tidy, on_tidied);
}

static const char *last_line(struct buffer *output)
{
    while (output->size && strchr("\r\n", output->data[output->size - 1]))
        output->size--;
    const char *text = buffer_text(output), *line = strrchr(text, '\n');
    return line ? line + 1 : text;
}

/* As a child, for the reasons of hook_finding. Its copy goes in the outbox too, since a service may write nowhere else.
 */
static bool make_pack(struct delivery *delivery, const char *outbox, struct error *err)
{
    struct string_list variables = {0};
    bool ok = (string_list_addf(&variables, "TMPDIR=%s", outbox) && string_list_addf(&variables, "TMP=%s", outbox)) ||
              error_no_memory(err);
    struct buffer output = {0};
    char *self = path_of_program(err);
    struct program program = {.arguments = (char *[]){self, "pack", delivery->folder, "--dir", delivery->dir, "-o",
                                                      delivery->pack_path, NULL},
                              .variables = variables.items,
                              .timeout = PACK_TIMEOUT,
                              .errors = &output,
                              .yields = true,
                              .pid = &delivery->helper_pid};
    struct program_end end;
    ok = ok && self && run_program(&program, &end, err) &&
         (end.status == 0 || error_set(err, CAUSE_FAILED, "`flightrec pack` ended with status %d: %s", (int)end.status,
                                       last_line(&output)));
    buffer_free(&output);
    string_list_free(&variables);
    free(self);
    return ok;
}

static bool prepare_upload(struct delivery *delivery, const json_t *manifest, struct error *err)
{
    const struct settings *settings = delivery->host.settings;
    char *place = s3_place(delivery->hook, manifest, delivery->folder), *outbox = path_folder(delivery->pack_path);
    delivery->request = s3_request(delivery->hook, place, err);
    struct file_info info;
    bool ok =
        delivery->request &&
        (delivery->is_packed || (outbox && folder_create(outbox, err) &&
                                 admission_may_write(settings, outbox, 2 * contents_size(delivery->folder), err) &&
                                 make_pack(delivery, outbox, err))) &&
        file_open(delivery->pack_path, FILE_MODE_READ, &delivery->pack, err) &&
        file_describe(&delivery->pack, &info, err) &&
        (json_object_set_new(delivery->request, "put", json_integer((json_int_t)info.size)) == 0 ||
         error_no_memory(err));
    delivery->is_packed |= ok;
    if (delivery->request && !ok)
        delivery->outcome = DELIVERY_NOT_PACKED;
    free(outbox);
    free(place);
    return ok;
}

static bool prepare_webhook(struct delivery *delivery, const json_t *manifest, struct error *err)
{
    if (!(delivery->request = webhook_request(delivery->hook, err)))
        return false;
    if (!delivery->body) {
        char *place = delivery->upload_hook ? s3_place(delivery->upload_hook, manifest, delivery->folder) : NULL;
        json_t *finding = hook_finding(delivery->folder, &delivery->helper_pid);
        delivery->body = webhook_body(manifest, delivery->firing, delivery->folder, place, finding);
        json_decref(finding);
        free(place);
    }
    return json_object_set(delivery->request, "post", delivery->body) == 0 || error_no_memory(err);
}

static void prepare(struct task *task)
{
    struct delivery *delivery = (struct delivery *)task;
    struct error *err = &delivery->failure;
    json_t *manifest = snapshot_read_manifest(delivery->folder, err);
    if (!manifest) {
        delivery->outcome = err->cause == CAUSE_MISSING ? DELIVERY_GIVEN_UP : DELIVERY_NOT_PACKED;
        if (err->cause == CAUSE_MISSING)
            error_set(err, CAUSE_MISSING, "the snapshot was removed while it waited");
    }
    if (!manifest || !(delivery->hook->upload ? prepare_upload : prepare_webhook)(delivery, manifest, err)) {
        json_decref(delivery->request);
        delivery->request = NULL;
    }
    json_decref(manifest);
}

static void on_prepared(struct task *task)
{
    struct delivery *delivery = end_task(task);
    if (delivery->request)
        network_call(delivery->host.network, &delivery->call, delivery->request);
    else
        start_task(delivery, tidy, on_tidied);
    delivery->request = NULL;
}

void delivery_attempt(struct delivery *delivery)
{
    delivery->outcome = DELIVERY_FAILED;
    delivery->offset = 0;
    delivery->retry_after = 0;
    delivery->read_failure.cause = CAUSE_NONE;
    error_no_memory(&delivery->failure);
    start_task(delivery, prepare, on_prepared);
}

struct delivery *delivery_create(const struct delivery_host *host, const struct hook_settings *hook,
                                 const struct hook_settings *upload_hook, const char *snapshot_id, size_t firing)
{
    struct delivery *delivery = malloc(sizeof *delivery);
    if (!delivery)
        return NULL;
    const char *dir = host->settings->agent.dir;
    char *snapshots = path_join(dir, SNAPSHOT_FOLDER);
    *delivery = (struct delivery){.call = {.heard = on_chunk_wanted, .done = on_replied},
                                  .host = *host,
                                  .hook = hook,
                                  .upload_hook = upload_hook,
                                  .folder = snapshots ? path_join(snapshots, snapshot_id) : NULL,
                                  .dir = text_copy(dir),
                                  .pack_path = outbox_pack_path(dir, snapshot_id, hook->name),
                                  .firing = firing};
    free(snapshots);
    if (delivery->folder && delivery->dir && delivery->pack_path)
        return delivery;
    free_delivery(&delivery->task);
    return NULL;
}

void delivery_close(struct delivery *delivery)
{
    int helper = delivery->helper_pid;
    if (helper)
        uv_kill(helper, SIGKILL);
    network_cancel(delivery->host.network, &delivery->call);
    (delivery->has_task ? task_abandon : free_delivery)(&delivery->task);
}
