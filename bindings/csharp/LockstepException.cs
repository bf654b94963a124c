namespace Lockstep;

/// <summary>A failure of the library, with its message.</summary>
/// <param name="status">Its kind.</param>
/// <param name="message">Its cause.</param>
public sealed class LockstepException(Status status, string message) : Exception(message)
{
    /// <summary>The kind of failure.</summary>
    public Status Status { get; } = status;
}

/// <summary>How a call ended. Later releases may add values.</summary>
public enum Status
{
    /// <summary>No failure.</summary>
    Ok = Native.LK_OK,
    /// <summary>A bad argument, option or job.</summary>
    Argument = Native.LK_ERR_ARGUMENT,
    /// <summary>Shapes or value types that do not fit.</summary>
    Shape = Native.LK_ERR_SHAPE,
    /// <summary>A data or model file that is missing or malformed.</summary>
    Data = Native.LK_ERR_DATA,
    /// <summary>Not enough host or device memory.</summary>
    OutOfMemory = Native.LK_ERR_NOMEM,
    /// <summary>Two things that must agree do not: ranks, a job and its run, or weights and a model.</summary>
    Mismatch = Native.LK_ERR_MISMATCH,
    /// <summary>A file or folder cannot be written.</summary>
    Write = Native.LK_ERR_IO,
    /// <summary>A device is absent, or failed.</summary>
    Device = Native.LK_ERR_DEVICE,
    /// <summary>The transport between the ranks failed. The process can only end.</summary>
    Communication = Native.LK_ERR_COMM,
    /// <summary>A wait passed its deadline. Likewise.</summary>
    Timeout = Native.LK_ERR_TIMEOUT,
    /// <summary>A loss or gradient is infinite or not a number.</summary>
    NonFinite = Native.LK_ERR_NON_FINITE,
    /// <summary>Stopped on request. It is thrown as an <see cref="OperationCanceledException"/>.</summary>
    Interrupted = Native.LK_INTERRUPTED,
}
