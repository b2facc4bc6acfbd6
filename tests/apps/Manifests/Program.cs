// Saves the manifests that EventSource would send to ETW into a folder, then writes each event once.
using System.Diagnostics.Tracing;
using System.Reflection;
using System.Reflection.Emit;

Type large = LargeSource.Define();
File.WriteAllText(Path.Combine(args[0], "types.xml"), EventSource.GenerateManifest(typeof(TypesSource), ""));
File.WriteAllText(Path.Combine(args[0], "large.xml"), EventSource.GenerateManifest(large, ""));

using var source = new TypesSource();
var id = new Guid("01020304-0506-0708-090a-0b0c0d0e0f10");
var time = new DateTime(2026, 1, 2, 3, 4, 5, DateTimeKind.Utc);
source.Numbers(-1, 2, -3, 4, -5, 6, long.MinValue, ulong.MaxValue, 1.5f, -2.25);
source.NumbersAsBytes(-1, 2, -3, 4, -5, 6, long.MinValue, ulong.MaxValue, 1.5f, -2.25, []);
source.Others("naïve 😀", "", true, id, time, Colour.Blue, Access.Read | Access.Write);
source.OthersAsBytes("naïve 😀", "", true, id, time, Colour.Blue, Access.Read | Access.Write, []);
source.Blob(Size.Large, [1, 2, 255], 7);
source.RequestStart();
source.RequestStop();
source.Renamed();

using var instance = (EventSource)Activator.CreateInstance(large)!;
large.GetMethod(LargeSource.NameOf(LargeSource.Events))!.Invoke(instance, ["last"]);

internal enum Colour { Red, Blue }

internal enum Size : byte { Small, Large }

[Flags]
internal enum Access { None = 0, Read = 1, Write = 2 }

// EventPipe describes no fields for an event with a byte[], so each ...AsBytes twin shows its original's payload.
[EventSource(Name = "Test-Types")]
internal sealed class TypesSource : EventSource
{
    public static class Tasks
    {
        public const EventTask Transfer = (EventTask)1;
    }

    public static class Keywords
    {
        public const EventKeywords Network = (EventKeywords)4;
    }

    [Event(1)]
    public void Numbers(sbyte a, byte b, short c, ushort d, int e, uint f, long g, ulong h, float i, double j) =>
        WriteEvent(1, new object[] { a, b, c, d, e, f, g, h, i, j });

    [Event(2)]
    public void NumbersAsBytes(
        sbyte a, byte b, short c, ushort d, int e, uint f, long g, ulong h, float i, double j, byte[] tail) =>
        WriteEvent(2, new object[] { a, b, c, d, e, f, g, h, i, j, tail });

    [Event(3)]
    public void Others(string text, string empty, bool flag, Guid id, DateTime time, Colour colour, Access access) =>
        WriteEvent(3, new object[] { text, empty, flag, id, time, colour, access });

    [Event(4)]
    public void OthersAsBytes(
        string text, string empty, bool flag, Guid id, DateTime time, Colour colour, Access access, byte[] tail) =>
        WriteEvent(4, new object[] { text, empty, flag, id, time, colour, access, tail });

    [Event(5)]
    public void Blob(Size size, byte[] data, int after) => WriteEvent(5, new object[] { size, data, after });

    [Event(6)]
    public void RequestStart() => WriteEvent(6);

    [Event(7)]
    public void RequestStop() => WriteEvent(7);

    [Event(8, Task = Tasks.Transfer, Opcode = EventOpcode.Send, Keywords = Keywords.Network)]
    public void Renamed() => WriteEvent(8);
}

// A source with so many events that its manifest needs many chunks.
internal static class LargeSource
{
    public const int Events = 1200;

    public static string NameOf(int id) => $"AnEventWithARatherLongName{id}";

    public static Type Define()
    {
        TypeBuilder type = AssemblyBuilder.DefineDynamicAssembly(new AssemblyName("Large"), AssemblyBuilderAccess.Run)
            .DefineDynamicModule("Large")
            .DefineType("TestLarge", TypeAttributes.Public | TypeAttributes.Sealed, typeof(EventSource));
        MethodInfo write = typeof(EventSource).GetMethod(
            "WriteEvent", BindingFlags.Instance | BindingFlags.NonPublic, [typeof(int), typeof(string)])!;
        for (int id = 1; id <= Events; id++)
        {
            MethodBuilder method = type.DefineMethod(NameOf(id), MethodAttributes.Public, null, [typeof(string)]);
            method.DefineParameter(1, ParameterAttributes.None, "text");
            method.SetCustomAttribute(
                new CustomAttributeBuilder(typeof(EventAttribute).GetConstructor([typeof(int)])!, [id]));
            ILGenerator body = method.GetILGenerator();
            body.Emit(OpCodes.Ldarg_0);
            body.Emit(OpCodes.Ldc_I4, id);
            body.Emit(OpCodes.Ldarg_1);
            body.Emit(OpCodes.Call, write);
            body.Emit(OpCodes.Ret);
        }
        return type.CreateType();
    }
}
