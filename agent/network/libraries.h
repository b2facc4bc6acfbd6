/* libraries.h: the functions of libcurl and of the NATS client, called as curl.NAME and nats.NAME.
 * As shared libraries they bring in some thirty others, which would cost every flightrec process memory and start-up
 * time. So loaded/ opens them in the network process alone. A static program builds linked/ instead. */
#pragma once
#define CURL_DISABLE_TYPECHECK /* Its macros cannot follow `curl.`. */
#include "base/error.h"
#include <curl/curl.h>
#include <nats/nats.h>

/* clang-format off */
#define CURL_FUNCTIONS(F) \
    F(curl_global_init) F(curl_easy_init) F(curl_easy_setopt) F(curl_easy_perform) F(curl_easy_getinfo) \
    F(curl_easy_cleanup) F(curl_easy_strerror) F(curl_slist_append) F(curl_slist_free_all)

#define NATS_FUNCTIONS(F) \
    F(nats_GetLastError) F(nats_ReleaseThreadMemory) F(nats_Sign) F(natsStatus_GetText) \
    F(natsOptions_Create) F(natsOptions_Destroy) F(natsOptions_SetServers) F(natsOptions_SetName) \
    F(natsOptions_SetTimeout) F(natsOptions_SetPingInterval) F(natsOptions_SetAllowReconnect) \
    F(natsOptions_SetSendAsap) F(natsOptions_SetErrorHandler) F(natsOptions_SetSecure) \
    F(natsOptions_SetCATrustedCertificates) F(natsOptions_SetUserInfo) F(natsOptions_SetToken) \
    F(natsOptions_SetUserCredentialsCallbacks) \
    F(natsConnection_Connect) F(natsConnection_Destroy) F(natsConnection_JetStream) F(natsConnection_Close) \
    F(natsSubscription_Destroy) F(natsSubscription_NextMsg) \
    F(natsMsg_Destroy) F(natsMsg_GetData) F(natsMsg_GetDataLength) F(natsMsg_GetMetaData) F(natsMsg_GetTime) \
    F(natsMsg_GetSubject) \
    F(jsCtx_Destroy) F(jsMsgMetaData_Destroy) F(jsStreamConfig_Init) F(jsStreamInfo_Destroy) F(jsSubOptions_Init) \
    F(js_AddStream) F(js_GetStreamInfo) F(js_GetLastMsg) F(js_Publish) F(js_SubscribeSync)
/* clang-format on */

#define DECLARE_POINTER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
extern struct curl_functions {
    CURL_FUNCTIONS(DECLARE_POINTER)
} curl;
extern struct nats_functions {
    NATS_FUNCTIONS(DECLARE_POINTER)
} nats;

/* Call one before the first use of its library, while no other thread uses that. */
bool libraries_load_curl(struct error *err);
bool libraries_load_nats(struct error *err);
