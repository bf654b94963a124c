using static Expect;

static class Functions
{
    internal static float[] Run(Function function, params float[] samples)
    {
        using Value input = Value.FromBatch(function.Inputs[0].Shape, samples), output = function.Evaluate(input);
        return output.ToArray<float>();
    }

    /// <summary>y = w x, with w at (2, 3).</summary>
    internal static Function Scaling()
    {
        using var graph = new Graph();
        Variable w = graph.Parameter("w", [2]);
        w.Write([2f, 3f]);
        return new Function([Ops.Multiply(graph.Input("x", [2]), w, name: "y")], Device.Cpu);
    }

    public static void OpsTakeEveryFormOfAttribute()
    {
        var graph = new Graph();
        Variable x = graph.Input("x", [1, 2, 2]);
        (Variable Y, float[] Wanted)[] cases =
        [
            (12 / x - (1 - x) * 0.5 + -x, [11, 4.5f, 2, 0.5f]),
            (Ops.Clip(x, 2, double.PositiveInfinity), [2, 2, 3, 4]),
            (Ops.Add(x, x, [x, 1]), [4, 7, 10, 13]),
            (Ops.Conv(x, 1, kernel: [1, 2], init: 1, bias: false), [3, 7]),
            (Ops.Conv(x, 1, kernel: 3, pad: "same", init: -0.5), [-5, -5, -5, -5]),
            (Ops.Transpose(x, axes: new[] { 0, 2, 1 }), [1, 3, 2, 4]),
            (Ops.Pad(x, [0, 0, 0], [0, 0, 1], value: double.NegativeInfinity), [1, 2, -1 / 0f, 3, 4, -1 / 0f]),
            (Ops.Cast(Ops.Cast(x / 2, DataType.Int32), DataType.Float32), [0, 1, 1, 2]),
            (x * Ops.Constant(graph, [1, 10]), [1, 20, 3, 40]),
            (Ops.Apply("ElementTimes", [x, x], new Dictionary<string, string> { ["name"] = "n" }), [1, 4, 9, 16]),
            (Ops.Apply("leaky_relu", [-x], Ops.LeakyRelu(x, slope: 0.5).Attributes), [-0.5f, -1, -1.5f, -2]),
            (Ops.Gradients(x * x, [x])[0], [2, 4, 6, 8]),
        ];
        foreach ((Variable y, float[] wanted) in cases)
        {
            Same(Run(new Function([y]), 1, 2, 3, 4), wanted);
        }
    }

    public static void VariablesDescribeThemselves()
    {
        const string Name = "\"ü\\: #😀";
        var graph = new Graph(precision: DataType.Float64);
        Variable x = graph.Input("x", [3], sequence: "words"), y = Ops.Dense(x, 2, name: Name);
        Ops.Dense(graph.Input("unused", [1]), 1);
        That(y is { Name: Name, Op: "dense", Axes: "batch, words", Shape: [2], DataType: DataType.Float64 });
        That(y is { IsSequence: true, IsBatched: true, Kind: VariableKind.Result } && graph[Name] == y && y != x);
        That(y.Inputs[0] == x && y.Inputs[1] is { Kind: VariableKind.Parameter, IsBatched: false, Shape: [2, 3] });
        That((int)y.Attributes["units"]! == 2 && graph.Parameters.Count == 4 && graph.Find("*.bias").Count == 2);
        var function = new Function([Ops.Block(y, [x], kind: "layer")]);
        Same(function.Inputs, x);
        Same(function.Parameters, y.Inputs[1], y.Inputs[2]);
        That(function.Describe(new { format = "dot" }).StartsWith("digraph") && function.Output.Op == "layer");
    }

    public static void RecurrencesContinue()
    {
        var graph = new Graph();
        Variable x = graph.Input("x", [1], sequence: true), open = Ops.Placeholder(x);
        Variable closed = x + Ops.PastValue(open, initial: 10);
        open.ReplaceWith(closed);
        Variable made = Ops.Recurrence(x, (step, before, _) => (step + before[0], [step + before[0]]), [[1]], [10]);
        foreach (Function sums in new[] { closed, made }.Select(y => new Function([y])))
        {
            Same(sums.Evaluate(Value.FromSequences<float>([1], [[1, 2], [3]])).ToArray<float>(), 11, 13, 13);
            Same(sums.Evaluate(Value.FromSequences<int>([1], [[1], [1]], [false, true])).ToArray<float>(), 14, 11);
        }
        Throws<FormatException>(() => Ops.Recurrence(x, (_, _, _) => throw new FormatException("own"), [[1]]), "own");
        Throws<ArgumentException>(() => Ops.Recurrence(x, (step, _, _) => (step, []), [[1]]), "but got 0");
    }

    public static void BackwardTakesRootGradients()
    {
        Graph graph = Scaling().Graph;
        (Variable x, Variable w, Variable y) = (graph["x"], graph["w"], graph["y"]);
        var function = new Function([y, x + 1, y], wrt: [x, w]);
        using Minibatch outputs = function.Evaluate(new Minibatch { [x] = Value.FromBatch<float>([2], [5, 7]) });
        Same(outputs[function.Outputs[1]].ToArray<float>(), 6, 8);
        Value root = Value.FromBatch<float>([2], [1, 10]);
        using Minibatch gradients = function.Backward(new Minibatch { [y] = root });
        Same([.. gradients[x].ToArray<float>(), .. gradients[w].ToArray<float>()], 2, 30, 5, 70);
        Fails(Status.Argument, "'x' is not an output", () => function.Backward(new Minibatch { [x] = root }));
        Fails(Status.Argument, "'x' has no value", () => function.Evaluate(new Minibatch()));
    }

    public static void ClonesObeyTheirArgument()
    {
        Function model = Scaling();
        Function[] clones = [.. Enum.GetValues<ParameterCloning>().Select(each => model.Clone(each))];
        Function doubled = model.Clone(replacements: new Dictionary<Variable, Variable>
        {
            [model.Inputs[0]] = 2 * model.Graph.Input("half", [2]),
        });
        Run(clones[0], 1, 1);
        model.Parameters[0].Write([5f, 5f]);
        Same(clones.Append(doubled).Select(clone => Run(clone, 1, 1)[0]), 5, 2, 2, 10);
        Same(clones.Select(clone => (bool)clone.Parameters[0].Attributes["trainable"]!), true, true, false);
    }

    public static void FilesAndBytesLoad()
    {
        Function model = Scaling();
        model.Save("müde.model");
        model.Export("model.onnx");
        model.SaveWeights("weights");
        foreach (string path in new[] { "müde.model", "model.onnx" })
        {
            Same([.. Run(Function.Load(path), 1, 2), .. Run(Function.Load(File.ReadAllBytes(path)), 2, 1)], 2, 6, 4, 3);
        }
        foreach (Action take in new Action[] { () => model.Restore("müde.model"), () => model.LoadWeights("weights") })
        {
            model.Parameters[0].Write([0f, 0f]);
            take();
            Same(model.Parameters[0].Read<float>(), 2, 3);
        }
        var wider = new Function([Ops.Dense(model.Output, 1, name: "head")]);
        Fails(Status.Mismatch, "head.weight", () => wider.LoadWeights("weights"));
        Throws<FormatException>(
            () => wider.LoadWeights("weights", new { strict = false }, line => throw new FormatException(line)),
            "head.weight");
    }

    public static void ErrorsAreExceptions()
    {
        Function model = Scaling();
        Variable x = model.Inputs[0];
        Fails(Status.Shape, "[2]", () => _ = x + model.Graph.Input("three", [3]));
        Fails(Status.Shape, "Float32, not Int32", () => model.Parameters[0].Write([1, 2]));
        Fails(Status.Shape, "'x'", () => model.Evaluate(Value.OneHot(3, [0])));
        Fails(Status.Argument, "units", () => Ops.Apply("dense", [x], new { unit = 1 }));
        Fails(Status.Argument, "graph", () => _ = x + Scaling().Inputs[0]);
        Fails(Status.Argument, "no variable", () => _ = new Function([]));
        Fails(Status.Data, "absent", () => Function.Load("absent"));
        Fails(Status.Data, "", () => Function.Load(Array.Empty<byte>()));
        Fails(Status.Write, "model", () => model.Save("/dev/null/model"));
        Fails(Status.Device, "", () => Run(model.Clone(device: Device.Gpu(63)), 1, 1));
        Throws<ArgumentException>(() => model.Save("a\0b"), "null character");
        Throws<ArgumentException>(() => Ops.Apply("dense", [x], "units: 1"), "String");
        Throws<ArgumentException>(() => Ops.Apply("dense", [x], new { units = x }), "Variable");
        Throws<ArgumentException>(() => Ops.Add(1, 2), "needs a variable");
        Same(Run(model.Clone(device: Device.List()[0].Device with { Threads = 2 }), 1, 1), 2, 3);
    }
}
