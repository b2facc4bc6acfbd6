/* guid.h: GUIDs in Windows' memory order, as ETW and EventPipe store them. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct guid {
    uint8_t bytes[16];
};

struct guid_text {
    char text[37];
};

struct guid_text guid_text(const struct guid *guid); /* Lower case, no braces. */
bool guid_parse(const char *text, struct guid *out); /* Braces are optional. */
bool guid_equal(const struct guid *a, const struct guid *b);
bool guid_is_zero(const struct guid *guid);
