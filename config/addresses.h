/* addresses.h: the settings that name a server. No message repeats the value, since it may hold a secret. */
#pragma once
#include "base/buffer.h"

#define S3_SCHEME "s3://"

bool address_check_webhook(const char *text, struct error *err); /* http(s)://..., or $NAME. */
bool address_check_http(const char *text, struct error *err);
bool address_check_endpoint(const char *text, struct error *err);
bool address_check_bucket(const char *text, struct error *err); /* s3://BUCKET[/PREFIX] */
bool address_check_nats(const char *text, struct error *err);   /* One or more, with commas between. */
bool address_check_group(const char *text, struct error *err);

/* The length of the scheme, host and port. A webhook's secret lies after them. */
size_t address_origin_length(const char *url);
/* How much of any setting's text a message may repeat: up to a URL's scheme. */
size_t address_quotable_length(const char *text);
