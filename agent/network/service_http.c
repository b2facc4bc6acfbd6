/* One HTTP request, with libcurl. No message names the URL's path, which may be a secret. */
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "network/libraries.h"
#include "network/service.h"
#include <stdlib.h>

#define MAX_BODY (2 * MEGABYTE)
#define LONGEST_CONNECTING (15 * SECOND)

struct exchange {
    struct served_call *call;
    CURL *handle;
    struct curl_slist *headers;
    bool is_download;
    const struct buffer *chunk; /* Of the upload. */
    size_t taken;
    struct buffer body;
    char fault[CURL_ERROR_SIZE];
};

bool http_prepare(struct error *err)
{
    static bool is_ready;
    is_ready = is_ready || (libraries_load_curl(err) && (curl.curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ||
                                                         error_set(err, CAUSE_FAILED, "libcurl could not start")));
    return is_ready;
}

static long status_of(const struct exchange *exchange)
{
    long status = 0;
    curl.curl_easy_getinfo(exchange->handle, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t give_bytes(char *room, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    if (!exchange->chunk || exchange->taken == exchange->chunk->size) {
        exchange->taken = 0;
        if (!(exchange->chunk = served_call_ask(exchange->call, json_object(), NULL, 0)))
            return CURL_READFUNC_ABORT;
    }
    size_t given = LESSER(size * count, exchange->chunk->size - exchange->taken);
    if (given)
        memcpy(room, exchange->chunk->data + exchange->taken, given);
    exchange->taken += given;
    return given;
}

static size_t take_bytes(char *data, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    if (exchange->is_download && status_of(exchange) == 200)
        return served_call_ask(exchange->call, json_object(), data, size * count) ? size * count : 0;
    buffer_append(&exchange->body, data, LESSER(size * count, MAX_BODY - exchange->body.size));
    return size * count;
}

static int check_cancelled(void *context, curl_off_t down_total, curl_off_t down, curl_off_t up_total, curl_off_t up)
{
    (void)down_total, (void)down, (void)up_total, (void)up;
    return served_call_is_cancelled(((struct exchange *)context)->call);
}

#define SET(option, value) (curl.curl_easy_setopt(exchange->handle, CURLOPT_##option, value) == CURLE_OK)

static bool set_headers(struct exchange *exchange, const json_t *headers)
{
    for (size_t i = 0; i < json_array_size(headers); i++) {
        struct curl_slist *longer =
            curl.curl_slist_append(exchange->headers, json_string_value(json_array_get(headers, i)));
        if (!longer)
            return false;
        exchange->headers = longer;
    }
    return SET(HTTPHEADER, exchange->headers);
}

static bool set_signature(struct exchange *exchange, const json_t *aws)
{
    char *scope = text_format("aws:amz:%s:s3", json_text_of(aws, "region"));
    bool ok = scope && SET(AWS_SIGV4, scope) && SET(USERNAME, json_text_of(aws, "key")) &&
              SET(PASSWORD, json_text_of(aws, "secret"));
    free(scope);
    return ok;
}

/* libcurl verifies the certificate and the host's name by default. A private authority seldom has a revocation list,
 * which Windows would insist on. */
static bool set_trust(struct exchange *exchange, const char *authorities)
{
    struct curl_blob blob = {(char *)authorities, strlen(authorities), CURL_BLOB_COPY};
    return SET(SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) && SET(SSL_OPTIONS, (long)CURLSSLOPT_REVOKE_BEST_EFFORT) &&
           (!*authorities || SET(CAINFO_BLOB, &blob));
}

/* A file may take any time, as long as it moves. */
static bool set_patience(struct exchange *exchange, int64_t timeout, bool is_file)
{
    return SET(CONNECTTIMEOUT_MS, (long)(LESSER(timeout, LONGEST_CONNECTING) / MILLISECOND)) &&
           (is_file ? SET(LOW_SPEED_LIMIT, 1000L) && SET(LOW_SPEED_TIME, (long)((timeout + SECOND - 1) / SECOND))
                    : SET(TIMEOUT_MS, (long)(timeout / MILLISECOND)));
}

static bool set_up(struct exchange *exchange, const json_t *request)
{
    const json_t *aws = json_object_get(request, "aws"), *put = json_object_get(request, "put");
    const char *post = json_string_value(json_object_get(request, "post"));
    return SET(URL, json_text_of(request, "url")) && SET(PROTOCOLS_STR, "http,https") && SET(NOSIGNAL, 1L) &&
           SET(USERAGENT, "flightrec/" FLIGHTREC_VERSION) && SET(ERRORBUFFER, exchange->fault) &&
           SET(WRITEFUNCTION, take_bytes) && SET(WRITEDATA, exchange) && SET(NOPROGRESS, 0L) &&
           SET(XFERINFOFUNCTION, check_cancelled) && SET(XFERINFODATA, exchange) &&
           set_headers(exchange, json_object_get(request, "headers")) &&
           set_trust(exchange, json_text_of(request, "ca")) &&
           set_patience(exchange, json_count_of(request, "timeout"), put || exchange->is_download) &&
           (!aws || set_signature(exchange, aws)) && (!post || SET(POSTFIELDS, post)) &&
           (!put || (SET(UPLOAD, 1L) && SET(INFILESIZE_LARGE, (curl_off_t)json_integer_value(put)) &&
                     SET(READFUNCTION, give_bytes) && SET(READDATA, exchange)));
}

static json_t *perform(struct exchange *exchange, struct error *err)
{
    CURLcode code = curl.curl_easy_perform(exchange->handle);
    /* A server may refuse an upload and hang up before all is sent. Its refusal is the cause. */
    if (code != CURLE_OK && status_of(exchange) < 400) {
        error_set(err, CAUSE_FAILED, "%s", *exchange->fault ? exchange->fault : curl.curl_easy_strerror(code));
        if (code == CURLE_PEER_FAILED_VERIFICATION)
            error_advise(err, "if the server's authority is your own, name its certificate with `ca`");
        return NULL;
    }
    curl_off_t seconds = 0;
    curl.curl_easy_getinfo(exchange->handle, CURLINFO_RETRY_AFTER, &seconds);
    return json_pack("{sI sI so}", "status", (json_int_t)status_of(exchange), "retry_after",
                     (json_int_t)(GREATER(0, LESSER(seconds, DAY / SECOND)) * SECOND), "body",
                     json_repaired_string(buffer_text(&exchange->body)));
}

json_t *http_serve(struct served_call *call, const json_t *request, struct error *err)
{
    struct exchange exchange = {call, curl.curl_easy_init(),
                                .is_download = json_is_true(json_object_get(request, "download"))};
    bool is_set_up = (exchange.handle && set_up(&exchange, request)) ||
                     error_set(err, CAUSE_FAILED, "libcurl refused an option; it must be 7.86 or later, with TLS");
    json_t *reply = is_set_up ? perform(&exchange, err) : NULL;
    curl.curl_easy_cleanup(exchange.handle);
    curl.curl_slist_free_all(exchange.headers);
    buffer_free(&exchange.body);
    return reply;
}
