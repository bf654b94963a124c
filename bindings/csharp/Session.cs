using System.Text.Json.Nodes;

namespace Lockstep;

/// <summary>A whole training: epochs, validation, checkpoints and a final test. Dispose it: the collector does
/// not.</summary>
public sealed unsafe class Session : Resource
{
    private readonly Dictionary<string, Handle[]> splits = [];

    /// <summary>Collective: every rank gives the same graph and options.</summary>
    /// <param name="output">That of the run's model file.</param>
    /// <param name="loss">What it minimises.</param>
    /// <param name="metrics">What it reports besides.</param>
    /// <param name="options">As in a job: <c>learner</c> and <c>training</c>, which are required; <c>validation</c>,
    /// <c>distributed</c>, <c>checkpoint</c>, <c>data</c>.</param>
    /// <param name="device">Where it runs.</param>
    /// <param name="log">It receives the progress, on rank 0; by default stderr does.</param>
    public Session(
        Variable output, Variable loss, IReadOnlyList<Variable> metrics, object options, Device? device = null,
        Action<string>? log = null)
        : base(Communicator.World.Create(
            (comm, result) => Native.lk_session_create(
                comm, output, loss, metrics, metrics.Count, Options.Text(options, device?.Settings), result),
            Native.lk_session_destroy, loss.Graph.Handle)) =>
        Native.lk_session_set_log(Handle, &Callback.OnLine, Handle.Keep(log ?? Callback.Print));

    /// <summary>A session of a job's model, data and settings, to add callbacks to.</summary>
    public Session(Job job) : base(Communicator.World.Create(
        (_, result) => Native.lk_session_of_job(job.Handle, result), Native.lk_session_destroy, job.Handle))
    {
    }

    /// <summary>Sets the split "train", "validation" or "test" to open data. Every rank gives all of them.</summary>
    public void SetData(string split, Data data)
    {
        Native.lk_session_use_data(Handle, split, data.Handle);
        Lend(split, [data.Handle]);
    }

    /// <summary>Likewise to a value for each input.</summary>
    public void SetData(string split, IReadOnlyDictionary<Variable, Value> data)
    {
        (Variable[] inputs, Value[] values) = Minibatch.Split(data);
        Native.lk_session_set_data(Handle, split, inputs, values, inputs.Length);
        Lend(split, Array.ConvertAll(values, value => value.Handle));
    }

    /// <summary>It gets every report on this rank, and no rank goes on until it has returned. Its exception ends the
    /// run on all ranks, and comes out of <see cref="Run"/>.</summary>
    public void AddCallback(Action<Report> callback) =>
        Native.lk_session_add_callback(Handle, &Callback.OnReport, Handle.Keep(callback));

    /// <summary>It gets the same reports, but only on rank 0, and while the next step runs.</summary>
    public void AddWriter(Action<Report> writer) =>
        Native.lk_session_add_writer(Handle, &Callback.OnReport, Handle.Keep(writer));

    /// <summary>Trains, or resumes, and then tests. The graph then has the trained parameters. Collective.</summary>
    /// <param name="folder">The run's. Without one it writes nothing.</param>
    /// <param name="cancellation">Any one rank's stops all. Without one, Ctrl-C, SIGTERM and SIGUSR1 do.</param>
    /// <returns>The run's summary.</returns>
    /// <exception cref="OperationCanceledException">It was stopped, and has written a checkpoint.</exception>
    public JsonNode Run(string? folder = null, CancellationToken cancellation = default)
    {
        Stopping.Run(() => Native.lk_session_run(Handle, folder), () => Native.lk_session_stop(Handle), cancellation);
        return JsonNode.Parse(Native.lk_session_result(Handle)!)!;
    }

    /// <summary>For a callback, on any one rank: makes this step the last.</summary>
    public void Finish() => Native.lk_session_finish(Handle);

    private void Lend(string split, Handle[] lent)
    {
        Array.ForEach(lent, Handle.Borrow);
        Array.ForEach(splits.GetValueOrDefault(split, []), Handle.GiveBack);
        splits[split] = lent;
    }
}
