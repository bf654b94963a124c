namespace Lockstep;

/// <summary>Trains one minibatch at a time, on its own copy of rank 0's parameters. Its calls are collective:
/// every rank gives the same whole minibatch, and reads only its own part. Dispose it: the collector does
/// not.</summary>
/// <param name="loss">What it minimises.</param>
/// <param name="metrics">What it reports besides.</param>
/// <param name="options">As in a job: <c>learner</c>, which is required; <c>distributed</c>; <c>on_non_finite</c>;
/// and <c>carry</c>.</param>
/// <param name="device">Where it runs.</param>
public sealed unsafe class Trainer(
    Variable loss, IReadOnlyList<Variable> metrics, object options, Device? device = null)
    : Resource(Communicator.World.Create(
        (comm, result) => Native.lk_trainer_create(
            comm, loss, metrics, metrics.Count, Options.Text(options, device?.Settings), result),
        Native.lk_trainer_destroy, loss.Graph.Handle))
{
    /// <summary>Where to go on in the data after <see cref="Restore"/>: the steps made, the epochs ended, and the
    /// sequences of the present epoch. Not collective.</summary>
    public (long Steps, long Epochs, long Place) Position
    {
        get
        {
            long steps, epochs, place;
            Native.lk_trainer_position(Handle, &steps, &epochs, &place);
            return (steps, epochs, place);
        }
    }

    /// <summary>Makes one update.</summary>
    public Report Step(IReadOnlyDictionary<Variable, Value> minibatch)
    {
        (Variable[] inputs, Value[] values) = Minibatch.Split(minibatch);
        lk_report* report;
        Native.lk_trainer_step(Handle, inputs, values, inputs.Length, &report);
        return new Report(report);
    }

    /// <summary>Moves on the schedules that count epochs.</summary>
    public void EndEpoch() => Native.lk_trainer_end_epoch(Handle);

    /// <summary>From the next step on, a rate takes the place of that learner's schedule.</summary>
    public void SetRate(double rate, int learner = 0) => Native.lk_trainer_set_rate(Handle, learner, rate);

    /// <summary>Copies the trained parameters into the graph, for its functions and its files.</summary>
    public void Store() => Native.lk_trainer_store(Handle);

    /// <summary>Writes a checkpoint of all its state.</summary>
    public void Save(string folder) => Native.lk_trainer_save(Handle, folder);

    /// <summary>Goes on from the folder's newest checkpoint, if it has one.</summary>
    public void Restore(string folder) => Native.lk_trainer_restore(Handle, folder);
}
