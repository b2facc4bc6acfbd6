/* framework.h: requests, calls and queries as IIS and .NET Framework tell them. Their events are known by id, since
 * their names differ between versions. */
#pragma once
#include "builtin/deriver.h"

#define IIS_PROVIDER "Microsoft-Windows-IIS"
#define ASPNET_PROVIDER "Microsoft-Windows-ASPNET"
#define FRAMEWORK_PROVIDER "System.Diagnostics.Eventing.FrameworkEventSource"
#define ADO_PROVIDER "Microsoft-AdoNet-SystemData"
#define SQL_CLIENT_PROVIDER "Microsoft.Data.SqlClient.EventSource"

/* Rows for the sources' inputs. */
#define FRAMEWORK_REQUEST_INPUTS                                                                                       \
    {IIS_PROVIDER, "#1", INTEREST_TARGETS, iis_start}, {IIS_PROVIDER, "#2", INTEREST_TARGETS, iis_stop},               \
        {ASPNET_PROVIDER, "#1", INTEREST_TARGETS, aspnet_enter},                                                       \
        {ASPNET_PROVIDER, "#2", INTEREST_TARGETS, aspnet_start},                                                       \
    {                                                                                                                  \
        ASPNET_PROVIDER, "#3", INTEREST_TARGETS, aspnet_stop                                                           \
    }
#define FRAMEWORK_CALL_INPUTS                                                                                          \
    {FRAMEWORK_PROVIDER, "#140", INTEREST_TARGETS, web_request_start},                                                 \
    {                                                                                                                  \
        FRAMEWORK_PROVIDER, "#141", INTEREST_TARGETS, web_request_stop                                                 \
    }
#define FRAMEWORK_QUERY_INPUTS(provider)                                                                               \
    {provider, "#1", INTEREST_TARGETS, sql_command_start},                                                             \
    {                                                                                                                  \
        provider, "#2", INTEREST_TARGETS, sql_command_stop                                                             \
    }

void iis_start(struct deriver *deriver, const struct event *event);
void iis_stop(struct deriver *deriver, const struct event *event);
void aspnet_enter(struct deriver *deriver, const struct event *event);
void aspnet_start(struct deriver *deriver, const struct event *event);
void aspnet_stop(struct deriver *deriver, const struct event *event);
void web_request_start(struct deriver *deriver, const struct event *event);
void web_request_stop(struct deriver *deriver, const struct event *event);
void sql_command_start(struct deriver *deriver, const struct event *event);
void sql_command_stop(struct deriver *deriver, const struct event *event);

/* Each does nothing on Linux. */
bool framework_requests_record(struct needs *needs, bool tapped, struct error *err);
bool framework_calls_record(struct needs *needs, bool tapped, struct error *err);
bool framework_queries_record(struct needs *needs, bool tapped, struct error *err);

/* What the sources offer them. A stop with no start does nothing. */

/* A process's requests are taken from the last of these that it has used, and from ASP.NET Core above all. */
enum request_host { HOST_NONE, HOST_ASPNET, HOST_IIS };
void hosted_request_start(struct deriver *deriver, const struct event *event, enum request_host host, uint64_t key,
                          const char *method, const char *path);
void hosted_request_stop(struct deriver *deriver, const struct event *event, uint64_t key, int64_t status);
void plain_call_start(struct deriver *deriver, const struct event *event, uint64_t key, const char *host, int64_t port,
                      const char *path);
/* `error` is "" for none. */
void plain_call_stop(struct deriver *deriver, const struct event *event, uint64_t key, const char *error);
void plain_query_start(struct deriver *deriver, const struct event *event, uint64_t key, const char *text);
void plain_query_stop(struct deriver *deriver, const struct event *event, uint64_t key, const char *error);
