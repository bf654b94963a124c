using System.Runtime.InteropServices;

namespace Lockstep;

/// <summary>An object of the library. It is freed once it is disposed or collected, no call uses it,
/// and all that borrows it has been freed.</summary>
internal sealed unsafe class Handle : SafeHandle
{
    private readonly Action<nint> destroy;
    private readonly List<Handle> lenders = [];
    private readonly List<Callback> callbacks = [];

    public delegate void Constructor(nint* result);

    public Handle(nint pointer, Action<nint> destroy) : base(0, ownsHandle: true)
    {
        this.destroy = destroy;
        SetHandle(pointer);
    }

    public override bool IsInvalid => false;

    public static Handle Create(Constructor create, Action<nint> destroy, params Handle[] lenders)
    {
        var own = new Handle(0, destroy);
        try
        {
            Array.ForEach(lenders, own.Borrow);
            nint pointer;
            create(&pointer);
            own.SetHandle(pointer);
            return own;
        }
        catch
        {
            own.Dispose();
            throw;
        }
    }

    /// <summary>One that only keeps others alive.</summary>
    public static Handle Holding(params Handle[] lenders) => Create(result => *result = 0, _ => { }, lenders);

    public void Borrow(Handle lender)
    {
        lender.Acquire();
        lenders.Add(lender);
    }

    public void GiveBack(Handle lender)
    {
        lenders.Remove(lender);
        lender.DangerousRelease();
    }

    /// <summary>Until DangerousRelease(), it is not freed.</summary>
    public nint Acquire()
    {
        bool acquired = false;
        DangerousAddRef(ref acquired);
        return handle;
    }

    /// <summary>The <c>user</c> of a callback that the object keeps.</summary>
    public void* Keep(Delegate target)
    {
        callbacks.Add(new Callback(target));
        return callbacks[^1].User;
    }

    protected override bool ReleaseHandle()
    {
        destroy(handle);
        callbacks.ForEach(callback => callback.Dispose());
        lenders.ForEach(lender => lender.DangerousRelease());
        return true;
    }
}
