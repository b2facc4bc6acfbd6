/* machine.h: what unwinding must know of the processor. */
#pragma once
#include <asm/perf_regs.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define MACHINE_CALL_SIZE 8
#define MACHINE_CODE_BEFORE 24
#define MACHINE_CODE_AFTER 4072

/* The chain of frame pointers leads past two kinds of .NET frame, and so hides their callers: a small method that keeps
 * no frame pointer, and one whose loop was compiled again in mid-call. machine_unchained_frame_size gives the size of
 * such a frame with its return address, and 0 for any other. */

#if defined(__x86_64__)
/* The kernel lists them by number: the frame pointer first, and the stack and instruction pointers last. */
#define MACHINE_PERF_REGISTERS (1ULL << PERF_REG_X86_BP | 1ULL << PERF_REG_X86_SP | 1ULL << PERF_REG_X86_IP)
#define MACHINE_DWARF_FRAME_POINTER 6
#define MACHINE_DWARF_LINK (-1)
#define MACHINE_UNWIND_IP 16
#define MACHINE_CODE_MASK UINT64_MAX
#define MACHINE_RECORD_TOPS_FRAME true

/* Whether the bytes before a return address are a call. *callee is 0 when they do not tell it. */
static inline bool machine_is_call(const uint8_t code[MACHINE_CALL_SIZE], uint64_t return_address, uint64_t *callee)
{
    int32_t distance;
    memcpy(&distance, code + 4, sizeof distance);
    *callee = code[3] == 0xE8 ? return_address + (uint64_t)(int64_t)distance : 0;
    for (int at = 1; at < MACHINE_CALL_SIZE - 1; at++)
        if (code[at] == 0xFF && (code[at + 1] & 0x38) == 0x10)
            return true;
    return *callee != 0;
}

/* An epilogue is "add rsp, N", pops, and a return or a jump. Returns what it takes off the stack, or 0 when this is
 * none. */
static inline uint32_t machine_epilogue_size(const uint8_t *at, const uint8_t *end, bool *is_framed)
{
    uint32_t size = 0;
    if (end - at > 7 && at[0] == 0x48 && (at[1] == 0x83 || at[1] == 0x81) && at[2] == 0xC4) {
        size = at[1] == 0x83 ? at[3] : at[3] | (uint32_t)at[4] << 8;
        at += at[1] == 0x83 ? 4 : 7;
    }
    for (; end - at > 2 && (at[0] == 0x5B || (at[0] == 0x41 && (at[1] & 0xFC) == 0x5C)); size += 8)
        at += at[0] == 0x41 ? 2 : 1;
    if ((*is_framed = end - at > 2 && at[0] == 0x5D)) {
        size += 8;
        at++;
    }
    bool leaves = end - at >= 2 && (at[0] == 0xC3 || at[0] == 0xE9 || (at[0] == 0xFF && at[1] == 0x25));
    return leaves && size ? size + 8 : 0;
}

/* `ip` is where a frame's code goes on, with MACHINE_CODE_BEFORE and MACHINE_CODE_AFTER bytes around it. */
static inline uint32_t machine_unchained_frame_size(const uint8_t *ip)
{
    enum { LONGEST_SMALL_METHOD = 256 };
    /* A loop asks to be compiled again with "lea rdi, [rbp-COUNTER]; mov esi, OFFSET; call". */
    const uint8_t *offset = ip[-10] == 0xBE ? ip - 10 : memcmp(ip - 7, "\x33\xF6", 2) == 0 ? ip - 7 : NULL;
    bool is_replaced = ip[-5] == 0xE8 && offset &&
                       (memcmp(offset - 4, "\x48\x8D\x7D", 3) == 0 || memcmp(offset - 7, "\x48\x8D\xBD", 3) == 0);
    /* A trap follows a call that never returns, and then comes another method. */
    const uint8_t *end = ip + (is_replaced ? MACHINE_CODE_AFTER : ip[0] == 0xCC ? 0 : LONGEST_SMALL_METHOD);
    uint32_t size = 0;
    bool is_framed = false;
    for (const uint8_t *at = ip; !size && at < end; at++)
        size = machine_epilogue_size(at, end, &is_framed);
    return is_framed == is_replaced ? size : 0;
}
#elif defined(__aarch64__)
#define MACHINE_PERF_REGISTERS                                                                                         \
    (1ULL << PERF_REG_ARM64_X29 | 1ULL << PERF_REG_ARM64_LR | 1ULL << PERF_REG_ARM64_SP | 1ULL << PERF_REG_ARM64_PC)
#define MACHINE_DWARF_FRAME_POINTER 29
#define MACHINE_DWARF_LINK 30
#define MACHINE_UNWIND_IP 32
#define MACHINE_CODE_MASK ((UINT64_C(1) << 48) - 1) /* The rest may sign a return address. */
/* The saved frame pointer and return address may lie anywhere in a frame, so they do not tell where it ends. */
#define MACHINE_RECORD_TOPS_FRAME false

static inline bool machine_is_call(const uint8_t code[MACHINE_CALL_SIZE], uint64_t return_address, uint64_t *callee)
{
    uint32_t word;
    memcpy(&word, code + 4, sizeof word);
    int64_t distance = ((int64_t)(word & 0x3FFFFFF) ^ 0x2000000) - 0x2000000;
    *callee = word >> 26 == 0x25 ? return_address - 4 + (uint64_t)(distance * 4) : 0;
    return *callee != 0 || (word & 0xFFFFFC1F) == 0xD63F0000;
}

static inline uint32_t machine_unchained_frame_size(const uint8_t *ip)
{
    (void)ip;
    return 0;
}
#else
#error "flightrec on Linux needs x86-64 or ARM64"
#endif

/* Its system calls that newer processors have only in other forms, for a table of CALL(name, first argument). */
#if defined(__x86_64__)
#define MACHINE_OLD_CALLS(CALL)                                                                                        \
    CALL(open, PATH)                                                                                                   \
    CALL(stat, PATH)                                                                                                   \
    CALL(lstat, PATH)                                                                                                  \
    CALL(access, PATH)                                                                                                 \
    CALL(unlink, PATH)                                                                                                 \
    CALL(rename, PATH)                                                                                                 \
    CALL(mkdir, PATH)                                                                                                  \
    CALL(poll, POLLED) CALL(select, OTHER) CALL(epoll_wait, OTHER) CALL(pause, OTHER) CALL(vfork, OTHER)
#else
#define MACHINE_OLD_CALLS(CALL)
#endif
