/* The connection to NATS. Whatever goes wrong closes it, and the agent then asks for a new one. */
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "network/fleet_message.h"
#include "network/libraries.h"
#include "network/service.h"
#include "os/clock.h"
#include <stdlib.h>
#include <uv.h>

#define MAX_SERVERS 16
#define CONNECT_MILLISECONDS 5000
#define PING_MILLISECONDS 5000 /* The client gives up after two that have no answer. */
#define WAIT_MILLISECONDS 5000
#define MAX_HOSTS 100000

/* Publishing reads these, and following writes them. */
static uv_rwlock_t lock;
static natsConnection *connection;
static jsCtx *jetstream;
/* Why the connection was closed from our side, or NATS_OK. */
static _Atomic natsStatus closing_status;

bool jetstream_prepare(struct error *err)
{
    static bool is_ready;
    is_ready = is_ready || (libraries_load_nats(err) && (uv_rwlock_init(&lock) == 0 || error_no_memory(err)));
    return is_ready;
}

/* The client's text reads "(FILE:LINE): WORDS". */
static bool fail(struct error *err, natsStatus status, const char *doing)
{
    natsStatus last;
    const char *text = nats.nats_GetLastError(&last);
    const char *words = last == status && text ? strstr(text, "): ") : NULL;
    error_set(err, CAUSE_FAILED, "%s: %s", doing, words ? words + strlen("): ") : nats.natsStatus_GetText(status));
    if (status == NATS_CONNECTION_AUTH_FAILED)
        error_advise(err, "check fleet.credentials");
    else if (status == NATS_SSL_ERROR)
        error_advise(err, "if the server's authority is your own, name its certificate with fleet.ca");
    else if (status == NATS_NO_RESPONDERS)
        error_advise(err, "the server must run with JetStream, as in nats-server --jetstream");
    else if (status == NATS_TIMEOUT)
        error_advise(err, "check that the server answers, and that this user may use JetStream");
    return false;
}

static natsStatus give_jwt(char **jwt, char **fault, void *request)
{
    (void)fault;
    return (*jwt = text_copy(json_text_of(request, "jwt"))) ? NATS_OK : NATS_NO_MEMORY;
}

static natsStatus sign_nonce(char **fault, unsigned char **signature, int *size, const char *nonce, void *request)
{
    (void)fault;
    return nats.nats_Sign(json_text_of(request, "seed"), nonce, signature, size);
}

static void close_for(natsConnection *failed, natsStatus status)
{
    closing_status = status;
    nats.natsConnection_Close(failed);
}

/* Such as heartbeats that stay away, since the server has lost our place in the stream. */
static void on_fault(natsConnection *failed, natsSubscription *subscription, natsStatus status, void *context)
{
    (void)subscription, (void)context;
    close_for(failed, status);
}

static natsStatus set_credentials(natsOptions *options, const json_t *request)
{
    void *context = (void *)request;
    if (*json_text_of(request, "jwt"))
        return nats.natsOptions_SetUserCredentialsCallbacks(options, give_jwt, context, sign_nonce, context);
    if (*json_text_of(request, "user"))
        return nats.natsOptions_SetUserInfo(options, json_text_of(request, "user"), json_text_of(request, "password"));
    return *json_text_of(request, "token") ? nats.natsOptions_SetToken(options, json_text_of(request, "token"))
                                           : NATS_OK;
}

static natsStatus open_connection(const json_t *request, natsConnection **out)
{
    const json_t *list = json_object_get(request, "servers");
    const char *servers[MAX_SERVERS] = {""}, *authorities = json_text_of(request, "ca");
    size_t count = LESSER(json_array_size(list), MAX_SERVERS);
    for (size_t i = 0; i < count; i++)
        servers[i] = json_string_value(json_array_get(list, i));
    natsOptions *options = NULL;
    natsStatus status;
    (void)((status = nats.natsOptions_Create(&options)) ||
           (status = nats.natsOptions_SetServers(options, servers, (int)count)) ||
           (status = nats.natsOptions_SetName(options, "flightrec")) ||
           (status = nats.natsOptions_SetTimeout(options, CONNECT_MILLISECONDS)) ||
           (status = nats.natsOptions_SetPingInterval(options, PING_MILLISECONDS)) ||
           (status = nats.natsOptions_SetAllowReconnect(options, false)) ||
           (status = nats.natsOptions_SetSendAsap(options, true)) ||
           (status = nats.natsOptions_SetErrorHandler(options, on_fault, NULL)) ||
           (status = nats.natsOptions_SetSecure(options, text_starts_with(servers[0], "tls:") || *authorities)) ||
           (*authorities && (status = nats.natsOptions_SetCATrustedCertificates(options, authorities))) ||
           (status = set_credentials(options, request)) || (status = nats.natsConnection_Connect(out, options)));
    nats.natsOptions_Destroy(options);
    return status;
}

/* One that exists is left as it is, so an operator may make it beforehand, with replicas. */
static bool find_stream(jsCtx *js, const json_t *request, enum fleet_stream stream, jsStreamInfo **out,
                        struct error *err)
{
    const char *group = json_text_of(request, "group");
    struct fleet_name name = fleet_stream_name(group, stream), subjects = fleet_subject(group, stream, "*");
    natsStatus status = nats.js_GetStreamInfo(out, js, name.text, NULL, NULL);
    if (status != NATS_NOT_FOUND)
        return status == NATS_OK || fail(err, status, "looking for the group's stream");
    if (!json_is_true(json_object_get(request, "creates")))
        return error_set(err, CAUSE_MISSING, "no agent has joined the group %s there; check fleet.group", group);
    jsStreamConfig config;
    nats.jsStreamConfig_Init(&config);
    config.Name = name.text;
    config.Subjects = (const char *[]){subjects.text};
    config.SubjectsLen = 1;
    config.MaxAge = DAY;
    config.MaxMsgSize = FLEET_MAX_MESSAGE;
    config.MaxMsgs = stream == FLEET_HOSTS ? MAX_HOSTS : FLEET_KEPT_REQUESTS;
    config.MaxMsgsPerSubject = stream == FLEET_HOSTS ? 1 : -1;
    /* Hosts that start together all try. */
    return (status = nats.js_AddStream(out, js, &config, NULL, NULL)) == NATS_OK ||
           nats.js_GetStreamInfo(out, js, name.text, NULL, NULL) == NATS_OK ||
           fail(err, status, "making the group's stream");
}

/* The subject's last message is this one or a later one, so the server stamped it between the two readings. */
static natsStatus publish(jsCtx *js, const json_t *request, json_t *reply)
{
    const char *subject = json_text_of(request, "subject"), *body = json_text_of(request, "body");
    jsPubOptions options = {.MsgId = json_string_value(json_object_get(request, "id"))};
    natsMsg *last = NULL;
    int64_t before = clock_monotonic();
    natsStatus status = nats.js_Publish(NULL, js, subject, body, (int)strlen(body), &options, NULL);
    if (status == NATS_OK && *json_text_of(request, "stream"))
        status = nats.js_GetLastMsg(&last, js, json_text_of(request, "stream"), subject, NULL, NULL);
    int64_t middle = before + (clock_monotonic() - before) / 2;
    if (last)
        json_object_set_new(reply, "clock_offset", json_integer(nats.natsMsg_GetTime(last) - middle));
    nats.natsMsg_Destroy(last);
    return status;
}

static bool read_clock(jsCtx *js, const char *group, json_t *greeting, struct error *err)
{
    json_t *probe = json_pack("{ss ss}", "subject", fleet_subject(group, FLEET_HOSTS, "clock").text, "stream",
                              fleet_stream_name(group, FLEET_HOSTS).text);
    natsStatus status = probe ? publish(js, probe, greeting) : NATS_NO_MEMORY;
    json_decref(probe);
    return status == NATS_OK || fail(err, status, "writing to the group's stream");
}

static enum fleet_stream followed_stream(const json_t *request)
{
    return json_count_of(request, "stream") == FLEET_HOSTS ? FLEET_HOSTS : FLEET_REQUESTS;
}

static bool subscribe(jsCtx *js, const json_t *request, const jsStreamInfo *info, natsSubscription **out,
                      struct error *err)
{
    jsSubOptions options;
    nats.jsSubOptions_Init(&options);
    options.Stream = info->Config->Name;
    options.Ordered = true;
    uint64_t after = (uint64_t)json_count_of(request, "after_sequence");
    if (info->Created == json_count_of(request, "created") && after && after <= info->State.LastSeq) {
        options.Config.DeliverPolicy = js_DeliverByStartSequence;
        options.Config.OptStartSeq = after + 1;
    }
    struct fleet_name subjects = fleet_subject(json_text_of(request, "group"), followed_stream(request), "*");
    natsStatus status = nats.js_SubscribeSync(out, js, subjects.text, NULL, &options, NULL);
    return status == NATS_OK || fail(err, status, "following the group's stream");
}

/* Returns what the agent is told first. */
static json_t *join(jsCtx *js, const json_t *request, natsSubscription **out, struct error *err)
{
    jsStreamInfo *streams[2] = {0};
    json_t *greeting = NULL;
    if (find_stream(js, request, FLEET_REQUESTS, &streams[FLEET_REQUESTS], err) &&
        find_stream(js, request, FLEET_HOSTS, &streams[FLEET_HOSTS], err)) {
        const jsStreamInfo *requests = streams[FLEET_REQUESTS];
        greeting = json_pack("{sI sI}", "created", (json_int_t)requests->Created, "last_sequence",
                             (json_int_t)requests->State.LastSeq);
    }
    if (greeting && !(read_clock(js, json_text_of(request, "group"), greeting, err) &&
                      subscribe(js, request, streams[followed_stream(request)], out, err))) {
        json_decref(greeting);
        greeting = NULL;
    }
    nats.jsStreamInfo_Destroy(streams[0]);
    nats.jsStreamInfo_Destroy(streams[1]);
    return greeting;
}

static void forward(struct served_call *call, natsMsg *message)
{
    jsMsgMetaData *facts = NULL;
    size_t size = (size_t)nats.natsMsg_GetDataLength(message);
    if (nats.natsMsg_GetMetaData(&facts, message) == NATS_OK)
        served_call_tell(call,
                         json_pack("{so sI sI sI}", "subject", json_repaired_string(nats.natsMsg_GetSubject(message)),
                                   "sequence", (json_int_t)facts->Sequence.Stream, "time", (json_int_t)facts->Timestamp,
                                   "pending", (json_int_t)facts->NumPending),
                         nats.natsMsg_GetData(message), size <= FLEET_MAX_MESSAGE ? size : 0);
    nats.jsMsgMetaData_Destroy(facts);
    nats.natsMsg_Destroy(message);
}

static void relay(struct served_call *call, natsSubscription *subscription, struct error *err)
{
    natsStatus status = NATS_OK;
    while ((status == NATS_OK || status == NATS_TIMEOUT) && !served_call_is_cancelled(call)) {
        natsMsg *message;
        if ((status = nats.natsSubscription_NextMsg(&message, subscription, MINUTE / MILLISECOND)) == NATS_OK)
            forward(call, message);
    }
    natsStatus ours = closing_status;
    error_set(err, CAUSE_FAILED, "the connection was lost%s%s", ours ? ": " : "",
              ours ? nats.natsStatus_GetText(ours) : "");
}

static void share(natsConnection *shared, jsCtx *js)
{
    uv_rwlock_wrlock(&lock);
    connection = shared;
    jetstream = js;
    uv_rwlock_wrunlock(&lock);
}

json_t *jetstream_follow(struct served_call *call, const json_t *request, struct error *err)
{
    natsConnection *own = NULL;
    jsCtx *js = NULL;
    natsSubscription *subscription = NULL;
    json_t *greeting = NULL;
    closing_status = NATS_OK;
    natsStatus status = open_connection(request, &own);
    if (status || (status = nats.natsConnection_JetStream(&js, own, &(jsOptions){.Wait = WAIT_MILLISECONDS})))
        fail(err, status, "connecting");
    else if ((greeting = join(js, request, &subscription, err))) {
        share(own, js);
        served_call_tell(call, greeting, NULL, 0);
        relay(call, subscription, err);
    } else if (closing_status) {
        error_set(err, CAUSE_FAILED, "joining the group: %s", nats.natsStatus_GetText(closing_status));
    }
    nats.natsConnection_Close(own);
    share(NULL, NULL);
    nats.natsSubscription_Destroy(subscription);
    nats.jsCtx_Destroy(js);
    nats.natsConnection_Destroy(own);
    nats.nats_ReleaseThreadMemory();
    return NULL;
}

json_t *jetstream_publish(struct served_call *call, const json_t *request, struct error *err)
{
    (void)call;
    json_t *reply = json_object();
    uv_rwlock_rdlock(&lock);
    natsStatus status = jetstream ? publish(jetstream, request, reply) : NATS_CONNECTION_CLOSED;
    if (status != NATS_OK) {
        fail(err, status, "writing to the group's stream");
        if (connection && status != NATS_CONNECTION_CLOSED)
            close_for(connection, status);
        json_decref(reply);
        reply = NULL;
    }
    uv_rwlock_rdunlock(&lock);
    nats.nats_ReleaseThreadMemory();
    return reply;
}
