using System.Text.Json.Nodes;

namespace Lockstep;

/// <summary>A job's sources and your own values, joined for a graph's inputs. Add a source for each input, and open
/// it. Every rank opens all of the same data.</summary>
public sealed unsafe class Data : Resource
{
    private readonly Variable[] inputs;

    /// <summary>Starts the data.</summary>
    /// <param name="inputs">Of one graph, whose seed it takes.</param>
    /// <param name="options"><c>split</c>; and as in a job's <c>data</c>: <c>root</c>, <c>window</c>, <c>join</c>,
    /// <c>max_errors</c>, <c>threads</c>.</param>
    /// <param name="log">It receives warnings; by default stderr does.</param>
    public Data(IReadOnlyList<Variable> inputs, object? options = null, Action<string>? log = null)
        : this([.. inputs], Handle.Create(
            result => Native.lk_data_create(inputs, inputs.Count, Options.Text(options), result),
            Native.lk_data_destroy, [.. inputs.Take(1).Select(each => each.Graph.Handle)])) =>
        Native.lk_data_set_log(Handle, &Callback.OnLine, Handle.Keep(log ?? Callback.Print));

    private Data(Variable[] inputs, Handle handle) : base(handle) => this.inputs = inputs;

    /// <summary>Its sequences; 0 unless it is open.</summary>
    public long Count => Native.lk_data_count(Handle);

    /// <summary>Adds a source, with the keys that it has in a job, as in
    /// <c>new { format = "ctf", path = "a.ctf" }</c>.</summary>
    public Data AddSource(object options)
    {
        Native.lk_data_add_source(Handle, Options.Text(options));
        return this;
    }

    /// <summary>Feeds an input from a value, which it keeps alive.</summary>
    public Data AddValue(Variable input, Value value)
    {
        Native.lk_data_add_value(Handle, input, value.Handle);
        Handle.Borrow(value.Handle);
        return this;
    }

    /// <summary>Indexes, checks and joins the sources.</summary>
    /// <param name="training">The data whose class names and statistics it takes.</param>
    public Data Open(Data? training = null)
    {
        Native.lk_data_open(Handle, training?.Handle);
        return this;
    }

    /// <summary>Moves a seeded share of open data into new data, for validation.</summary>
    public Data HoldOut(double share) => new(inputs, Handle.Create(
        result => Native.lk_data_hold_out(Handle, share, result), Native.lk_data_destroy, Handle));

    /// <summary>Reads a minibatch. Dispose the result.</summary>
    /// <param name="first">The place of its first sequence.</param>
    /// <param name="count">Its sequences.</param>
    /// <param name="epoch">From 0, for the order of a job with the same seed. By default it is unshuffled.</param>
    public Minibatch Read(long first, long count, long? epoch = null)
    {
        var values = new nint[inputs.Length];
        Native.lk_data_read(Handle, epoch ?? Native.LK_UNSHUFFLED, first, count, values);
        Minibatch minibatch = [];
        foreach ((Variable input, nint value) in inputs.Zip(values))
        {
            minibatch[input] = new Value(value);
        }
        return minibatch;
    }

    /// <summary>Its counts, lengths, ranges and class balance.</summary>
    public JsonNode Summary()
    {
        using var call = new Call();
        call.Hold(Handle); // it owns the text
        byte* json;
        Native.lk_data_summary(Handle, &json);
        return JsonNode.Parse(Call.Text(json)!)!;
    }
}
