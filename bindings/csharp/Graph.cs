namespace Lockstep;

/// <summary>It owns variables, and the values of its parameters. One thread at a time may build in it.</summary>
public sealed unsafe class Graph : Resource
{
    /// <summary>An empty graph.</summary>
    /// <param name="seed">Of initial values, random ops and the order of the data.</param>
    /// <param name="precision">The default type of inputs and parameters: Float32 or Float64.</param>
    public Graph(long? seed = null, DataType? precision = null)
        : this(result => Native.lk_graph_create(Options.Text(new { seed, precision }), result))
    {
    }

    internal Graph(Handle.Constructor create) : base(Handle.Create(create, Native.lk_graph_destroy))
    {
    }

    /// <summary>All its parameters, trainable or not.</summary>
    public IReadOnlyList<Variable> Parameters =>
        Listed(Native.lk_graph_parameter_count(Handle), i => Native.lk_graph_parameter(Handle, i));

    /// <summary>The variable of this name.</summary>
    public Variable this[string name] => new(this, Native.lk_graph_find(Handle, name));

    /// <summary>Declares an input.</summary>
    /// <param name="name">Its name.</param>
    /// <param name="shape">Of a sample.</param>
    /// <param name="classes">In place of a shape, for one-hot vectors.</param>
    /// <param name="sequence">Whether it has a sequence axis, or that axis's name.</param>
    /// <param name="sparse">By default, only classes are.</param>
    /// <param name="type">By default the graph's precision.</param>
    public Variable Input(
        string name, Shape? shape = null, int? classes = null, Setting<bool>? sequence = null, bool? sparse = null,
        DataType? type = null) =>
        new(this, Native.lk_input(Handle, name, Options.Text(new { shape, classes, sequence, sparse, type })));

    /// <summary>Declares a parameter.</summary>
    /// <param name="name">Its name.</param>
    /// <param name="shape">Its first use decides a size that is <see cref="Shape.Free"/>.</param>
    /// <param name="options">Those of the op <c>parameter</c>, such as <c>init</c> and <c>trainable</c>.</param>
    public Variable Parameter(string name, Shape shape, object? options = null) =>
        new(this, Native.lk_parameter(Handle, name, Options.Text(options, new { shape })));

    /// <summary>A number, which takes the type of the operands that it meets.</summary>
    public Variable Constant(double value) => new(this, Native.lk_constant(Handle, value));

    /// <summary>A placeholder whose type, shape and axes are unknown. Ops on it wait until it is replaced.</summary>
    public Variable Unknown(string name) => new(this, Native.lk_unknown(Handle, name));

    /// <summary>The variables whose names match a shell pattern.</summary>
    public IReadOnlyList<Variable> Find(string pattern)
    {
        var found = new nint[Native.lk_graph_find_all(Handle, pattern, default, 0)];
        Native.lk_graph_find_all(Handle, pattern, found, found.Length);
        return Listed(found);
    }

    internal Variable[] Listed(nint[] pointers) => Array.ConvertAll(pointers, each => new Variable(this, each));

    internal Variable[] Listed(nint count, Func<int, nint> at) =>
        Listed([.. Enumerable.Range(0, (int)count).Select(at)]);
}
