#include "builtin/ending.h"

/* Linux's numbers, since a recording is also read on Windows: those whose default action dumps core, but for
 * SIGQUIT, which a person sends. */
enum { ILLEGAL = 4, TRAP = 5, ABORT = 6, BUS = 7, ARITHMETIC = 8, SEGMENT = 11, CPU_LIMIT = 24, FILE_LIMIT = 25 };
enum { BAD_SYSTEM_CALL = 31 };

#define NT_NO_MEMORY 0xC0000017u
#define NT_COMMITMENT_LIMIT 0xC000012Du
#define NT_CONTROL_C_EXIT 0xC000013Au
#define NT_BREAKPOINT 0x80000003u
#define DEBUGGER_TERMINATED 0x40010004u /* Also what a process gets at log-off and shutdown. */
#define CLR_UNHANDLED_EXCEPTION 0xE0434352u
#define OLD_CLR_UNHANDLED_EXCEPTION 0xE0434F4Du /* Before .NET Framework 4. */
#define CLR_FAIL_FAST 0x80131623u
#define CLR_ENGINE_FAILURE 0x80131506u
#define CLR_STACK_OVERFLOW 0x800703E9u
#define CPP_UNHANDLED_EXCEPTION 0xE06D7363u

static const char *cause_of_signal(int signal)
{
    switch (signal) {
    case ILLEGAL:
    case TRAP:
    case ABORT:
    case BUS:
    case ARITHMETIC:
    case SEGMENT:
    case CPU_LIMIT:
    case FILE_LIMIT:
    case BAD_SYSTEM_CALL:
        return "crash";
    default:
        return "killed";
    }
}

/* Linux's codes end at 255, so the larger ones are Windows'. */
static const char *cause_of_code(uint32_t code)
{
    switch (code) {
    case 0:
        return "ok";
    case NT_NO_MEMORY:
    case NT_COMMITMENT_LIMIT:
        return "oom";
    case NT_CONTROL_C_EXIT:
    case DEBUGGER_TERMINATED:
        return "killed";
    case NT_BREAKPOINT:
    case CLR_UNHANDLED_EXCEPTION:
    case OLD_CLR_UNHANDLED_EXCEPTION:
    case CLR_FAIL_FAST:
    case CLR_ENGINE_FAILURE:
    case CLR_STACK_OVERFLOW:
    case CPP_UNHANDLED_EXCEPTION:
        return "crash";
    default:
        return code >> 16 == 0xC000u ? "crash" : "error";
    }
}

const char *ending_cause(const struct ending *ending)
{
    if (ending->is_known && !ending->status.signal)
        return cause_of_code((uint32_t)ending->status.code);
    if (ending->is_out_of_memory)
        return "oom";
    return ending->is_known ? cause_of_signal(ending->status.signal) : "unknown";
}

void ending_add_fields(const struct ending *ending, struct event_builder *builder)
{
    builder_text(builder, "cause", ending_cause(ending));
    if (ending->is_known && ending->status.signal)
        builder_int(builder, "signal", ending->status.signal);
    else if (ending->is_known)
        builder_int(builder, "code", (uint32_t)ending->status.code);
}
