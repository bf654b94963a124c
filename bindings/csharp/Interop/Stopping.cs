using System.Runtime.InteropServices;

namespace Lockstep;

/// <summary>Ends a whole training early, with a checkpoint.</summary>
internal static class Stopping
{
    private const PosixSignal SIGUSR1 = (PosixSignal)10;

    /// <summary>A caller that gives a token keeps the signals to itself.</summary>
    public static void Run(Action run, Action stop, CancellationToken cancellation)
    {
        IDisposable OnSignal(PosixSignal signal) => PosixSignalRegistration.Create(signal, context =>
        {
            context.Cancel = true;
            stop();
        });

        IDisposable[] triggers = cancellation.CanBeCanceled
            ? [cancellation.Register(stop)]
            : [OnSignal(PosixSignal.SIGINT), OnSignal(PosixSignal.SIGTERM), OnSignal(SIGUSR1)];
        try
        {
            run();
        }
        catch (OperationCanceledException stopped) when (cancellation.IsCancellationRequested)
        {
            throw new OperationCanceledException(stopped.Message, stopped, cancellation);
        }
        finally
        {
            Array.ForEach(triggers, trigger => trigger.Dispose());
        }
    }
}
