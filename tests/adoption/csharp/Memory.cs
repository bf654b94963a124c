using System.Runtime.InteropServices;

/// <summary>Counts of live bytes. Unlike the resident size, they do not depend on the host's load.</summary>
static class Memory
{
    public static long Native()
    {
        Totals totals = mallinfo2();
        return totals.Mapped + totals.Allocated;
    }

    public static long Managed()
    {
        GC.Collect();
        GC.WaitForPendingFinalizers();
        return GC.GetTotalMemory(forceFullCollection: true);
    }

    [DllImport("libc.so.6")]
    static extern Totals mallinfo2();

    [StructLayout(LayoutKind.Explicit, Size = 10 * sizeof(long))]
    struct Totals
    {
        [FieldOffset(4 * sizeof(long))] public long Mapped;
        [FieldOffset(7 * sizeof(long))] public long Allocated;
    }
}
