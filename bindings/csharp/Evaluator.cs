namespace Lockstep;

/// <summary>Scores minibatches on all ranks, as a <see cref="Trainer"/> trains on them. Dispose it: the collector
/// does not.</summary>
/// <param name="loss">The first score.</param>
/// <param name="metrics">The others.</param>
/// <param name="options">As in a job: <c>distributed</c>.</param>
/// <param name="device">Where it runs.</param>
public sealed unsafe class Evaluator(
    Variable loss, IReadOnlyList<Variable> metrics, object? options = null, Device? device = null)
    : Resource(Communicator.World.Create(
        (comm, result) => Native.lk_evaluator_create(
            comm, loss, metrics, metrics.Count, Options.Text(options, device?.Settings), result),
        Native.lk_evaluator_destroy, loss.Graph.Handle))
{
    /// <summary>Scores a minibatch. The report is over all since it was created or reset.</summary>
    public Report Step(IReadOnlyDictionary<Variable, Value> minibatch)
    {
        (Variable[] inputs, Value[] values) = Minibatch.Split(minibatch);
        lk_report* report;
        Native.lk_evaluator_step(Handle, inputs, values, inputs.Length, &report);
        return new Report(report);
    }

    /// <summary>Forgets the scores, and takes the present parameters of rank 0's graph.</summary>
    public void Reset() => Native.lk_evaluator_reset(Handle);
}
