/* What comes from other hosts, from a store and from the network process, and a file of credentials. */
#include "base/text.h"
#include "network/credentials.h"
#include "network/fleet_message.h"
#include "network/frame.h"
#include "network/s3.h"
#include <stdlib.h>

static void parse_frames(const uint8_t *data, size_t size)
{
    struct buffer bytes = {0};
    buffer_append(&bytes, data, size);
    for (struct frame frame; frame_parse(&bytes, &frame) == FRAME_WHOLE; buffer_consume(&bytes, frame.length)) {
        if (frame.length > bytes.size || frame.data + frame.size != bytes.data + frame.length)
            abort();
        json_decref(frame.head);
    }
    buffer_free(&bytes);
}

static void parse_listing(const char *text)
{
    struct string_list names = {0};
    char *last = NULL;
    s3_parse_listing(text, &names, &last, NULL);
    for (size_t i = 0; i < names.count; i++)
        if (strpbrk(names.items[i], "/\\:") || *names.items[i] == '.')
            abort();
    string_list_free(&names);
    free(last);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fleet_message message;
    struct incident_id id;
    fleet_message_parse(FLEET_HOSTS, data, size, &message, NULL);
    if (fleet_message_parse(FLEET_REQUESTS, data, size, &message, NULL) &&
        (!incident_id_parse(message.incident.text, &id) || message.after < 0))
        abort();
    parse_frames(data, size);
    char *text = text_copy_part((const char *)data, size);
    parse_listing(text);
    json_decref(credentials_parse(text));
    free(text);
    return 0;
}
