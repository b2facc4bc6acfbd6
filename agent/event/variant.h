/* variant.h: the layout of a FIELD_VARIANT, shared by builder.c and value.c: a tag byte, then what is listed here. */
#pragma once

enum variant_tag {
    VARIANT_NULL,
    VARIANT_FALSE,
    VARIANT_TRUE,
    VARIANT_INT,   /* i64 */
    VARIANT_FLOAT, /* double */
    VARIANT_HEX,   /* u64 */
    VARIANT_TEXT,  /* u32 size, bytes */
    VARIANT_LIST,  /* u32 count, variants */
    VARIANT_MAP,   /* u32 count, then for each a NUL-ended name in valid UTF-8 and a variant */
};
