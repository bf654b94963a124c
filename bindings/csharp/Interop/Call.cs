using System.Runtime.InteropServices;

namespace Lockstep;

/// <summary>One call into the library. It holds what the arguments point to, so that neither the
/// collector nor another thread can free that meanwhile.</summary>
internal sealed unsafe class Call : IDisposable
{
    private List<Handle>? handles;
    private List<nint>? blocks;

    public static string? Text(byte* text) => Marshal.PtrToStringUTF8((nint)text);

    public static void Check(Status status)
    {
        Callback.Rethrow();
        if (status == Status.Ok)
        {
            return;
        }
        string message = Native.lk_last_error()!;
        throw status == Status.Interrupted
            ? new OperationCanceledException(message)
            : new LockstepException(status, message);
    }

    public nint Hold(Handle? handle)
    {
        if (handle is null)
        {
            return 0;
        }
        nint pointer = handle.Acquire();
        (handles ??= []).Add(handle);
        return pointer;
    }

    public nint Hold(Variable? variable)
    {
        Hold(variable?.Graph.Handle);
        return variable?.Pointer ?? 0;
    }

    public byte* Hold(string? text)
    {
        if (text is not null && text.Contains('\0'))
        {
            throw new ArgumentException("A name or a path may not have a null character.");
        }
        return (byte*)Own(Marshal.StringToCoTaskMemUTF8(text));
    }

    public nint* Hold(IReadOnlyList<Variable?>? list) => HoldEach(list, Hold);

    public nint* Hold(IReadOnlyList<Resource?>? list) => HoldEach(list, each => Hold(each?.Handle));

    public byte** Hold(IReadOnlyList<string?>? list) => (byte**)HoldEach(list, each => (nint)Hold(each));

    public void Dispose()
    {
        blocks?.ForEach(Marshal.FreeCoTaskMem);
        handles?.ForEach(handle => handle.DangerousRelease());
    }

    private nint Own(nint block)
    {
        (blocks ??= []).Add(block);
        return block;
    }

    private nint* HoldEach<T>(IReadOnlyList<T>? list, Func<T, nint> hold)
    {
        if (list is null)
        {
            return null;
        }
        int count = list.Count;
        var pointers = (nint*)Own(Marshal.AllocCoTaskMem(checked(count * sizeof(nint))));
        for (int i = 0; i < count; i++)
        {
            pointers[i] = hold(list[i]);
        }
        return pointers;
    }
}
