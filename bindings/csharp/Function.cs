namespace Lockstep;

/// <summary>What becomes of the parameters in <see cref="Function.Clone"/>.</summary>
public enum ParameterCloning
{
    /// <summary>The clone has the same ones.</summary>
    Share,
    /// <summary>It has its own, which start from the present values.</summary>
    Copy,
    /// <summary>It has its own, which no training changes.</summary>
    Freeze,
}

/// <summary>Computes some variables of a graph, in this process. It is compiled at its first evaluation, for any
/// number of samples. Threads that share one take turns; give each a <see cref="Clone"/> to run side by side.</summary>
public sealed unsafe partial class Function : Resource
{
    private readonly object turn = new();
    private readonly Variable[] outputs, wrt;
    private readonly bool? training;
    private Handle? executor;

    /// <summary>The function that computes these outputs.</summary>
    /// <param name="outputs">Of one graph, which it keeps alive.</param>
    /// <param name="device">Where it runs.</param>
    /// <param name="wrt">The inputs and parameters of <see cref="Backward"/>.</param>
    /// <param name="training">To turn dropout on, and normalise by the minibatch's own statistics.</param>
    public Function(
        IEnumerable<Variable> outputs, Device? device = null, IEnumerable<Variable>? wrt = null, bool? training = null)
        : this(outputs.ToArray(), wrt?.ToArray() ?? [], device, training)
    {
    }

    private Function(Variable[] outputs, Variable[] wrt, Device? device, bool? training, Function? twin = null)
        : base(Handle.Holding([.. outputs.Take(1).Select(each => each.Graph.Handle)]))
    {
        (this.outputs, this.wrt, Device, this.training) = (outputs, wrt, device, training);
        // A twin may not walk the graph, to which another thread may be adding its gradients.
        Inputs = twin?.Inputs ?? Under(VariableKind.Input).AsReadOnly();
    }

    /// <summary>Where it runs.</summary>
    public Device? Device { get; }

    /// <summary>The owner of its variables, in which they can be found by name, and more can be built.</summary>
    public Graph Graph => outputs[0].Graph;

    /// <summary>The inputs that the outputs depend on, in the order of their creation.</summary>
    public IReadOnlyList<Variable> Inputs { get; }

    /// <summary>Likewise the parameters, trainable or not.</summary>
    public IReadOnlyList<Variable> Parameters => Under(VariableKind.Parameter);

    /// <summary>What it computes.</summary>
    public IReadOnlyList<Variable> Outputs => outputs.AsReadOnly();

    /// <summary>Its only output.</summary>
    public Variable Output => Only(outputs, "outputs");

    /// <summary>Computes the outputs from a value for each input. Dispose the result.</summary>
    public Minibatch Evaluate(IReadOnlyDictionary<Variable, Value> inputs)
    {
        // The library would take the values of the run before, which may have been another caller's.
        if (Inputs.FirstOrDefault(each => !inputs.ContainsKey(each)) is { } missing)
        {
            throw new LockstepException(Status.Argument, $"the input '{missing}' has no value");
        }
        lock (turn)
        {
            Handle own = Executor();
            foreach ((Variable input, Value value) in inputs)
            {
                Native.lk_executor_feed_value(own, input, value.Handle);
            }
            Native.lk_executor_run(own);
            return Results(outputs, 0);
        }
    }

    /// <summary>Likewise for a function of one input and one output.</summary>
    public Value Evaluate(Value input)
    {
        Variable output = Output;
        return Evaluate(new Minibatch { [Only(Inputs, "inputs")] = input })[output];
    }

    /// <summary>The gradients for <c>wrt</c> of the latest evaluation. Dispose the result.</summary>
    /// <param name="rootGradients">For some outputs, of their shapes and lengths. The others' are zeros.</param>
    public Minibatch Backward(IReadOnlyDictionary<Variable, Value> rootGradients)
    {
        if (rootGradients.Keys.Except(outputs).FirstOrDefault() is { } stranger)
        {
            throw new LockstepException(Status.Argument, $"'{stranger}' is not an output");
        }
        lock (turn)
        {
            Value?[] roots = [.. outputs.Select((output, i) =>
                Array.IndexOf(outputs, output) == i ? rootGradients.GetValueOrDefault(output) : null)];
            Native.lk_executor_backward(Executor(), roots);
            return Results(wrt, outputs.Length);
        }
    }

    /// <summary>Another function that computes the same.</summary>
    /// <remarks>With Share and no replacements it has the very same variables. Any thread may make such a clone
    /// at any time, to evaluate beside the others. Other clones have no <c>wrt</c>.</remarks>
    /// <param name="parameters">What becomes of them.</param>
    /// <param name="replacements">Variables, and those that take their places.</param>
    /// <param name="device">By default this one's.</param>
    /// <param name="into">By default the replacements' graph; without any, this one for Share, or a new one.</param>
    public Function Clone(
        ParameterCloning parameters = ParameterCloning.Share,
        IReadOnlyDictionary<Variable, Variable>? replacements = null, Device? device = null, Graph? into = null)
    {
        ObjectDisposedException.ThrowIf(Handle.IsClosed, this);
        (Variable[] replaced, Variable[] others) = ([.. replacements?.Keys ?? []], [.. replacements?.Values ?? []]);
        into ??= others.FirstOrDefault()?.Graph;
        if (parameters == ParameterCloning.Share && into is null)
        {
            return new Function(outputs, wrt, device ?? Device, training, this);
        }
        using Graph? fresh = into is null ? new Graph() : null;
        into ??= fresh!;
        var clones = new nint[outputs.Length];
        string options = Options.Text(new { parameters });
        Native.lk_clone(outputs, outputs.Length, replaced, others, replaced.Length, into.Handle, options, clones);
        return new Function(into.Listed(clones), [], device ?? Device, training);
    }

    /// <summary>Its graph, as text.</summary>
    /// <param name="options"><c>format</c>: text or dot; <c>blocks</c>: closed or open.</param>
    public string Describe(object? options = null) => string.Join('\n', Callback.Lines(
        (each, user) => Native.lk_graph_print(outputs, outputs.Length, Options.Text(options), each, user)));

    private protected override void Release()
    {
        lock (turn)
        {
            executor?.Dispose();
            base.Release();
        }
    }

    private static Variable Only(IReadOnlyList<Variable> variables, string noun) => variables.Count == 1
        ? variables[0]
        : throw new InvalidOperationException($"The function has {variables.Count} {noun}, not one.");

    private Variable[] Under(VariableKind kind)
    {
        nint total;
        Native.lk_find_under(outputs, outputs.Length, kind, default, 0, &total);
        var found = new nint[total];
        Native.lk_find_under(outputs, outputs.Length, kind, found, found.Length, &total);
        return Graph.Listed(found);
    }

    private Handle Executor()
    {
        ObjectDisposedException.ThrowIf(Handle.IsClosed, this);
        return executor ??= Handle.Create(Compile, Native.lk_executor_destroy, Graph.Handle);
    }

    private void Compile(nint* result) => Native.lk_executor_create_with_gradients(
        outputs, outputs.Length, wrt, wrt.Length, Options.Text(Device?.Settings, new { training }), result);

    private Minibatch Results(Variable[] wanted, int first)
    {
        Minibatch results = [];
        for (int i = 0; i < wanted.Length; i++)
        {
            if (!results.ContainsKey(wanted[i]))
            {
                nint pointer;
                Native.lk_executor_value(executor, first + i, &pointer);
                results[wanted[i]] = new Value(pointer);
            }
        }
        return results;
    }
}
