using System.Text.Json.Nodes;

namespace Lockstep;

/// <summary>Where to compute. Where none is given, it is a GPU if one can be used, and else the CPU.</summary>
public sealed record Device
{
    private const int MostGpus = 64;

    private Device(string kind, int? number = null) => (Kind, Number) = (kind, number);

    /// <summary>The CPU. Set <see cref="Threads"/> by <c>Device.Cpu with { Threads = 4 }</c>.</summary>
    public static Device Cpu { get; } = new("cpu");

    /// <summary>A GPU. The ranks of a host take its cards in turn.</summary>
    public static Device AnyGpu { get; } = new("gpu");

    /// <summary>"cpu" or "gpu".</summary>
    public string Kind { get; }

    /// <summary>Of a GPU, among those that CUDA_VISIBLE_DEVICES leaves.</summary>
    public int? Number { get; }

    /// <summary>The CPU's threads. By default a function has one, and a training has its rank's cores.</summary>
    public int? Threads { get; init; }

    internal object Settings => new
    {
        device = Kind,
        threads = Threads,
        exclude_gpus = Number is null ? null : Enumerable.Range(0, MostGpus).Where(other => other != Number),
    };

    /// <summary>The GPU of this number.</summary>
    public static Device Gpu(int number) => new("gpu", number);

    /// <summary>The CPU, and then each GPU that can be used, with the name of its hardware.</summary>
    public static unsafe IReadOnlyList<(Device Device, string Name)> List() =>
        [.. from line in Callback.Lines(Native.lk_list_devices)
            let entry = JsonNode.Parse(line)!
            select (new Device((string)entry["device"]!, (int?)entry["number"]), (string)entry["name"]!)];

    /// <summary>What <c>lockstep devices</c> prints, which says why a GPU cannot be used.</summary>
    public static unsafe string Describe() => string.Join('\n', Callback.Lines(Native.lk_describe_devices));
}
