using System.Runtime.InteropServices;

namespace Lockstep;

/// <summary>How <see cref="Communicator.AllReduce"/> combines values.</summary>
public enum Reduction
{
    /// <summary>Their sum.</summary>
    Sum = Native.LK_SUM,
    /// <summary>The least.</summary>
    Min = Native.LK_MIN,
    /// <summary>The greatest.</summary>
    Max = Native.LK_MAX,
}

/// <summary>The ranks that mpirun or srun started, or else this process alone. All its calls are collective.
/// It, and all that trains on it, serves one thread at a time. It ends with the process.</summary>
public sealed unsafe class Communicator
{
    private static readonly object Starting = new();
    private static Communicator? world;

    private readonly Handle handle;
    // Freeing these is collective, so the collector may not choose the time.
    private readonly List<Handle> members = [];
    private readonly PosixSignalRegistration termination;
    private volatile PosixSignalContext? terminated;
    private volatile bool crashed;

    private Communicator(string options)
    {
        handle = Handle.Create(result => Native.lk_comm_create(options, result), Native.lk_comm_destroy);
        (Rank, Size) = (Native.lk_comm_rank(handle), Native.lk_comm_size(handle));
        termination = PosixSignalRegistration.Create(PosixSignal.SIGTERM, context => terminated = context);
        AppDomain.CurrentDomain.UnhandledException += (_, _) => crashed = true;
        AppDomain.CurrentDomain.ProcessExit += (_, _) => Leave();
    }

    /// <summary>The ranks, which are joined at the first use.</summary>
    public static Communicator World => Join();

    /// <summary>This process's, from 0.</summary>
    public int Rank { get; }

    /// <summary>The number of ranks.</summary>
    public int Size { get; }

    /// <summary>Joins the ranks, unless that has been done.</summary>
    /// <param name="timeout">How long a rank may be silent, or busy while the others wait. By default 300 s.</param>
    public static Communicator Join(TimeSpan? timeout = null)
    {
        lock (Starting)
        {
            return world ??= new Communicator(Options.Text(new { timeout }));
        }
    }

    /// <summary>Replaces the values by their combination over the ranks, with the same bits on all.</summary>
    public void AllReduce<T>(T[] values, Reduction reduction = Reduction.Sum) where T : unmanaged
    {
        fixed (T* first = &Element<T>.First(values))
        {
            Native.lk_collective_all_reduce(handle, reduction, Element<T>.Type, first, values.Length);
        }
    }

    /// <summary>Every rank's values, in rank order.</summary>
    public T[] AllGather<T>(T[] values) where T : unmanaged
    {
        var all = new T[checked(values.Length * Size)];
        fixed (T* own = &Element<T>.First(values), first = &Element<T>.First(all))
        {
            Native.lk_collective_all_gather(handle, own, Element<T>.Bytes(values.Length), first);
        }
        return all;
    }

    /// <summary>Replaces the values by those of the rank <paramref name="root"/>.</summary>
    public void Broadcast<T>(T[] values, int root = 0) where T : unmanaged
    {
        fixed (T* first = &Element<T>.First(values))
        {
            Native.lk_collective_broadcast(handle, root, first, Element<T>.Bytes(values.Length));
        }
    }

    /// <summary>Returns once all ranks have called it.</summary>
    public void Barrier() => Native.lk_collective_barrier(handle);

    internal delegate void Constructor(Handle comm, nint* result);

    internal Handle Create(Constructor create, Action<nint> destroy, params Handle[] lenders)
    {
        Handle own = Handle.Create(result => create(handle, result), destroy, [handle, .. lenders]);
        lock (members)
        {
            members.RemoveAll(member => member.IsClosed);
            members.Add(own);
        }
        return own;
    }

    private void Leave()
    {
        // The others know nothing of such an end. An orderly one would wait for them, and they for this
        // rank; a failing exit makes the launcher end them all.
        if (crashed || terminated is { Cancel: false })
        {
            return;
        }
        termination.Dispose();
        lock (members)
        {
            members.Reverse();
            members.ForEach(member => member.Dispose());
        }
        handle.Dispose();
    }
}
