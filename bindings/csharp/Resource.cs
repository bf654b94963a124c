namespace Lockstep;

/// <summary>An object that has native memory. That is freed when it has been disposed or collected,
/// and nothing needs it any more: so objects may be disposed in any order.</summary>
public abstract class Resource : IDisposable
{
    private protected Resource(Handle handle) => Handle = handle;

    internal Handle Handle { get; }

    /// <summary>Gives it up. Once it is freed, calls throw <see cref="ObjectDisposedException"/>.</summary>
    public void Dispose()
    {
        Release();
        GC.SuppressFinalize(this);
    }

    private protected virtual void Release() => Handle.Dispose();
}
