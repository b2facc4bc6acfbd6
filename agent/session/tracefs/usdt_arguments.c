#include "session/tracefs/usdt_arguments.h"
#include "base/array.h"
#include "base/text.h"
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define PART_CAPACITY 160
#define MAX_NAME_SIZE 26
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* The kernel names x86 registers by their 16-bit names, and r8 to r15 with no suffix. */
static bool x86_register(const char *name, size_t size, char out[8])
{
    static const char *const classic[][5] = {
        {"ax", "rax", "eax", "al"},  {"bx", "rbx", "ebx", "bl"},  {"cx", "rcx", "ecx", "cl"},
        {"dx", "rdx", "edx", "dl"},  {"si", "rsi", "esi", "sil"}, {"di", "rdi", "edi", "dil"},
        {"bp", "rbp", "ebp", "bpl"}, {"sp", "rsp", "esp", "spl"},
    };
    for (size_t i = 0; i < COUNT_OF(classic); i++)
        for (const char *const *alias = classic[i]; *alias; alias++)
            if (strlen(*alias) == size && memcmp(*alias, name, size) == 0)
                return snprintf(out, 8, "%s", classic[i][0]) > 0;
    size_t digits = name[0] == 'r' ? strspn(name + 1, "0123456789") : 0;
    return digits > 0 && digits <= 2 && size <= digits + 2 && snprintf(out, 8, "%.*s", (int)digits + 1, name) > 0;
}

/* "NAME", "NAME+8" or "8+NAME", before "(%rip)". */
static bool translate_variable(const char *text, struct symbol_finder *symbols, char out[PART_CAPACITY])
{
    char name[PART_CAPACITY], *rest;
    int64_t before = strtoll(text, &rest, 0);
    rest += rest != text && *rest == '+';
    size_t size = strcspn(rest, "+-(");
    snprintf(name, sizeof name, "%.*s", (int)size, rest);
    uint64_t offset;
    if (!symbols->find(symbols, name, &offset))
        return false;
    offset += (uint64_t)before + (uint64_t)strtoll(rest + size, NULL, 0);
    return snprintf(out, PART_CAPACITY, "@+0x%" PRIx64, offset) > 0;
}

static bool translate_x86(const char *operand, struct symbol_finder *symbols, char out[PART_CAPACITY])
{
    char name[8], *rest;
    if (operand[0] == '%')
        return x86_register(operand + 1, strlen(operand + 1), name) && snprintf(out, PART_CAPACITY, "%%%s", name) > 0;
    if (text_ends_with(operand, "(%rip)"))
        return translate_variable(operand, symbols, out);
    long long offset = strtoll(operand, &rest, 0);
    size_t size = text_starts_with(rest, "(%") ? strcspn(rest + 2, ",)") : 0;
    return size > 0 && rest[2 + size] == ')' && x86_register(rest + 2, size, name) &&
           snprintf(out, PART_CAPACITY, "%+lld(%%%s)", offset, name) > 0;
}

/* "x3", "[sp]" or "[x0, 16]". */
static bool translate_arm(const char *operand, char out[PART_CAPACITY])
{
    bool is_memory = operand[0] == '[';
    const char *name = operand + is_memory;
    int size = (int)strspn(name, "xsp0123456789");
    if (size < 2 || size > 3)
        return false;
    if (!is_memory)
        return !name[size] && snprintf(out, PART_CAPACITY, "%%%s", name) > 0;
    char *rest;
    long long offset = strtoll(name + size + strspn(name + size, ", #"), &rest, 0);
    return *rest == ']' && snprintf(out, PART_CAPACITY, "%+lld(%%%.*s)", offset, size, name) > 0;
}

static bool translate(const char *operand, struct symbol_finder *symbols, char out[PART_CAPACITY])
{
    char *rest;
    const char *digits = operand + (operand[0] == '$');
    long long constant = strtoll(digits, &rest, 0);
    if (rest != digits && !*rest)
        return snprintf(out, PART_CAPACITY, "\\%lld", constant) > 0;
    return strchr(operand, '%') ? translate_x86(operand, symbols, out) : translate_arm(operand, out);
}

/* Operands are parted by spaces, but an ARM one has a space inside its brackets. */
static const char *next_operand(const char *text, char out[PART_CAPACITY])
{
    size_t size = strcspn(text, " [");
    size += text[size] == '[' ? strcspn(text + size, "]") : 0;
    size += strcspn(text + size, " ");
    snprintf(out, PART_CAPACITY, "%.*s", (int)size, text);
    return text + size + strspn(text + size, " ");
}

struct argument {
    char name[PART_CAPACITY];
    bool is_text;
};

/* Takes the list's next entry, if it has one. */
static bool next_name(const char **names, unsigned number, struct argument *out, struct error *err)
{
    *out = (struct argument){0};
    snprintf(out->name, sizeof out->name, "arg%u", number);
    if (!*names || !**names)
        return true;
    const char *entry = *names + strspn(*names, " "), *rest = entry + strspn(entry, NAME_CHARACTERS);
    size_t size = (size_t)(rest - entry);
    out->is_text = text_starts_with(rest, ":string");
    rest += out->is_text ? strlen(":string") : 0;
    rest += strspn(rest, " ");
    if (size == 0 || size > MAX_NAME_SIZE || isdigit((unsigned char)entry[0]) || (*rest && *rest != ','))
        return error_set(err, CAUSE_USAGE,
                         "\"%.*s\" is not an argument's name; write NAME or NAME:string, in at most %d letters, "
                         "digits and underscores",
                         (int)strcspn(entry, ","), entry, MAX_NAME_SIZE);
    snprintf(out->name, sizeof out->name, "%.*s", (int)size, entry);
    *names = rest + (*rest == ',');
    return true;
}

bool usdt_append_arguments(const char *operands, const char *names, struct symbol_finder *symbols, struct buffer *out,
                           unsigned *skipped, struct error *err)
{
    unsigned count = 0;
    for (operands += strspn(operands, " "); *operands;) {
        char operand[PART_CAPACITY], fetch[PART_CAPACITY], *at;
        struct argument argument;
        operands = next_operand(operands, operand);
        if (!next_name(&names, ++count, &argument, err))
            return false;
        /* The size in bytes comes first, negative for a signed number. An "f" after it marks a float. */
        long size = strtol(operand, &at, 10), bytes = labs(size);
        if (*at != '@' || (bytes != 1 && bytes != 2 && bytes != 4 && bytes != 8) || !translate(at + 1, symbols, fetch))
            ++*skipped;
        else if (argument.is_text)
            buffer_printf(out, " %s=+0(%s):string", argument.name, fetch);
        else if (names || size != (long)sizeof(void *) || fetch[0] == '\\')
            buffer_printf(out, " %s=%s:%c%ld", argument.name, fetch, size < 0 ? 's' : 'u', 8 * bytes);
        else
            buffer_printf(out, " %s=%s:u%ld %s_text=+0(%s):string", argument.name, fetch, 8 * bytes, argument.name,
                          fetch);
    }
    if (names && *names)
        return error_set(err, CAUSE_USAGE, "the probe has %u argument(s), and more are named", count);
    return !out->failed || error_no_memory(err);
}
