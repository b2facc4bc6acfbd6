#include "network/libraries.h"

#define POINT_AT(name) name,
struct curl_functions curl = {CURL_FUNCTIONS(POINT_AT)};
struct nats_functions nats = {NATS_FUNCTIONS(POINT_AT)};
