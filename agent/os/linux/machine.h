/* machine.h: what unwinding must know of the processor. */
#pragma once
#include <asm/perf_regs.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define MACHINE_CALL_SIZE 8

#if defined(__x86_64__)
/* The kernel lists them by number: the frame pointer first, and the stack and instruction pointers last. */
#define MACHINE_PERF_REGISTERS (1ULL << PERF_REG_X86_BP | 1ULL << PERF_REG_X86_SP | 1ULL << PERF_REG_X86_IP)
#define MACHINE_DWARF_FRAME_POINTER 6
#define MACHINE_DWARF_LINK (-1)
#define MACHINE_UNWIND_IP 16
#define MACHINE_CODE_MASK UINT64_MAX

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
#elif defined(__aarch64__)
#define MACHINE_PERF_REGISTERS                                                                                         \
    (1ULL << PERF_REG_ARM64_X29 | 1ULL << PERF_REG_ARM64_LR | 1ULL << PERF_REG_ARM64_SP | 1ULL << PERF_REG_ARM64_PC)
#define MACHINE_DWARF_FRAME_POINTER 29
#define MACHINE_DWARF_LINK 30
#define MACHINE_UNWIND_IP 32
#define MACHINE_CODE_MASK ((UINT64_C(1) << 48) - 1) /* The rest may sign a return address. */

static inline bool machine_is_call(const uint8_t code[MACHINE_CALL_SIZE], uint64_t return_address, uint64_t *callee)
{
    uint32_t word;
    memcpy(&word, code + 4, sizeof word);
    int64_t distance = ((int64_t)(word & 0x3FFFFFF) ^ 0x2000000) - 0x2000000;
    *callee = word >> 26 == 0x25 ? return_address - 4 + (uint64_t)(distance * 4) : 0;
    return *callee != 0 || (word & 0xFFFFFC1F) == 0xD63F0000;
}
#else
#error "flightrec on Linux needs x86-64 or ARM64"
#endif

/* Its system calls that newer processors have only in other forms, for a table of CALL(name, first argument). */
#if defined(__x86_64__)
#define MACHINE_OLD_CALLS(CALL)                                                                                        \
    CALL(open, PATH)                                                                                                   \
    CALL(stat, PATH) CALL(lstat, PATH) CALL(access, PATH) CALL(unlink, PATH) CALL(rename, PATH) CALL(mkdir, PATH)      \
        CALL(poll, POLLED) CALL(select, OTHER) CALL(epoll_wait, OTHER) CALL(pause, OTHER) CALL(vfork, OTHER)
#else
#define MACHINE_OLD_CALLS(CALL)
#endif
