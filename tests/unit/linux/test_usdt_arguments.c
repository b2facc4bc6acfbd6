#include "base/array.h"
#include "session/tracefs/usdt_arguments.h"
#include "support/check.h"

static bool find_counter(struct symbol_finder *finder, const char *name, uint64_t *offset)
{
    (void)finder;
    *offset = 0x4000;
    return strcmp(name, "counter") == 0;
}

static void operands_become_fetch_arguments(void **state)
{
    (void)state;
    static const struct {
        const char *operands, *names, *expected;
        unsigned skipped;
    } cases[] = {
        {"", NULL, "", 0},
        {"-4@%esi 1@%al 2@%r10w -8@%r8", NULL, " arg1=%si:s32 arg2=%ax:u8 arg3=%r10:u16 arg4=%r8:s64", 0},
        {"-4@-20(%rbp) 4@(%rax) -4@$-5", NULL, " arg1=-20(%bp):s32 arg2=+0(%ax):u32 arg3=\\-5:s32", 0},
        {"4@counter(%rip) 4@8+counter(%rip) 4@counter+4(%rip)", NULL,
         " arg1=@+0x4000:u32 arg2=@+0x4008:u32 arg3=@+0x4004:u32", 0},
        {"8@%rdi", NULL, " arg1=%di:u64 arg1_text=+0(%di):string", 0},
        {"8@16(%rsp) 8@%rdi 8@%rsi", "url:string, size", " url=+0(+16(%sp)):string size=%di:u64 arg3=%si:u64", 0},
        {"-4@x3 -4@[sp, 28] 4@[x0] -4@7", NULL, " arg1=%x3:s32 arg2=+28(%sp):s32 arg3=+0(%x0):u32 arg4=\\7:s32", 0},
        {"4@(%rax,%rbx,4) 8f@%xmm0 4@gone(%rip) 1@%ah 3@%eax 4@%eax", NULL, " arg6=%ax:u32", 5},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer out = {0};
        struct error err;
        unsigned skipped = 0;
        struct symbol_finder symbols = {find_counter};
        assert_ok(usdt_append_arguments(cases[i].operands, cases[i].names, &symbols, &out, &skipped, &err), err);
        assert_string_equal(buffer_text(&out), cases[i].expected);
        assert_int_equal(skipped, cases[i].skipped);
        buffer_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(operands_become_fetch_arguments)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
