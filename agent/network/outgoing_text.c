#include "network/outgoing_text.h"
#include "base/array.h"
#include "base/text.h"
#include "base/unicode.h"
#include "redact/secrets.h"
#include <stdlib.h>

json_t *outgoing_text(const char *text, size_t limit)
{
    char *copy = text_copy(text);
    if (!copy)
        return NULL;
    struct secrets secrets = {0};
    struct buffer printable = {0};
    secrets_remove(&secrets, (struct span){copy, copy + strlen(copy)});
    utf8_append_printable(&printable, copy, strlen(copy));
    const char *whole = buffer_text(&printable);
    json_t *string = secrets.failed || printable.failed
                         ? NULL
                         : json_stringn(whole, utf8_valid_prefix(whole, LESSER(printable.size, limit)));
    secrets_free(&secrets);
    buffer_free(&printable);
    free(copy);
    return string;
}
