#include "analysis/frames.h"
#include "analysis/processes.h"
#include "base/array.h"
#include "event/builder.h"
#include "format/clr/layouts.h"
#include "support/check.h"

static void methods_read_as_they_were_written(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"Acme.Orders.Load", "Acme.Orders.Load"},
        {"Acme.Orders+Line..ctor", "Acme.Orders.Line..ctor"},
        {"Acme.Orders+<Load>d__3.MoveNext", "Acme.Orders.Load"},
        {"Acme.Orders+<Lines>d__4.System.IDisposable.Dispose", "Acme.Orders.Lines"},
        {"Acme.Orders+<Load>d__3`1[System.__Canon].MoveNext", "Acme.Orders.Load"},
        {"Acme.Orders+<>c.<Load>b__3_0", "Acme.Orders.Load (lambda)"},
        {"Acme.Orders+<>c__DisplayClass3_0+<<Load>b__0>d.MoveNext", "Acme.Orders.Load (lambda)"},
        {"Acme.Orders+<>c.<.cctor>b__9_0", "Acme.Orders..cctor (lambda)"},
        {"Acme.Orders.<Load>g__Parse|3_1", "Acme.Orders.Load.Parse"},
        {"Acme.Orders+<<Load_All>g___Parse|3_1>d.MoveNext", "Acme.Orders.Load_All._Parse"},
        {"Program.<Main>$", "Program.Main"},
        {"Program+<<Main>$>d__0.MoveNext", "Program.Main"},
        {"Program+<>c+<<<Main>$>b__0_1>d.MoveNext", "Program.Main (lambda)"},
        {"Acme.Cache`2[System.__Canon,Acme.Orders+<Load>d__3].Get", "Acme.Cache.Get"},
        {"Acme.Cache`1+Entry[System.Int32].get_Age", "Acme.Cache.Entry.get_Age"},
        {"Acme.<Orders>F5C1A9__Helper.Run", "Acme.Helper.Run"},
        {"<PrivateImplementationDetails>.ComputeStringHash", "<PrivateImplementationDetails>.ComputeStringHash"},
        {"instance void [Shop] Acme.Orders+<Load>d__3::MoveNext()[Optimized]", "Acme.Orders.Load"},
        {"int32 [Shop] Acme.Orders::Count(class [Shop]Acme.Line)[QuickJitted]", "Acme.Orders.Count"},
        {"<>c", "<>c"},
        {"<<<<", "<<<<"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer name = {0};
        frame_append_as_written(&name, cases[i][0]);
        assert_string_equal(buffer_text(&name), cases[i][1]);
        buffer_free(&name);
    }
}

static void libraries_are_known_by_a_whole_first_word(void **state)
{
    (void)state;
    assert_true(frame_is_dotnet_library("System.Threading.Monitor.Wait"));
    assert_true(frame_is_dotnet_library("Interop+Sys.Read"));
    assert_true(frame_is_dotnet_library("Npgsql.dll"));
    assert_false(frame_is_dotnet_library("SystemOfRecord.Orders.Load"));
    assert_true(frame_is_system_module("\\Device\\HarddiskVolume2\\WINDOWS\\System32\\ntdll.dll"));
    assert_false(frame_is_system_module("C:\\Shop\\resize.dll"));
}

static void learn_method(struct processes *table, const char *event_name, int64_t time, int64_t start, const char *name)
{
    struct event_builder builder = {0};
    builder_begin(&builder, CLR_PROVIDER, event_name);
    builder_int(&builder, "MethodStartAddress", start);
    builder_int(&builder, "MethodSize", 0x20);
    builder_text(&builder, "MethodNamespace", "Shop.Cart");
    builder_text(&builder, "MethodName", name);
    struct event *event = builder_finish(&builder, time, NULL);
    event->pid = 7;
    assert_true(processes_learn(table, event));
    builder_free(&builder);
}

static const char *name_at(struct processes *table, uint32_t pid, uint64_t address, int64_t time)
{
    const struct code_range *code = processes_find_function(table, pid, address, time);
    return code ? processes_text(table, code->name_at) : "";
}

static void an_address_names_the_method_that_held_it_then(void **state)
{
    (void)state;
    struct processes table = {0};
    learn_method(&table, "MethodLoadVerbose", 100, 0x2000, "Pay");
    learn_method(&table, "MethodLoadVerbose", 200, 0x2000, "Refund");
    learn_method(&table, "MethodDCEndVerbose", 300, 0x1000, "Add");
    assert_string_equal(name_at(&table, 7, 0x0FFF, 50), "");
    assert_string_equal(name_at(&table, 7, 0x1000, 50), "Shop.Cart.Add");
    assert_string_equal(name_at(&table, 7, 0x101F, 50), "Shop.Cart.Add");
    assert_string_equal(name_at(&table, 7, 0x1020, 50), "");
    assert_string_equal(name_at(&table, 8, 0x1000, 50), "");
    assert_string_equal(name_at(&table, 7, 0x2008, 50), "Shop.Cart.Pay");
    assert_string_equal(name_at(&table, 7, 0x2008, 150), "Shop.Cart.Pay");
    assert_string_equal(name_at(&table, 7, 0x2008, 250), "Shop.Cart.Refund");
    processes_free(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(methods_read_as_they_were_written),
        cmocka_unit_test(libraries_are_known_by_a_whole_first_word),
        cmocka_unit_test(an_address_names_the_method_that_held_it_then),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
