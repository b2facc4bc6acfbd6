/* usdt_arguments.h: from the assembler operands in a probe's note to the fetch arguments of a uprobe. */
#pragma once
#include "base/buffer.h"

/* Finds a variable's place as an offset in the program's file, counted as if it lay in the probe's segment. */
struct symbol_finder {
    bool (*find)(struct symbol_finder *finder, const char *name, uint64_t *offset);
};

/* Appends " NAME=FETCH:TYPE" for each of `operands`, such as "8@%rdi -4@-20(%rbp)".
 *
 * `names` is a list such as "url:string,code", or NULL. Arguments that it does not name are arg1, arg2 and so on.
 * A note does not tell a pointer from a number, so with no list each argument that could be a pointer is also read as
 * text, into argN_text. An operand that the kernel cannot fetch is left out, and counted in *skipped.
 * A bad list is CAUSE_USAGE. */
bool usdt_append_arguments(const char *operands, const char *names, struct symbol_finder *symbols, struct buffer *out,
                           unsigned *skipped, struct error *err);
