using System.Runtime.ExceptionServices;
using System.Runtime.InteropServices;

namespace Lockstep;

/// <summary>A delegate as the <c>user</c> of a callback. An exception cannot pass through C, so it
/// waits here until the call that ran the delegate returns.</summary>
internal sealed unsafe class Callback(Delegate target) : IDisposable
{
    [ThreadStatic]
    private static ExceptionDispatchInfo? thrown;

    private GCHandle root = GCHandle.Alloc(target);

    public delegate void Lister(delegate* unmanaged<void*, byte*, void> each, void* user);

    public delegate nint Cell(nint x, nint* before, nint* now, bool reverse);

    public void* User => (void*)GCHandle.ToIntPtr(root);

    /// <summary>The default log, which writes as the program does.</summary>
    public static void Print(string line) => Console.Error.WriteLine($"lockstep: {line}");

    public static void EachLine(Action<string> each, Lister list)
    {
        using var callback = new Callback(each);
        list(&OnLine, callback.User);
    }

    public static List<string> Lines(Lister list)
    {
        List<string> lines = [];
        EachLine(lines.Add, list);
        return lines;
    }

    [UnmanagedCallersOnly]
    public static void OnLine(void* user, byte* line) =>
        Guard<Action<string>>(user, each => each(Call.Text(line)!));

    [UnmanagedCallersOnly]
    public static Status OnReport(void* user, lk_report* report) =>
        Guard<Action<Report>>(user, each => each(new Report(report)));

    [UnmanagedCallersOnly]
    public static nint OnCell(void* user, nint x, nint* before, nint* now, bool reverse)
    {
        nint output = 0;
        Guard<Cell>(user, cell => output = cell(x, before, now, reverse));
        return output;
    }

    public static void Rethrow()
    {
        (ExceptionDispatchInfo? waiting, thrown) = (thrown, null);
        waiting?.Throw();
    }

    public void Dispose() => root.Free();

    private static Status Guard<T>(void* user, Action<T> run)
    {
        ExceptionDispatchInfo? earlier = thrown; // it is not for the calls that this delegate makes
        thrown = null;
        try
        {
            run((T)GCHandle.FromIntPtr((nint)user).Target!);
            return Status.Ok;
        }
        catch (Exception error)
        {
            earlier ??= ExceptionDispatchInfo.Capture(error);
            return Status.Argument;
        }
        finally
        {
            thrown = earlier;
        }
    }
}
