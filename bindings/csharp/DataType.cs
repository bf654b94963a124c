using System.Runtime.InteropServices;

namespace Lockstep;

/// <summary>The type of a value's elements. Later releases may add values.</summary>
public enum DataType
{
    /// <summary><see cref="float"/>.</summary>
    Float32 = Native.LK_FLOAT32,
    /// <summary><see cref="double"/>.</summary>
    Float64 = Native.LK_FLOAT64,
    /// <summary>.NET has no such type, so cast a variable to read it.</summary>
    BFloat16 = Native.LK_BFLOAT16,
    /// <summary><see cref="int"/>.</summary>
    Int32 = Native.LK_INT32,
    /// <summary><see cref="long"/>.</summary>
    Int64 = Native.LK_INT64,
    /// <summary><see cref="bool"/>.</summary>
    Bool = Native.LK_BOOL,
}

internal static class Element<T> where T : unmanaged
{
    public static DataType Type => default(T) switch
    {
        float => DataType.Float32,
        double => DataType.Float64,
        int => DataType.Int32,
        long => DataType.Int64,
        bool => DataType.Bool,
        _ => throw new ArgumentException($"Elements are float, double, int, long or bool, but not {typeof(T).Name}."),
    };

    public static unsafe nint Bytes(int count) => (nint)count * sizeof(T);

    /// <summary>For <c>fixed</c>, which would give null for no elements. The library refuses that.</summary>
    public static ref T First(ReadOnlySpan<T> elements) =>
        ref MemoryMarshal.GetReference(elements.IsEmpty ? Array.Empty<T>() : elements);

    /// <summary>The library checks sizes alone, and those of float and int are alike.</summary>
    public static void Expect(DataType actual)
    {
        if (actual != Type)
        {
            throw new LockstepException(Status.Shape, $"the elements are {actual}, not {Type}");
        }
    }
}
