using System.Text.Json.Nodes;

namespace Lockstep;

/// <summary>A job file. Its calls are collective. Dispose it: the collector does not.</summary>
public sealed unsafe class Job : Resource
{
    /// <summary>Reads and checks a job.</summary>
    /// <param name="path">The file.</param>
    /// <param name="overrides">By dotted key, as for <c>--set</c>.</param>
    /// <param name="options"><c>allow_changes</c>, <c>time_left</c>, <c>profile</c>.</param>
    /// <param name="log">It receives the progress, on rank 0; by default stderr does.</param>
    public Job(
        string path, IReadOnlyDictionary<string, object?>? overrides = null, object? options = null,
        Action<string>? log = null)
        : base(Load(path, [.. overrides?.Select(each => $"{each.Key}={Options.Json(each.Value)}") ?? []]))
    {
        Native.lk_job_set_options(Handle, Options.Text(options));
        Native.lk_job_set_log(Handle, &Callback.OnLine, Handle.Keep(log ?? Callback.Print));
    }

    private JsonNode Result => JsonNode.Parse(Native.lk_job_result(Handle)!)!;

    /// <summary>As <c>lockstep train</c>: it resumes if it can.</summary>
    /// <param name="folder">The run's; by default runs/ and the job's name.</param>
    /// <param name="cancellation">Any one rank's stops all. Without one, Ctrl-C, SIGTERM and SIGUSR1 do.</param>
    /// <returns>The run's summary.</returns>
    /// <exception cref="OperationCanceledException">It was stopped, and has written a checkpoint.</exception>
    public JsonNode Train(string? folder = null, CancellationToken cancellation = default)
    {
        Stopping.Run(() => Native.lk_job_train(Handle, folder), () => Native.lk_job_stop(Handle), cancellation);
        return Result;
    }

    /// <summary>As <c>lockstep eval</c>: scores a model file, or a run's folder, on the test data.</summary>
    public JsonNode Evaluate(string model)
    {
        Native.lk_job_evaluate(Handle, model);
        return Result;
    }

    private static Handle Load(string path, string[] overrides) =>
        Communicator.Join(TimeSpan.FromSeconds(Native.lk_job_timeout(path, overrides, overrides.Length))).Create(
            (comm, result) => Native.lk_job_load(comm, path, overrides, overrides.Length, result),
            Native.lk_job_destroy);
}
