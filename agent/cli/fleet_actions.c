#include "cli/fleet_actions.h"
#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "cli/output.h"
#include "network/fleet_message.h"
#include "network/network.h"
#include "network/s3.h"
#include "os/clock.h"
#include "os/platform.h"
#include <stdlib.h>

#define PATIENCE (30 * SECOND)
#define SILENCE (3 * FLEET_REPORT_PERIOD)

struct client {
    uv_loop_t loop;
    uv_timer_t timer;
    struct network *network;
    struct network_call following, asking;
    struct error failure;
    json_t *reply;

    int64_t clock_offset; /* 0 until there is a connection. */
    bool has_all_hosts;
    json_t *hosts;  /* By subject. */
    json_t *savers; /* The subjects of those that have saved `incident`. */
    struct incident_id incident;

    struct file download;
};

static void on_timeout(uv_timer_t *timer)
{
    error_set(&CONTAINER_OF(timer, struct client, timer)->failure, CAUSE_TIMEOUT, "the server did not answer in %s",
              duration_text(PATIENCE).text);
    uv_stop(timer->loop);
}

static void on_following_ended(struct network_call *call, const json_t *reply, const struct error *failure)
{
    (void)reply;
    CONTAINER_OF(call, struct client, following)->failure = failure ? *failure : (struct error){CAUSE_FAILED, "closed"};
}

static int64_t server_now(const struct client *client)
{
    return time_add(clock_monotonic(), client->clock_offset);
}

/* The stream ends with the message by which this connection read the clock, so it is never empty. */
static void on_report(struct network_call *call, const struct frame *frame)
{
    struct client *client = CONTAINER_OF(call, struct client, following);
    if (!client->clock_offset) {
        client->clock_offset = json_count_of(frame->head, "clock_offset");
        return;
    }
    client->has_all_hosts |= !json_count_of(frame->head, "pending");
    struct fleet_message report;
    if (!fleet_message_parse(FLEET_HOSTS, frame->data, frame->size, &report, NULL))
        return;
    const char *subject = json_text_of(frame->head, "subject");
    int64_t age = GREATER(time_add(server_now(client), -GREATER(json_count_of(frame->head, "time"), 0)), 0);
    bool is_silent = age > SILENCE && strcmp(report.state, "stopped") != 0;
    json_object_set_new(client->hosts, subject,
                        json_pack("{ss ss ss sI ss?}", "name", report.host, "state",
                                  is_silent ? "silent" : report.state, "version", report.version, "seen_seconds_ago",
                                  (json_int_t)(age / SECOND), "incident",
                                  *report.incident.text ? report.incident.text : NULL));
    if (*client->incident.text && strcmp(report.incident.text, client->incident.text) == 0)
        json_object_set(client->savers, subject, json_true());
}

static void on_replied(struct network_call *call, const json_t *reply, const struct error *failure)
{
    struct client *client = CONTAINER_OF(call, struct client, asking);
    if (failure)
        client->failure = *failure;
    client->reply = json_incref((json_t *)reply);
}

static void on_downloaded(struct network_call *call, const struct frame *frame)
{
    struct client *client = CONTAINER_OF(call, struct client, asking);
    if (client->download.path && file_write(&client->download, frame->data, frame->size, &client->failure))
        network_answer(client->network, call, NULL, 0);
}

static bool client_open(struct client *client, struct error *err)
{
    *client = (struct client){.following = {.heard = on_report, .done = on_following_ended},
                              .asking = {.heard = on_downloaded, .done = on_replied}};
    int status = uv_loop_init(&client->loop);
    if (status)
        return error_from_uv(err, status, "starting the event loop");
    uv_timer_init(&client->loop, &client->timer);
    if (!(client->network = network_create(&client->loop)) || !(client->hosts = json_object()) ||
        !(client->savers = json_object()))
        error_no_memory(&client->failure);
    return true;
}

/* Returns whether all went well. */
static bool client_close(struct client *client, struct error *err)
{
    network_close(client->network);
    uv_close((uv_handle_t *)&client->timer, NULL);
    while (uv_run(&client->loop, UV_RUN_DEFAULT))
        continue;
    uv_loop_close(&client->loop);
    json_decref(client->reply);
    json_decref(client->hosts);
    json_decref(client->savers);
    *err = client->failure;
    return !err->cause;
}

static bool run_once(struct client *client)
{
    if (!client->failure.cause)
        uv_run(&client->loop, UV_RUN_ONCE);
    return !client->failure.cause;
}

/* Takes the request. A NULL one has set the failure. */
static bool ask(struct client *client, json_t *request)
{
    json_decref(client->reply);
    client->reply = NULL;
    if (client->failure.cause) {
        json_decref(request);
        return false;
    }
    network_call(client->network, &client->asking, request);
    while (!client->reply && run_once(client))
        continue;
    return !client->failure.cause;
}

static bool read_hosts(struct client *client, const struct settings *settings)
{
    json_t *call = client->failure.cause ? NULL : fleet_follow_call(settings, FLEET_HOSTS, &client->failure);
    if (!call)
        return false;
    network_call(client->network, &client->following, call);
    uv_timer_start(&client->timer, on_timeout, PATIENCE / MILLISECOND, 0);
    while (!client->has_all_hosts && run_once(client))
        continue;
    return client->has_all_hosts || error_wrap(&client->failure, "%s", settings->fleet.url);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(json_text_of(*(json_t *const *)a, "name"), json_text_of(*(json_t *const *)b, "name"));
}

static json_t *sorted_hosts(const struct client *client)
{
    json_t **items = calloc(json_object_size(client->hosts) + 1, sizeof(json_t *)), *host;
    if (!items)
        return NULL;
    json_t *sorted = json_array();
    size_t count = 0;
    const char *subject;
    json_object_foreach (client->hosts, subject, host)
        items[count++] = host;
    qsort((void *)items, count, sizeof(json_t *), compare_names);
    for (size_t i = 0; i < count; i++)
        json_array_append(sorted, items[i]);
    free((void *)items);
    return sorted;
}

static void print_hosts(const json_t *hosts)
{
    size_t index;
    const json_t *host;
    output_line("%-28s %-9s %-8s %10s  %s", "Host", "State", "Version", "Seen", "Latest incident");
    json_array_foreach (hosts, index, host)
        output_line("%-28s %-9s %-8s %6s ago  %s", json_text_of(host, "name"), json_text_of(host, "state"),
                    json_text_of(host, "version"), duration_text(json_count_of(host, "seen_seconds_ago") * SECOND).text,
                    *json_text_of(host, "incident") ? json_text_of(host, "incident") : "none");
}

bool fleet_show_hosts(const struct invocation *invocation, struct error *err)
{
    struct client client;
    if (!client_open(&client, err))
        return false;
    if (read_hosts(&client, &invocation->settings)) {
        json_t *document =
            json_pack("{ss so}", "group", invocation->settings.fleet.group, "hosts", sorted_hosts(&client));
        if (!document)
            error_no_memory(&client.failure);
        else if (invocation->json)
            output_json(document);
        else
            print_hosts(json_object_get(document, "hosts"));
        json_decref(document);
    }
    return client_close(&client, err);
}

static bool is_awaited(const struct client *client, const char *subject, const json_t *host)
{
    const char *state = json_text_of(host, "state");
    return strcmp(state, "stopped") != 0 && strcmp(state, "silent") != 0 && !json_object_get(client->savers, subject);
}

static bool awaits_a_host(const struct client *client)
{
    const char *subject;
    const json_t *host;
    json_object_foreach (client->hosts, subject, host)
        if (is_awaited(client, subject, host))
            return true;
    return false;
}

static void print_savers(struct client *client, bool is_json)
{
    json_t *saved = json_array(), *missing = json_array(), *host;
    const char *subject;
    json_object_foreach (client->hosts, subject, host) {
        if (json_object_get(client->savers, subject)) {
            json_array_append(saved, json_object_get(host, "name"));
        } else if (is_awaited(client, subject, host)) {
            json_array_append(missing, json_object_get(host, "name"));
            log_warning("%s has not saved it", json_text_of(host, "name"));
        }
    }
    size_t count = json_array_size(saved);
    if (json_array_size(missing))
        error_set(&client->failure, CAUSE_FAILED,
                  "%zu of %zu hosts have saved it so far; `flightrec status` on the others says why", count,
                  count + json_array_size(missing));
    else if (!count)
        error_set(&client->failure, CAUSE_FAILED, "no host of the group is running");
    else
        log_info("saved on %zu host(s)", count);
    json_t *document = json_pack("{ss so so}", "incident", client->incident.text, "saved", saved, "missing", missing);
    if (is_json && document)
        output_json(document);
    else
        output_line("%s", client->incident.text);
    json_decref(document);
}

static bool send_request(struct client *client, const struct invocation *invocation)
{
    const char *reason = invocation_option(invocation, "message");
    struct fleet_message request = {.time = server_now(client), .rule = "manual"};
    if (!incident_id_make(&client->incident))
        return error_set(&client->failure, CAUSE_FAILED, "the system gives no random numbers");
    request.incident = client->incident;
    text_put(request.host, sizeof request.host, invocation->settings.fleet.name);
    fleet_message_put_reason(&request, reason && *reason ? reason : "asked for with `flightrec fleet snapshot`");
    uv_timer_start(&client->timer, on_timeout, PATIENCE / MILLISECOND, 0);
    return ask(client, fleet_publish_call(&invocation->settings, FLEET_REQUESTS, &request));
}

bool fleet_save_all(const struct invocation *invocation, struct error *err)
{
    struct client client;
    if (!client_open(&client, err))
        return false;
    if (read_hosts(&client, &invocation->settings) && send_request(&client, invocation)) {
        while (awaits_a_host(&client) && run_once(&client))
            continue;
        print_savers(&client, invocation->json);
    }
    return client_close(&client, err);
}

/* Takes the place. */
static bool ask_store(struct client *client, const struct hook_settings *hook, char *place)
{
    json_t *request = s3_request(hook, place, &client->failure);
    json_object_set(request, "download", json_boolean(client->download.path));
    bool ok = ask(client, request) && http_check_reply(client->reply, true, &client->failure);
    free(place);
    return ok || error_wrap(&client->failure, "%s", hook->upload);
}

static bool list_packs(struct client *client, const struct hook_settings *hook, const char *incident,
                       struct string_list *names)
{
    char *last = NULL;
    bool ok;
    do {
        char *after = last;
        last = NULL;
        ok = ask_store(client, hook, s3_listing_place(hook, incident, after ? after : "")) &&
             s3_parse_listing(json_text_of(client->reply, "body"), names, &last, &client->failure) &&
             (!after || !last || strcmp(last, after) > 0 ||
              error_set(&client->failure, CAUSE_DAMAGED, "the server's listing does not advance"));
        free(after);
    } while (ok && last);
    free(last);
    return ok && (names->count || error_set(&client->failure, CAUSE_MISSING,
                                            "%s holds no pack of incident %s; a host's `flightrec status` shows "
                                            "whether its upload still waits",
                                            hook->upload, incident));
}

/* A pack is whole or absent. */
static bool download(struct client *client, const struct hook_settings *hook, const char *incident, const char *path)
{
    struct error *err = &client->failure;
    char *unfinished = text_format("%s.unfinished", path);
    if (!unfinished)
        return error_no_memory(err);
    path_remove_if_interrupted(unfinished);
    bool ok = file_open(unfinished, FILE_MODE_REPLACE, &client->download, err) &&
              ask_store(client, hook, s3_named_place(hook, incident, path_name(path)));
    file_close(&client->download);
    ok = ok && path_rename(unfinished, path, err);
    path_remove(unfinished, NULL);
    path_remove_if_interrupted(NULL);
    free(unfinished);
    return ok;
}

bool fleet_fetch(const struct invocation *invocation, const struct hook_settings *hook,
                 const struct incident_id *incident, const char *folder, struct error *err)
{
    struct client client;
    struct string_list names = {0}, paths = {0};
    if (!client_open(&client, err))
        return false;
    bool ok = list_packs(&client, hook, incident->text, &names) && folder_create(folder, &client.failure);
    for (size_t i = 0; ok && i < names.count; i++) {
        ok = (string_list_addf(&paths, "%s/%s", folder, names.items[i]) || error_no_memory(&client.failure)) &&
             download(&client, hook, incident->text, paths.items[i]);
        if (ok && !invocation->json)
            output_line("%s", paths.items[i]);
    }
    json_t *document = json_pack("{ss so}", "incident", incident->text, "files", json_from_list(&paths));
    if (ok && invocation->json && document)
        output_json(document);
    json_decref(document);
    string_list_free(&paths);
    string_list_free(&names);
    return client_close(&client, err);
}
