/* encodings.h: text that is stored otherwise than as UTF-8 is decoded, changed, and put back where it lay. */
#pragma once
#include "base/buffer.h"

enum stored_form {
    FORM_UTF16_LE,
    FORM_UTF16_BE,
    FORM_JSON, /* What lies between a string's quotes. */
    FORM_HEX,  /* Any bytes, as two digits each. */
};

/* Replaces the content of `out`. */
void stored_form_decode(enum stored_form form, const uint8_t *stored, size_t size, struct buffer *out);
/* Stores each character that differs in `changed`: what was decoded, with characters replaced by others of the same
 * length, or by as many ASCII ones. */
void stored_form_update(enum stored_form form, uint8_t *stored, size_t size, const uint8_t *changed);
